"""A study's settings, as the command line, a TOML file and `compare` all give them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from latent_gym.experiment.lookup import AgentSource, EnvSource, match_name

MAX_STEPS = 10**12
MAX_RUNS = 100_000

Agents = str | Iterable[AgentSource] | Mapping[str, AgentSource]


@dataclass
class Study:
    """The arguments of `compare` that decide its results, checked and in one form each."""

    env: EnvSource
    agents: dict[str, AgentSource]
    steps: int
    seeds: list[int]
    env_args: dict[str, Any] = field(default_factory=dict)
    agent_args: dict[str, dict[str, Any]] = field(default_factory=dict)
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    per: str | None = None


def checked_study(
    env: EnvSource,
    agents: Agents,
    steps: float | str,
    seeds: int | str | Iterable[int],
    env_args: Mapping[str, Any] | None,
    agent_args: Mapping[str, Mapping[str, Any]] | None,
    sweep: Mapping[str, Any] | None,
    per: str | None,
) -> Study:
    """The study, or a `ValueError` that names the setting at fault."""
    if not isinstance(per, str | None):
        raise ValueError(f"per must be the name of an env argument, got {per!r}")
    study = Study(
        env, labelled_agents(agents), whole_number("steps", steps, 1, MAX_STEPS), _seeds(seeds), per=per
    )
    study.env_args = checked_table("env_args", env_args)
    for name, options in checked_table("agent_args", agent_args).items():
        label = match_name("agent of this study", name, study.agents)
        study.agent_args.setdefault(label, {}).update(checked_table(f"the arguments of {name}", options))
    for name, values in checked_table("sweep", sweep).items():
        agent, _, argument = name.rpartition(".")
        label = agent and match_name("agent of this study", agent, study.agents)
        if argument in (study.agent_args.get(label, {}) if agent else study.env_args):
            raise ValueError(f"{name} is both set and swept")
        study.sweep[f"{label}.{argument}" if agent else argument] = _swept_values(name, values)
    return study


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int; it may be written as `1e5` or `100_000`."""
    try:
        number = float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else None
    except (ValueError, OverflowError):
        number = None
    if number is None or not (least <= number <= most and number.is_integer()):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}")
    return int(number)


def plain(value: Any) -> str | float | None:
    """A number, text or None as it is; anything else as text."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    return str(value) if isinstance(value, os.PathLike) else repr(value)


def default_label(source: AgentSource) -> str:
    """What the tables call an agent that was given no label."""
    if isinstance(source, str):
        return source.rpartition(":")[2]
    return str(getattr(getattr(source, "func", source), "__name__", type(source).__name__))


def labelled_agents(agents: Any) -> dict[str, AgentSource]:
    """The agents by label, from any of the forms that `compare` takes."""
    if isinstance(agents, str):
        agents = [part.strip() for part in agents.split(",") if part.strip()]
    elif not isinstance(agents, Iterable):
        agents = [agents]
    pairs = list(agents.items() if isinstance(agents, Mapping) else map(_with_label, agents))
    if not pairs:
        raise ValueError("name at least one agent; `latent-gym list` shows the installed ones")
    labelled: dict[str, AgentSource] = {}
    for label, source in pairs:
        if label in labelled:
            raise ValueError(f"two agents are called {label!r}; give each a label, as in first={label}")
        labelled[str(label)] = source
    return labelled


def _with_label(source: AgentSource) -> tuple[str, AgentSource]:
    if isinstance(source, str) and "=" in source:
        label, _, name = source.rpartition("=")
        return label.strip() or default_label(name.strip()), name.strip()
    return default_label(source), source


def _seeds(seeds: Any) -> list[int]:
    """A count, a list, or text such as `1000-1009` or `3,5,8`."""
    if isinstance(seeds, str) and re.search(r"\d\s*[-,]", seeds):
        spans = [part.partition("-") for part in seeds.split(",") if part.strip()]
        seeds = (seed for a, _, b in spans for seed in range(_seed(a), _seed(b or a, least=_seed(a)) + 1))
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        return list(range(whole_number("the number of seeds", seeds, 1, MAX_RUNS)))
    listed = [_seed(seed) for seed in islice(seeds, MAX_RUNS + 1)]
    if not 1 <= len(listed) <= MAX_RUNS:
        raise ValueError(f"a study takes from 1 to {MAX_RUNS:,} seeds")
    if len(set(listed)) < len(listed):
        raise ValueError("a seed is listed twice; it would count as two independent runs")
    return listed


def _seed(seed: Any, least: int = 0) -> int:
    return whole_number("a seed", seed, least, 2**53 - 1)


def _swept_values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"the sweep of {name} needs a list of values, got {values!r}")
    listed = list(islice(values, MAX_RUNS + 1))
    if not listed or len(set(map(plain, listed))) < len(listed):
        raise ValueError(f"the sweep of {name} needs at least one value, and no two that read the same")
    return listed


def checked_table(name: str, table: Any) -> dict[str, Any]:
    """A copy of the mapping `table`; None counts as empty."""
    if table is not None and not isinstance(table, Mapping):
        raise ValueError(f"{name} must map names to values, got {table!r}")
    return dict(table or {})
