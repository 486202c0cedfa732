"""Writing generated trajectories as a long table that `read_trajectories` reads back."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latent_gym.data.files import StrPath, replacing
from latent_gym.data.sequences import ranges
from latent_gym.data.tables.opening import connect
from latent_gym.data.tables.table import literal
from latent_gym.data.trajectories import Trajectories

_TEXT_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".jsonl": "FORMAT json"}
_FORMATS = {
    ".parquet": "FORMAT parquet",
    **_TEXT_FORMATS,
    **{f"{ending}.gz": f"{options}, COMPRESSION gzip" for ending, options in _TEXT_FORMATS.items()},
}


def export_format(path: StrPath) -> str:
    """DuckDB's options for the format that the ending of `path` names."""
    for ending, options in _FORMATS.items():
        if Path(path).name.lower().endswith(ending):
            return options
    raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")


def export_codes(data: Trajectories, path: StrPath) -> None:
    """Write a row a state, with ids, states and actions as codes. A last row has no action or reward."""
    options, sizes = export_format(path), data.lengths + 1
    is_last = np.zeros(len(data.states), bool)
    is_last[data.offsets[1:] - 1] = True
    columns: dict[str, Any] = {
        "id": np.repeat(np.arange(len(data), dtype=np.int32), sizes),
        "time": ranges(np.zeros_like(sizes), sizes),
        "state": data.states,
    }
    if data.actions is not None:
        columns["action"] = pd.arrays.IntegerArray(_spread(data.actions, ~is_last, 0), is_last)
    if data.rewards is not None:
        columns["reward"] = _spread(data.rewards, ~is_last, np.nan)
    if data.terminated is not None:
        columns["terminated"] = _spread(data.terminated, is_last, False)
    if data.labels is not None:
        columns["label"] = np.repeat(data.labels.astype(np.int32), sizes)
    # DuckDB writes in a folder of ours, so that it never interprets a user's path.
    with tempfile.TemporaryDirectory() as folder, connect(folder) as database, replacing(path) as scratch:
        database.register("frame", pd.DataFrame(columns, copy=False))
        database.execute(f"COPY frame TO {literal(str(Path(folder, 'table')))} ({options})")
        shutil.move(Path(folder, "table"), scratch)


def _spread(values: NDArray[Any], where: NDArray[np.bool_], filler: Any) -> NDArray[Any]:
    spread = np.full(len(where), filler, values.dtype)
    spread[where] = values
    return spread
