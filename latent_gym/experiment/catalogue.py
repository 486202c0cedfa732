"""Describing the envs and agents. The one-line summaries import none of them, so listing is quick."""

import ast
import inspect
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym

from latent_gym.experiment.lookup import find_agent, find_env, installed_agents, match_name, shipped_studies


def env_summaries() -> dict[str, str]:
    """By id, the first line of our env's docstring, or its presets if an earlier id has that class."""
    first_ids: dict[str, str] = {}
    summaries = {}
    for spec in gym.registry.values():
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("latent_gym."):
            presets = ", ".join(f"{name}={value}" for name, value in spec.kwargs.items())
            is_first = first_ids.setdefault(spec.entry_point, spec.id) == spec.id
            summaries[spec.id] = _first_line(spec.entry_point) if is_first else f"The same with {presets}."
    return summaries


def study_summaries() -> dict[str, str]:
    """The opening comment of each shipped study, by name."""
    return {
        name: path.read_text("utf-8").partition("\n")[0].lstrip("# ")
        for name, path in shipped_studies().items()
    }


def agent_summaries() -> dict[str, str]:
    """The first line of each installed agent's docstring, by name."""
    return {name: _first_line(entry.value) for name, entry in installed_agents().items()}


def describe(name: str) -> str:
    """The constructor's arguments and the documentation of an env or an agent, or the text of a study."""
    agents, studies = installed_agents(), shipped_studies()
    name = match_name("env, agent or study", name, [*agents, *gym.registry, *studies])
    if name in studies:
        return studies[name].read_text("utf-8").rstrip()
    factory, preset = (
        (find_agent(name), {}) if name in agents else (find_env(name).entry_point, gym.spec(name).kwargs)
    )
    assert callable(factory)
    parameters = inspect.signature(factory).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty} | preset
    arguments = "".join(f"\n  {argument}={default!r}" for argument, default in defaults.items())
    return f"{name}\n\n{inspect.getdoc(factory) or ''}\n\nDefaults:{arguments}"


def _first_line(target: str) -> str:
    """Of the docstring of `module:name`, or of the module if it gets that name from elsewhere."""
    module, _, name = target.partition(":")
    top, *parts = module.split(".")
    spec = find_spec(top)
    for part in parts:  # `find_spec` would import the parent packages.
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        return ""
    tree = ast.parse(Path(spec.origin).read_bytes())
    named = (
        node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name
    )
    return (ast.get_docstring(next(named, tree)) or "").partition("\n")[0]
