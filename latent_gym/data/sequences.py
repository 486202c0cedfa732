"""Ragged Python sequences as flat arrays of integer codes."""

import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST_TO_CALL_CONTINUOUS = 50


def offsets_of(sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where each of the consecutive blocks of these sizes starts, then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)], dtype=np.int64)


def ranges(starts: NDArray[np.integer], sizes: NDArray[np.integer]) -> NDArray[np.int64]:
    """`arange(start, start + size)` for each pair, joined."""
    offsets = offsets_of(sizes)
    return np.asarray(np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1]))


def flatten(sequences: Iterable[Any], what: str) -> tuple[NDArray[Any] | list[Any], NDArray[np.int64]]:
    """All items in order, and the size of each sequence. Arrays of one type stay an array."""
    if isinstance(sequences, np.ma.MaskedArray):
        sequences = [row.compressed() for row in sequences]
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and len(sequences):
        return np.asarray(sequences).ravel(), np.full(len(sequences), sequences.shape[1])
    if hasattr(sequences, "columns"):
        raise ValueError("read a DataFrame with latent_gym.read_trajectories")
    rows = list(sequences)
    if not rows:
        raise ValueError(f"got no sequences of {what}")
    for kind in set(map(type, rows)):
        if not issubclass(kind, Sized) or issubclass(kind, Mapping | set | frozenset):
            raise ValueError(f"expected a sequence of {what} for each trajectory, got a {kind.__name__}")
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    if all(isinstance(row, np.ndarray) and row.ndim == 1 and row.dtype == rows[0].dtype for row in rows):
        return np.concatenate(rows), sizes
    return list(itertools.chain.from_iterable(map(_items, rows))), sizes


def encode(
    flat: NDArray[Any] | list[Any], sizes: NDArray[np.int64], ids: Sequence[Hashable], what: str
) -> tuple[NDArray[np.int32], list[Hashable]]:
    """The items' codes and the distinct labels, which are sorted so that input order does not matter."""
    if isinstance(flat, np.ndarray) and flat.dtype.kind in "iu" and flat.size:
        return _encode_integers(flat)
    items = _items(flat)
    try:
        labels = list(dict.fromkeys(items))
    except TypeError as error:
        raise ValueError(f"each {what} must be hashable, such as a number, text or tuple ({error})") from None
    for label in filter(_is_missing, labels):
        position = next(place for place, item in enumerate(items) if item is label)
        n = int(np.searchsorted(np.cumsum(sizes), position, side="right"))
        raise ValueError(f"trajectory {ids[n]!r} has a missing {what} ({label}); pass ragged lists unpadded")
    labels = [
        label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label for label in labels
    ]
    labels.sort(key=repr)
    with suppress(TypeError):
        labels = sorted(labels)
    code_of = {label: code for code, label in enumerate(labels)}
    return np.fromiter(map(code_of.__getitem__, items), np.int32, len(items)), labels


def episode_steps(episodes: list[Any], what: str) -> list[Any]:
    """Each episode's observations or actions, one hashable a step. Minari stores them one array a field."""
    steps = [_by_step(episode) for episode in episodes]
    if any(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in episodes):
        sample = list(itertools.islice(itertools.chain.from_iterable(map(_items, steps)), 10_000))
        if len(sample) >= _FEWEST_TO_CALL_CONTINUOUS and len(set(sample)) > 0.9 * len(sample):
            raise ValueError(f"the {what} are continuous and hardly ever repeat; put them into bins first")
    return steps


def _by_step(values: Any) -> Any:
    if isinstance(values, Mapping):
        return list(zip(*(_items(_by_step(values[key])) for key in sorted(values)), strict=True))
    if isinstance(values, tuple) and all(isinstance(part, np.ndarray | Mapping | list) for part in values):
        return list(zip(*(_items(_by_step(part)) for part in values), strict=True))
    return values


def _items(row: Any) -> Any:
    if not isinstance(row, np.ndarray):
        return row
    if row.ndim > 1:
        return list(map(tuple, row.reshape(len(row), np.prod(row.shape[1:])).tolist()))
    return row.tolist()


def _is_missing(label: Any) -> bool:
    # NaN differs from itself, and pandas' NA compares as NA.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)


def _encode_integers(flat: NDArray[np.integer]) -> tuple[NDArray[np.int32], list[Hashable]]:
    if flat.min() < 0 or flat.max() > flat.size + 2**16:
        labels, codes = np.unique(flat, return_inverse=True)
        return codes.astype(np.int32), labels.tolist()
    seen = np.zeros(int(flat.max()) + 1, bool)
    seen[flat] = True
    return (np.cumsum(seen, dtype=np.int32) - 1)[flat], list(np.flatnonzero(seen).tolist())
