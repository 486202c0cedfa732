"""Labelled sample logs from a mixture env."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from latent_gym.data.logs.export import export_codes, export_format
from latent_gym.data.trajectories import Trajectories
from latent_gym.experiment.lookup import check_arguments, find_env


def generate_file(
    name: str, arguments: Mapping[str, Any], count: int, length: int | None, seed: int, path: Path
) -> Trajectories:
    """Write `count` trajectories of the env called `name` to `path`; by default as long as its horizon."""
    export_format(path)  # A wrong ending is refused before the work.
    spec = find_env(name)
    assert callable(spec.entry_point)
    check_arguments(spec.id, spec.entry_point, arguments)
    with gym.make(replace(spec, kwargs=spec.kwargs | dict(arguments))) as env:
        source: Any = env.unwrapped
        if not hasattr(source, "generate"):
            raise ValueError(
                f"{spec.id} generates no labelled trajectories; mixtures such as MixtureGrid-v0 do"
            )
        data: Trajectories = source.generate(count, source.horizon if length is None else length, seed)
    export_codes(data, path)
    return data
