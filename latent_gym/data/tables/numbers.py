"""Numbers as people write them: with a decimal point or comma, and with or without grouped thousands."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.tables.cells import NUMBER_TYPES, Cells

# What R, pandas, databases and Excel write for a missing number.
MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n")
_IS_MISSING = "lower(cell) IN ('" + "', '".join(MISSING) + "')"
# Accounts write -5 as (5) or 5-.
_SIGNED = r"regexp_replace(replace(cell, chr(8722), '-'), '^\((.+)\)$|^(.+)-$', '-\1\2')"
_TIDY = rf"regexp_replace({_SIGNED}, '[\p{{Zs}}''\x{{2019}}](\d{{3}})\b', '\1', 'g')"


def read_numbers(cells: Cells, decimal: str | None = None) -> NDArray[np.float64]:
    """The cells as finite numbers, and NaN where they are blank or say that they are missing (`NA`).

    `decimal` is "." or ","; it is needed only where the cells leave the meaning of `1,234` open.
    """
    readings = number_readings(cells, decimal)
    if len(readings) > 1:
        raise ValueError(ambiguous_number(cells))
    if np.isinf(readings[0]).any():
        raise ValueError(f"{cells.describe(int(np.isinf(readings[0]).argmax()))} is not a finite number")
    return readings[0]


def number_readings(cells: Cells, decimal: str | None) -> list[NDArray[np.float64]]:
    """The cells as numbers: one array, or two if the decimal mark could be either."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
    if cells.kind in NUMBER_TYPES | {"boolean"}:
        return [cells.fetch("coalesce(cell::DOUBLE, 'NaN')")]
    cells = cells.as_text()
    if (numbers := plain_numbers(cells, decimal)) is not None:
        return [numbers]
    readings = [_reading(decimal)] if decimal else _likely_readings(cells)
    if _distinct(cells).exists(unreadable := f"{readings[0]} IS NULL AND NOT {_IS_MISSING}"):
        raise ValueError(f"{cells.first(unreadable)} is not a number")
    return [cells.fetch(f"coalesce({reading}, 'NaN')") for reading in readings]


def plain_numbers(cells: Cells, decimal: str | None) -> NDArray[np.float64] | None:
    """The quick way, for text cells that are all blank (NaN) or written as programs write numbers."""
    marks = "_." if decimal == "," or cells.separator == ";" else "_"
    is_plain = " AND ".join(f"NOT contains(cell, '{mark}')" for mark in marks)
    return cells.attempt(
        f"CASE WHEN cell IS NULL THEN 'NaN'::DOUBLE WHEN {is_plain} THEN try_cast(cell AS DOUBLE) END"
    )


def ambiguous_number(cells: Cells) -> str:
    """The message for cells with two readings."""
    cell = cells.first(f"{_reading('.')} != {_reading(',')}")
    return f"{cell} could have a decimal mark or grouped thousands; set decimal (--decimal) to '.' or ','"


def _likely_readings(cells: Cells) -> list[str]:
    point, comma = _reading("."), _reading(",")
    readings = {".": f"coalesce({point}, {comma})", ",": f"coalesce({comma}, {point})"}
    distinct = _distinct(cells)
    if not distinct.exists(f"{point} != {comma}"):
        return [readings["."]]
    marks = [
        mark
        for mark, (own, other) in {".": (point, comma), ",": (comma, point)}.items()
        if distinct.exists(f"{own} IS NOT NULL AND {other} IS NULL")
    ]
    # With no cell to settle it, trust the mark that goes with the separator, if the other one is absent.
    usual, unusual = ",." if cells.separator == ";" else ".,"
    if not marks and not distinct.exists(f"'{unusual}' IN cell"):
        marks = [usual]
    return [readings[mark] for mark in marks or readings]


def _reading(mark: str) -> str:
    """SQL for a cell's value under this decimal mark, or NULL."""
    group = "," if mark == "." else "."
    pattern = rf"[+-]?([1-9]\d{{0,2}}([{group}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?"
    number = f"try_cast(replace(replace({_TIDY}, '{group}', ''), ',', '.') AS DOUBLE)"
    return f"(CASE WHEN regexp_full_match({_TIDY}, '{pattern}') THEN {number} END)"


def _distinct(cells: Cells) -> Cells:
    return replace(cells, source=f"SELECT DISTINCT 0 AS index, cell FROM ({cells.source})")
