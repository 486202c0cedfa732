"""Times as numbers that sort like them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.tables.cells import NUMBER_TYPES, Cells
from latent_gym.data.tables.days import DATE_ORDERS, read_day
from latent_gym.data.tables.numbers import ambiguous_number, number_readings

_INTEGER = r"[+-]?\d{1,19}"
_NUMBER = r"[-+\x{2212}]?(\d{1,3}([.,\p{Zs}''\x{2019}]\d{3})+|\d*)([.,]\d*)?([eE][+-]?\d+)?"
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d{1,6})?Z?)?"
_CLOCK = (
    r"(?i)(?:^|[ T_:,])(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*((?:z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?\b)?)"
)
_CLOCK_PARTS = ["hour", "minute", "second", "half", "zone", "sign", "zone_hour", "zone_minute"]
_MICROSECONDS = """
    (CASE lower(cell.half) WHEN '' THEN {hour} WHEN 'a' THEN {hour} % 12 ELSE {hour} % 12 + 12 END * 60 + {minute}
     - CASE cell.sign WHEN '-' THEN -1 ELSE 1 END * ({zone_hour} * 60 + {zone_minute})) * 60000000
    + coalesce(try_cast(replace(cell.second, ',', '.') AS DOUBLE) * 1e6, 0)::BIGINT
""".format_map({part: f"coalesce(try_cast(cell.{part} AS BIGINT), 0)" for part in _CLOCK_PARTS})


@dataclass(frozen=True)
class Times:
    """One sort key a cell for each way to read the cells, and the message for when the choice matters."""

    readings: list[NDArray[Any]]
    ambiguity: str = ""


def read_times(cells: Cells, date_order: str | None = None, decimal: str | None = None) -> Times:
    """Read numbers, dates with or without a clock time and zone, or numbered steps such as `week 3`."""
    if date_order not in (None, *DATE_ORDERS):
        raise ValueError(f"date_order must be one of {', '.join(DATE_ORDERS)}, got {date_order!r}")
    if (blank := cells.fetch("cell IS NULL")).any():
        raise ValueError(f"the time is missing in {cells.place(int(blank.argmax()))}")
    kind = cells.kind
    if kind in NUMBER_TYPES:
        return Times([cells.fetch("cell")])
    if kind.startswith(("time", "date", "interval")):
        return Times([cells.fetch("epoch_ns(cell)" if kind == "timestamp_ns" else "epoch_us(cell)")])
    cells = cells.mapped("cell::VARCHAR")
    # Nanoseconds since 1970 need all 64 bits, more than a float has.
    if _all_match(cells, _INTEGER) and not cells.exists("try_cast(cell AS BIGINT) IS NULL"):
        return Times([cells.fetch("cell::BIGINT")])
    if _all_match(cells, _ISO) and not cells.exists("try_cast(cell AS TIMESTAMP) IS NULL"):
        return Times([cells.fetch("epoch_us(cell::TIMESTAMP)")])
    if _all_match(cells, _NUMBER):
        return _numbers(cells, decimal)
    if (
        _all_match(cells, r"\pL+[ _]?\d{1,18}")
        and len(cells.mapped(r"lower(rtrim(cell, '0123456789'))").categories()[1]) == 1
    ):
        return Times([cells.fetch(r"regexp_extract(cell, '\d+')::BIGINT")])
    return _dates(cells, date_order)


def _all_match(cells: Cells, pattern: str) -> bool:
    return not cells.exists(f"NOT regexp_full_match(cell, '{pattern}')")


def _numbers(cells: Cells, decimal: str | None) -> Times:
    readings = number_readings(cells, decimal)
    return Times(readings, ambiguous_number(cells) if len(readings) > 1 else "")


def _dates(cells: Cells, date_order: str | None) -> Times:
    """Clock times are many and regular, so DuckDB reads them. Days are few and irregular, so Python does."""
    tidy = r"regexp_replace(cell, '\p{Zs}', ' ', 'g')"
    codes, texts = cells.mapped(f"regexp_replace({tidy}, '{_CLOCK}', ' ')").categories()
    days = {
        order: [read_day(str(text), order, date_order is None) for text in texts] for order in DATE_ORDERS
    }
    days = {date_order: days[date_order]} if date_order else days
    likeliest = min(days.values(), key=lambda each: each.count(None))
    is_clock_only = np.array([not str(text).strip() for text in texts])
    is_bad = np.array([day is None for day in likeliest]) | (is_clock_only & ~is_clock_only.all())
    if is_bad.any():
        raise ValueError(_not_a_time(cells, codes, is_bad))
    clock = cells.mapped(f"regexp_extract({tidy}, '{_CLOCK}', {_CLOCK_PARTS})")
    packed = clock.fetch(
        f"({_MICROSECONDS}) * 4 + (cell.sign != '')::INTEGER * 2 + (trim(cell.zone) = '')::INTEGER"
    )
    if (packed & 2).any() and (packed & 1).any():
        raise ValueError(f"{cells.describe(int((packed & 1).argmax()))} has no time zone, though others do")
    valid = [
        np.array(each) for each in dict.fromkeys(tuple(each) for each in days.values() if None not in each)
    ]
    readings = [seconds[codes] * 10**6 + (packed >> 2) for seconds in valid]
    if len(valid) == 1:
        return Times(readings)
    example = cells.describe(int((valid[0] != valid[1])[codes].argmax()))
    return Times(
        readings,
        f"{example} could be day-first or month-first, and the order of the rows depends on it; "
        "set date_order (--date-order) to dmy, mdy or ymd",
    )


def _not_a_time(cells: Cells, codes: NDArray[np.int32], is_bad: NDArray[np.bool_]) -> str:
    # In a column of numbers, the odd one out is the cell that is no number.
    is_number = cells.fetch(f"regexp_full_match(cell, '{_NUMBER}')")
    is_odd = ~is_number if is_number.mean() >= 0.5 else is_bad[codes]
    return f"{cells.describe(int(is_odd.argmax()))} is not a number or date that fits the rest of its column"
