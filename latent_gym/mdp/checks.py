"""Checks of users' numbers and arrays. Each returns the clean value or raises a `ValueError` naming it."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_SUM_TOLERANCE = 1e-6  # Wide enough for rows that were normalised in float32.


def whole_number(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """`value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, got {value!r}")
    return int(value)


def real_number(name: str, value: Any, low: float = 0, high: float = 1) -> float:
    """`value` as a float from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, got {value!r}")
    return float(value)


def within_limit(what: str, count: int, limit: int) -> None:
    """Refuse a size before anything of that size is built."""
    if count > limit:
        raise ValueError(f"too large: {count:,} {what}, where the limit is {limit:,}")


def finite_array(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> Floats:
    """`values` as a float array with no NaN or infinity, of one of `shapes` if any are given."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if shapes and array.shape not in shapes:
        raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, got {array.shape}")
    _refuse_any(name, ~np.isfinite(array), array, "is {}, not a finite number")
    return array


def distributions(name: str, values: ArrayLike, *shapes: tuple[int, ...]) -> Floats:
    """`values` as a new array whose last axis holds probabilities that sum to 1."""
    array = finite_array(name, values, *shapes)
    _refuse_any(name, array < 0, array, "is {}, but a probability cannot be negative")
    totals = np.asarray(array.sum(-1))
    _refuse_any(name, np.abs(totals - 1) > _SUM_TOLERANCE, totals, "sums to {:.8g}, but must sum to 1")
    return np.asarray(array / totals[..., None])


def _refuse_any(name: str, faulty: NDArray[np.bool_], values: Floats, complaint: str) -> None:
    if faulty.any():
        index = [int(each) for each in np.unravel_index(faulty.argmax(), faulty.shape)]
        raise ValueError(f"{name}{index or ''} {complaint.format(values[tuple(index)])}")
