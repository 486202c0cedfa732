"""Finding envs, agents and their arguments by the names that users type."""

import dataclasses
import difflib
import inspect
import re
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator

Factory = Callable[..., Any]
EnvSource = str | EnvSpec | Factory
AgentSource = str | Factory

_SUPPLIED = ("observation_space", "action_space", "env", "seed")


def match_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The known name that differs from `name` only in case, hyphens or underscores."""
    names = list(known)
    by_letters = {_letters(each): each for each in names}
    if name in names:
        return name
    if _letters(name) in by_letters:
        return by_letters[_letters(name)]
    raise _unknown(kind, name, names)


def check_arguments(owner: str, factory: Factory, names: Iterable[str]) -> None:
    """Refuse the keyword arguments that `factory` does not take."""
    parameters = inspect.signature(factory).parameters
    if all(each.kind is not each.VAR_KEYWORD for each in parameters.values()):
        for name in names:
            if name not in parameters:
                raise _unknown(
                    f"{owner} argument", name, [each for each in parameters if each not in _SUPPLIED]
                )


def installed_agents() -> dict[str, EntryPoint]:
    """The entry points of the group `latent_gym.agents`, by name and not yet loaded."""
    return {entry.name: entry for entry in entry_points(group="latent_gym.agents")}


def shipped_studies() -> dict[str, Path]:
    """The TOML files of the project's own studies, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parents[1].glob("studies/*.toml"))}


def find_agent(source: AgentSource) -> Factory:
    """The class or factory behind an installed agent's name or `module:Class`."""
    if callable(source):
        return source
    if not isinstance(source, str):
        raise ValueError(f"an agent must be a name, a class or a factory, got a {type(source).__name__}")
    if ":" not in source:
        source = _entry_named(source).value
    module_name, _, attribute = source.rpartition(":")
    return _attribute(_import(module_name), attribute)


def find_env(source: EnvSource) -> EnvSpec:
    """A spec whose entry point is loaded, so that it also works in a process where it is not registered."""
    if isinstance(source, str):
        source = _env_named(source)
    if not isinstance(source, EnvSpec):
        if not callable(source):
            raise ValueError(f"an env must be an id, an EnvSpec or a factory, got a {type(source).__name__}")
        return EnvSpec(re.sub(r"\W", "", getattr(source, "__name__", "env")), source)
    if not isinstance(source.entry_point, str):
        return source
    try:
        creator: Factory = load_env_creator(source.entry_point)
    except (ImportError, gym.error.Error) as error:
        raise ValueError(f"cannot load {source.id}: {error}") from error
    return dataclasses.replace(source, entry_point=creator)


def _entry_named(name: str) -> EntryPoint:
    """An installed agent, by its own name or else by its class's."""
    agents = installed_agents()
    by_class = {_letters(entry.attr): entry for entry in agents.values()}
    if _letters(name) in by_class.keys() - map(_letters, agents):
        return by_class[_letters(name)]
    return agents[match_name("agent", name, agents)]


def _env_named(text: str) -> EnvSpec | Factory:
    module_name, _, name = text.rpartition(":")
    module = _import(module_name) if module_name else None
    if module and hasattr(module, name) and name not in gym.registry:
        return _attribute(module, name)
    if (version := find_highest_version(None, name)) is not None:
        name = f"{name}-v{version}"
    name = match_name("env", name, [*gym.registry, *shipped_studies()])
    if name not in gym.registry:
        raise ValueError(
            f"{text!r} is not an env; there is a study called {name!r}, which `read_study` reads"
        )
    return gym.registry[name]


def _import(name: str) -> ModuleType:
    """Import an installed module, one in the working folder, or a file given as `folder/name.py`."""
    folder = Path.cwd()
    if name.endswith(".py"):
        folder, name = Path(name).resolve().parent, Path(name).stem
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        return import_module(name)
    except (Exception, SystemExit) as error:  # The module is the user's, and may fail in any way.
        raise ValueError(f"cannot import {name!r}: {type(error).__name__}: {error}") from error


def _attribute(module: ModuleType, name: str) -> Factory:
    try:
        found: Any = reduce(getattr, name.split("."), module)
    except ImportError as error:  # An optional library is missing.
        raise ValueError(str(error)) from error
    except AttributeError:
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise _unknown(f"name in {module.__name__}", name, public) from None
    if not callable(found):
        raise ValueError(f"{module.__name__}:{name} is not a class or a function")
    factory: Factory = found
    return factory


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).lower()


def _unknown(kind: str, name: str, known: list[str]) -> ValueError:
    by_letters = {_letters(each): each for each in known}
    nearest = difflib.get_close_matches(_letters(name), by_letters, n=1)
    if nearest:
        return ValueError(f"unknown {kind} {name!r}; did you mean {by_letters[nearest[0]]!r}?")
    choices = f"choose from {', '.join(sorted(known))}" if known else "there are none"
    return ValueError(f"unknown {kind} {name!r}; {choices}")
