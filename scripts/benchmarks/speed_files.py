"""Speed of reading, writing and clustering users' files."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd

from harness import Job, SpeedCase
from latent_agents import MarkovMixture
from latent_gym import Trajectories, read_trajectories
from latent_gym.cli import main as command_line
from latent_gym.data.trajectories import as_trajectories
from targets_files import LENGTH, bare_read, sample

SEED = 1000
ROWS = (2_000, 100_000, 1_000_000)
GROWTH = 12
SPREADSHEET = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
DAY_FIRST = "%d.%m.%Y %H:%M"
FOLDER = tempfile.TemporaryDirectory()


@cache
def states(rows: int) -> np.ndarray:
    return sample(rows, SEED).states.reshape(-1, LENGTH + 1)


@cache
def frame(rows: int) -> pd.DataFrame:
    """A log with text ids and states, timestamps and rewards, in no order."""
    rng = np.random.default_rng(SEED)
    ids, steps = np.indices(states(rows).shape).reshape(2, -1)
    columns = {
        "id": "u" + pd.Series(ids).astype(str),
        "time": pd.Timestamp("2024-01-13") + pd.to_timedelta(ids + 90 * steps, "min"),
        "state": "/café/" + pd.Series(states(rows).ravel()).astype(str),
        "reward": rng.normal(size=rows).round(2),
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=SEED, ignore_index=True)


def write_spreadsheet(rows: int, path: Path) -> None:
    codes, moments = pd.factorize(frame(rows)["time"])
    frame(rows).assign(time=moments.strftime(DAY_FIRST)[codes]).to_csv(path, index=False, **SPREADSHEET)


def copy(rows: int, path: Path) -> None:
    duckdb.from_df(frame(rows)).query("log", f"COPY log TO '{path}'")


WRITERS: dict[str, Callable[[int, Path], object]] = {
    "spreadsheet.csv": write_spreadsheet,
    "wide.csv": lambda rows, path: pd.DataFrame(states(rows)).add_prefix("s").to_csv(path, index_label="id"),
}


@cache
def file(name: str, rows: int) -> Path:
    path = Path(FOLDER.name, f"{rows}-{name}")
    WRITERS.get(name, copy)(rows, path)
    return path


def by_hand(log: pd.DataFrame, date_format: str = "ISO8601") -> object:
    """What a pandas user would write, knowing the file's form and checking nothing."""
    log = log.assign(time=pd.to_datetime(log["time"], format=date_format)).sort_values(["id", "time"])
    return pd.factorize(log["id"]), pd.factorize(log["state"]), log["reward"].to_numpy()


def reading(title: str, name: str, with_pandas: Callable[[Path], object]) -> SpeedCase:
    return SpeedCase(
        f"read_trajectories, {title}",
        "states",
        ROWS,
        lambda rows: partial(read_trajectories, file(name, rows)),
        {"pandas by hand": lambda rows: partial(with_pandas, file(name, rows))},
        growth=GROWTH,
    )


def run(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        if command_line(list(map(str, arguments))):
            raise RuntimeError(f"the command {arguments} failed")


def generate(rows: int) -> Job:
    model = ["--env-arg", "n_components=5", "--env-arg", "n_states=100", "--env-arg", f"model_seed={SEED}"]
    size = ["--trajectories", rows // (LENGTH + 1), "--length", LENGTH, "--seed", SEED]
    return partial(run, "generate", "MixtureRandom-v0", *model, *size, "--out", generated(rows))


def generated(rows: int) -> Path:
    return Path(FOLDER.name, f"{rows}-generated.csv")


def generate_by_hand(rows: int) -> None:
    data = sample(rows, SEED)
    ids, steps = np.divmod(np.arange(rows), LENGTH + 1)
    table = pd.DataFrame({"id": ids, "time": steps, "state": data.states, "label": data.labels[ids]})
    table.to_csv(Path(FOLDER.name, "by-hand.csv"), index=False)


def cluster(rows: int) -> Job:
    generate(rows)()
    return partial(run, "cluster", generated(rows), "--out", Path(FOLDER.name, "out"))


def fit_and_read(rows: int) -> Job:
    data = sample(rows, SEED)
    return lambda: (MarkovMixture(random_state=0).fit(data), bare_read(generated(rows)))


@cache
def lists(rows: int) -> list[list[str]]:
    return states(rows).astype(str).tolist()


def episodes(rows: int) -> list[SimpleNamespace]:
    return [SimpleNamespace(observations=row, actions=row[1:] % 4) for row in states(rows)]


def encoding(title: str, build: Callable[..., object], source: Callable[[int], object]) -> SpeedCase:
    def factorize(rows: int) -> Job:
        sequences = lists(rows) if source is lists else states(rows)
        return lambda: pd.factorize(pd.Series(list(sequences)).explode())

    return SpeedCase(
        f"Trajectories from {title}",
        "states",
        ROWS,
        lambda rows: partial(build, source(rows)),
        {"pandas' explode and factorize": factorize},
        growth=GROWTH,
    )


CASES = [
    reading("CSV", "log.csv", lambda path: by_hand(pd.read_csv(path))),
    reading("gzipped CSV", "log.csv.gz", lambda path: by_hand(pd.read_csv(path))),
    reading("JSON Lines", "log.jsonl", lambda path: by_hand(pd.read_json(path, lines=True))),
    reading("Parquet", "log.parquet", lambda path: by_hand(duckdb.read_parquet(str(path)).df())),
    reading(
        "a spreadsheet's CSV",
        "spreadsheet.csv",
        lambda path: by_hand(pd.read_csv(path, **SPREADSHEET), DAY_FIRST),
    ),
    reading(
        "wide CSV",
        "wide.csv",
        lambda path: pd.factorize(pd.read_csv(path, index_col="id", dtype=str).to_numpy().ravel()),
    ),
    SpeedCase(
        "read_trajectories, DataFrame",
        "states",
        ROWS,
        lambda rows: partial(read_trajectories, frame(rows)),
        {"pandas by hand": lambda rows: partial(by_hand, frame(rows))},
        growth=GROWTH,
    ),
    encoding("an array", Trajectories.from_sequences, states),
    encoding("lists of text", Trajectories.from_sequences, lists),
    encoding("episodes", as_trajectories, episodes),
    SpeedCase(
        "latent-gym generate",
        "rows",
        ROWS,
        generate,
        {"the generator and pandas' to_csv": lambda rows: partial(generate_by_hand, rows)},
        growth=GROWTH,
    ),
    SpeedCase(
        "latent-gym cluster",
        "rows",
        ROWS,
        cluster,
        {"the in-memory fit and DuckDB's bare read": fit_and_read},
        speedup={"the in-memory fit and DuckDB's bare read": 0.5},
        growth=GROWTH,
    ),
]
