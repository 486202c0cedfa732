"""The one file format for agents, models and results: a zip of NumPy arrays and JSON, never pickle."""

import datetime as dt
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from latent_gym.data.files import StrPath, replacing

_HEADER = "latent_gym"

# JSON holds each of these types as {tag: parts}. Per tag: the type, how to take it apart, how to rebuild it.
_TAGS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "dict": (
        dict,
        lambda value: [list(value), list(value.values())],
        lambda k, v: dict(zip(k, v, strict=True)),
    ),
    "tuple": (tuple, list, lambda *parts: parts),
    "frozenset": (frozenset, list, lambda *parts: frozenset(parts)),
    "bytes": (bytes, lambda value: [value.hex()], bytes.fromhex),
    "datetime": (dt.datetime, lambda value: [value.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda value: [value.isoformat()], dt.date.fromisoformat),
    "generator": (
        np.random.Generator,
        lambda rng: [rng.bit_generator.state],
        lambda state: _generator(state),
    ),
    "Discrete": (
        spaces.Discrete,
        lambda space: [space.n, space.start, space.dtype.name],
        lambda n, start, dtype: spaces.Discrete(n, start=start, dtype=dtype),
    ),
    "MultiDiscrete": (
        spaces.MultiDiscrete,
        lambda space: [space.nvec, space.start],
        lambda nvec, start: spaces.MultiDiscrete(nvec, nvec.dtype, start=start),
    ),
    "MultiBinary": (spaces.MultiBinary, lambda space: [space.n], spaces.MultiBinary),
    "Box": (
        spaces.Box,
        lambda space: [space.low, space.high],
        lambda low, high: spaces.Box(low, high, dtype=low.dtype),
    ),
    "Tuple": (spaces.Tuple, list, lambda *parts: spaces.Tuple(parts)),
    "Dict": (spaces.Dict, lambda space: list(space.items()), lambda *items: spaces.Dict(items)),
}


class ArchiveError(ValueError):
    """A file is damaged, foreign, of another kind or from a later release."""


def save_archive(path: StrPath, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write `content` atomically. It may nest arrays, JSON values and the types in `_TAGS`."""
    arrays: dict[str, Any] = {}
    header = json.dumps({"kind": kind, "version": version, "content": _encode(dict(content), arrays)})
    arrays[_HEADER] = np.frombuffer(header.encode(), np.uint8)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_archive(path: StrPath, kind: str, version: int) -> dict[str, Any]:
    """Read what `save_archive` wrote under this `kind` and format `version`."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays[_HEADER].tobytes())
                if header["kind"] != kind:
                    raise ArchiveError(f"{path} holds a {header['kind']}, not a {kind}")
                if header["version"] != version:
                    raise ArchiveError(
                        f"{path} has format version {header['version']} and this release reads version "
                        f"{version}; upgrade latent-gym"
                    )
                return dict(_decode(header["content"], arrays))
        except ArchiveError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, TypeError, ValueError) as error:
            raise ArchiveError(f"{path} is damaged or was not saved by latent-gym ({error})") from error


def _encode(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    for tag, (tagged_type, take_apart, _) in _TAGS.items():
        if isinstance(value, tagged_type):
            return {tag: _encode(take_apart(value), arrays)}
    raise TypeError(f"cannot save {value!r}: a {type(value).__name__} has no form as arrays and JSON")


def _decode(value: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, parts),) = value.items()
    return arrays[parts] if tag == "array" else _TAGS[tag][2](*_decode(parts, arrays))


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = np.random.PCG64(0)
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)
