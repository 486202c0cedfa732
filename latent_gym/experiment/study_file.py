"""Studies as TOML files, and command-line options on top of them."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from latent_gym.data.files import StrPath
from latent_gym.experiment.lookup import match_name, shipped_studies
from latent_gym.experiment.study import Study, checked_table, labelled_agents

_TABLES = ("env_args", "agent_args", "sweep")


def read_study(source: StrPath) -> dict[str, Any]:
    """The keyword arguments for `compare` in a TOML file, or in the shipped study of that name."""
    return merged_settings(read_study_file(source), {key: {} for key in _TABLES})


def read_study_file(source: StrPath) -> dict[str, Any]:
    """The file's settings, with each agent's arguments named `label.argument`."""
    path = shipped_studies().get(str(source), Path(source))
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        known = [each.name for each in fields(Study)]
        settings = {match_name("key", key, known): value for key, value in table.items()}
        if "env" not in settings:
            raise ValueError("the key `env` is missing")
        env_args, agent_args, sweep = (checked_table(key, settings.get(key)) for key in _TABLES)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: a TOML file must be saved as UTF-8 ({error})") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return {**settings, "env_args": env_args, "agent_args": _dotted(agent_args), "sweep": _dotted(sweep)}


def merged_settings(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments for `compare`: `settings`, with the `options` that are not None on top.

    An argument in `options` replaces both its value and its sweep. An agent that `options` leaves out takes
    its arguments with it.
    """
    merged = {"agents": "", **settings, **{key: each for key, each in options.items() if each is not None}}
    agents = labelled_agents(merged["agents"])
    left_out = labelled_agents(settings.get("agents", agents)).keys() - agents.keys()
    given = {name for key in _TABLES for name in options[key]}
    for key in _TABLES:
        merged[key] = {
            name: value
            for name, value in settings.get(key, {}).items()
            if name not in given and name.rpartition(".")[0] not in left_out
        } | options[key]
    return {**merged, "agent_args": _by_agent(merged["agent_args"])}


def _dotted(table: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in table.items():
        nested = isinstance(value, dict) and "." not in name
        flat.update({f"{name}.{key}": each for key, each in value.items()} if nested else {name: value})
    return flat


def _by_agent(arguments: dict[str, Any]) -> dict[str, dict[str, Any]]:
    grouped: dict[str, dict[str, Any]] = {}
    for name, value in arguments.items():
        agent, _, argument = name.rpartition(".")
        if not agent:
            raise ValueError(f"an agent's argument needs the agent's name first, as in ppo.{name}={value}")
        grouped.setdefault(agent, {})[argument] = value
    return grouped
