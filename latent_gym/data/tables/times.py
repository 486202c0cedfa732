"""Times as numbers that sort like them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.tables.cells import NUMBER_TYPES, Cells
from latent_gym.data.tables.days import DATE_ORDERS, read_day
from latent_gym.data.tables.numbers import ambiguous_number, number_readings, plain_numbers

_NUMBER = r"[-+\x{2212}]?(\d{1,3}([.,\p{Zs}''\x{2019}]\d{3})+|\d*)([.,]\d*)?([eE][+-]?\d+)?"
_PLAIN_DATE = re.compile(
    r"((?P<year>\d{4})|\d\d?)(?P<mark>[-/.])\d\d?(?P=mark)(?(year)\d\d?|\d{4})"
    r"((?P<gap>[ T])\d\d?:\d\d(?P<second>:\d\d(?P<fraction>\.\d{1,6})?)?"
    r"(?P<half> [AP]M)?(?P<utc>Z| UTC)?(?P<offset>[+-]\d\d(:?\d\d)?)?)?"
)
_RARER_FORMATS = (
    *("%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M%S", "%Y%m%d %H:%M:%S", "%Y%m%d %H:%M", "%G-W%V"),
    *("%d.%m.%Y %H.%M", "%d.%m.%Y %H.%M.%S", "%Y年%m月%d日", "%Y年%m月%d日 %H:%M", "%Y年%m月%d日 %H:%M:%S"),
)
_YEAR_1000 = -970 * 365 * 86_400 * 10**6
_CLOCK = (
    r"(?i)(?:^|[ T_:,])(\d{1,5}):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*((?:z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?\b)?)"
)
_CLOCK_PARTS = ["hour", "minute", "second", "half", "zone", "sign", "zone_hour", "zone_minute"]
_NANOSECONDS = """
    (CASE lower(cell.half) WHEN '' THEN {hour} WHEN 'a' THEN {hour} % 12 ELSE {hour} % 12 + 12 END * 60
     + {minute} - CASE cell.sign WHEN '-' THEN -1 ELSE 1 END * ({zone_hour} * 60 + {zone_minute}))
    * 60000000000 + coalesce(try_cast(replace(cell.second, ',', '.') AS DOUBLE) * 1e9, 0)::BIGINT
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
    kind = cells.kind
    if kind == "varchar":
        cells = cells.as_text()
        if plain := _plain_dates(cells, date_order) or _plain_numbers(cells, decimal):
            return _dated(cells, plain)
    if (blank := cells.fetch("cell IS NULL")).any():
        raise ValueError(f"the time is missing in {cells.place(int(blank.argmax()))}")
    if kind in NUMBER_TYPES:
        return Times([cells.fetch("cell")])
    if kind.startswith(("time", "date", "interval")):
        return Times([cells.fetch("epoch_ns(cell)" if kind == "timestamp_ns" else "epoch_us(cell)")])
    cells = cells.as_text()
    if _all_match(cells, _NUMBER):
        return _numbers(cells, decimal)
    if (
        _all_match(cells, r"\pL+[ _]?\d{1,18}")
        and len(cells.mapped(r"lower(rtrim(cell, '0123456789'))").categories()[1]) == 1
    ):
        return Times([cells.fetch(r"regexp_extract(cell, '\d+')::BIGINT")])
    return _dates(cells, date_order)


def _plain_numbers(cells: Cells, decimal: str | None) -> list[NDArray[Any]]:
    """The quick way to read numbers, or no reading. Whole numbers sort quicker than floats."""
    numbers = plain_numbers(cells, decimal)
    if numbers is None or not np.isfinite(numbers).all():
        return []
    if max(numbers.max(), -numbers.min()) < 2**53:
        whole = numbers.astype(np.int64)
        return [whole if (whole == numbers).all() else numbers]
    # Nanoseconds since 1970 need all 64 bits, more than a float has.
    exact = cells.attempt("try_cast(cell AS BIGINT)")
    return [numbers if exact is None else exact]


def _plain_dates(cells: Cells, date_order: str | None) -> list[NDArray[Any]]:
    """The quick way to read dates that are all spelled like the first, or no reading."""
    if not (date := _PLAIN_DATE.fullmatch(cells.text(0))):
        return []
    attempts = (_strptime(cells, formats) for formats in _formats(date, date_order))
    return [moments for moments in attempts if moments is not None]


def _strptime(cells: Cells, formats: list[str]) -> NDArray[np.int64] | None:
    # strptime also takes words such as "epoch", and reads the year 24 as just that.
    moments = cells.attempt(f"CASE WHEN cell < ':' THEN epoch_us(try_strptime(cell, {formats})) END")
    return moments if moments is not None and moments.min() > _YEAR_1000 else None


def _formats(date: re.Match[str], date_order: str | None) -> Iterator[list[str]]:
    """For each order that this date may have, strptime's formats for it and its like."""
    orders = ["ymd"] if date["year"] else [date_order] if date_order else ["dmy", "mdy"]
    clocks = [""]
    if date["gap"]:
        minute = date["gap"] + ("%I:%M" if date["half"] else "%H:%M")
        ending = (" %p" if date["half"] else "") + (date["utc"] or "") + ("%z" if date["offset"] else "")
        # Many programs leave out a fraction that is 0.
        seconds = [":%S.%f", ":%S"] if date["fraction"] else [":%S", ":%S.%f"] if date["second"] else [""]
        clocks = [minute + second + ending for second in seconds]
    for order in orders:
        if date_order or (order, date["mark"]) != ("mdy", "."):
            day = date["mark"].join(f"%{part}" for part in order.replace("y", "Y"))
            yield [day + clock for clock in clocks]


def _all_match(cells: Cells, pattern: str) -> bool:
    return not cells.exists(f"NOT regexp_full_match(cell, '{pattern}')")


def _numbers(cells: Cells, decimal: str | None) -> Times:
    readings = number_readings(cells, decimal)
    return Times(readings, ambiguous_number(cells) if len(readings) > 1 else "")


def _dates(cells: Cells, date_order: str | None) -> Times:
    """Clock times are many and regular, so DuckDB reads them. Days are few and irregular, so Python does."""
    tidy = r"regexp_replace(cell, '\p{Zs}', ' ', 'g')"
    codes, texts = cells.mapped(f"regexp_replace({tidy}, '{_CLOCK}', ' ')").categories()
    if (codes < 0).any():  # Code -1 picks the last text.
        texts = [*texts, ""]
    days = {
        order: [read_day(str(text), order, date_order is None) for text in texts] for order in DATE_ORDERS
    }
    days = {date_order: days[date_order]} if date_order else days
    likeliest = min(days.values(), key=lambda each: each.count(None))
    is_clock_only = np.array([not text for text in texts])
    is_bad = np.array([day is None for day in likeliest]) | (is_clock_only & ~is_clock_only.all())
    if is_bad.any():
        for spelling in _RARER_FORMATS:
            if (moments := _strptime(cells, [spelling])) is not None:
                return Times([moments])
        raise ValueError(_not_a_time(cells, codes, is_bad))
    clock = cells.mapped(f"regexp_extract({tidy}, '{_CLOCK}', {_CLOCK_PARTS})")
    packed = clock.fetch(
        f"({_NANOSECONDS}) * 4 + (cell.sign != '')::INTEGER * 2 + (trim(cell.zone) = '')::INTEGER"
    )
    if (packed & 2).any() and (packed & 1).any():
        raise ValueError(f"{cells.describe(int((packed & 1).argmax()))} has no time zone, though others do")
    valid = [
        np.array(each) for each in dict.fromkeys(tuple(each) for each in days.values() if None not in each)
    ]
    nanoseconds = packed >> 2
    # Microseconds reach any year. Nanoseconds reach only 1678 to 2262, so they serve only where needed.
    unit = 1 if (nanoseconds % 1000).any() and np.abs(valid).max() < 8e9 else 1000
    return _dated(cells, [seconds[codes] * (10**9 // unit) + nanoseconds // unit for seconds in valid])


def _dated(cells: Cells, readings: list[NDArray[Any]]) -> Times:
    if len(readings) == 1 or not (differ := np.ptp(readings, axis=0) > 0).any():
        return Times(readings[:1])
    example = cells.describe(int(differ.argmax()))
    return Times(
        readings,
        f"{example} could be day-first or month-first, and the order of the rows depends on it; "
        "set date_order (--date-order) to dmy, mdy or ymd",
    )


def _not_a_time(cells: Cells, codes: NDArray[np.int32], is_bad: NDArray[np.bool_]) -> str:
    # In a column of numbers, the odd one out is the cell that is no number.
    is_number = cells.fetch(f"regexp_full_match(cell, '{_NUMBER}')")
    is_odd = ~is_number if is_number.mean() >= 0.5 else is_bad[codes]
    return (
        f"{cells.describe(int(is_odd.argmax()))} is not a number or date that fits the rest of its column; "
        "dates written as 2024-01-31 09:30 always work"
    )
