"""The command that reproduces a study."""

import ast
import os
import shlex
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from latent_gym.experiment.study import Study, default_label, plain


def reproducing_command(study: Study) -> str:
    """A shell command or, if the study holds Python objects, the call of `compare`."""
    try:
        return shlex.join(_words(study))
    except (ValueError, SyntaxError):
        arguments = (f"    {each.name}={_source(getattr(study, each.name))},\n" for each in fields(study))
        return f"latent_gym.compare(\n{''.join(arguments)})"


def _words(study: Study) -> Iterable[str]:
    if not all(isinstance(each, str) for each in (study.env, *study.agents.values())):
        raise ValueError("only names can be typed")
    agents = (
        name if label == default_label(name) else f"{label}={name}" for label, name in study.agents.items()
    )
    yield from ("latent-gym", "compare", str(study.env), "--agents", ",".join(map(str, agents)))
    yield from ("--steps", str(study.steps), "--seeds", _seed_text(study.seeds))
    for name, value in study.env_args.items():
        yield from ("--env-arg", f"{name}={_literal(value)}")
    for label, options in study.agent_args.items():
        for name, value in options.items():
            yield from ("--agent-arg", f"{label}.{name}={_literal(value)}")
    for name, values in study.sweep.items():
        yield from ("--sweep", f"{name}={','.join(map(_literal, values))}")
    if study.per:
        yield from ("--per", study.per)


def _seed_text(seeds: list[int]) -> str:
    if seeds != list(range(seeds[0], seeds[0] + len(seeds))):
        return ",".join(map(str, seeds))
    return f"{seeds[0]}-{seeds[-1]}" if seeds[0] else str(len(seeds))


def _literal(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return (
            text
            if text.isidentifier() and text.lower() not in ("true", "false", "none", "null")
            else repr(text)
        )
    text = str(plain(value))
    ast.literal_eval(text)
    return text


def _source(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_source(each)}" for name, each in value.items()) + "}"
    return str(getattr(value, "__name__", None) or repr(value))
