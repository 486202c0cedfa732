"""Digests that change when a setting, a data file or the code behind a run changes.

Code inside a package counts by the source of the whole package. Code in a script, a notebook or a single
module counts by its bytecode and the values it refers to, so the rest of the file does not matter.
"""

import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib

from latent_gym.experiment.sources import is_library, package_of, source_digests

# Notes that Python adds to a class, some of them only once it has been copied or pickled.
_CLASS_NOTES = {"__doc__", "__module__", "__slotnames__", "__firstlineno__", "__annotations__", "_abc_impl"}


def fingerprint(value: Any) -> str:
    """A digest of `value` that is the same in every process."""
    return hashlib.sha256(repr(_describe(value, {})).encode()).hexdigest()[:20]


def _describe(value: Any, seen: dict[int, Any]) -> Any:
    """`value` as nested lists of plain values. `seen` holds the code and objects met so far."""
    if value is None or isinstance(value, int | float | complex | bytes):
        return value
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value), _file_digest(value)]
    if isinstance(value, list | tuple):
        return [_describe(item, seen) for item in value]
    if isinstance(value, Mapping):
        return [
            "dict",
            *([_describe(part, seen) for part in item] for item in sorted(value.items(), key=_key)),
        ]
    if isinstance(value, set | frozenset):
        return ["set", *sorted(repr(_describe(item, dict(seen))) for item in value)]
    if id(value) in seen:
        return ["again", getattr(value, "__qualname__", type(value).__name__)]
    seen[id(value)] = value
    return _describe(_parts(value), seen)


def _key(item: tuple[Any, Any]) -> str:
    return repr(item[0])


def _parts(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return [value.__name__, source_digests(value.__name__.partition(".")[0])]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | cached_property):
        return value.fget if isinstance(value, property) else value.func
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    if isinstance(value, type | FunctionType):
        return _code_parts(value)
    if hasattr(value, "__wrapped__"):  # Static and class methods, cached and compiled functions.
        return value.__wrapped__
    if hasattr(value, "__dict__") and not is_library(package_of(type(value))):
        return [type(value), vars(value)]
    try:
        return joblib.hash(value)
    except Exception:  # An open file, a lock or the like, whose state is no setting.
        return type(value).__qualname__


def _code_parts(value: type | FunctionType) -> Any:
    if is_library(package_of(value)) and "<" not in value.__qualname__:
        return [value.__module__, value.__qualname__, source_digests(package_of(value))]
    if isinstance(value, type):
        members = {name: each for name, each in vars(value).items() if name not in _CLASS_NOTES}
        return [value.__qualname__, value.__bases__, members]
    outside = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    enclosed = inspect.getclosurevars(value).nonlocals
    return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, outside]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _file_digest(path: str | os.PathLike[str]) -> str | None:
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it accepts any text)
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
