"""Calendar days in the usual spellings.

General date parsers guess cell by cell: told that days come first, they still read 01/13/2024. Here an order
either fits a date or does not, so that one date can settle the order of a whole column.
"""

import datetime as dt
import re

DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ZONE_HOURS = {
    **{"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}


def read_day(text: str, order: str, is_guess: bool) -> int | None:
    """Seconds from 1970 to the start of the day, or None if `text` is no date under this order.

    The order matters only to three numbers that do not start with a four-digit year. If it `is_guess`, custom
    rules out month-first with points (05.01.2024), and a two-digit year first without hyphens.
    """
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\b(at|of|utc)\b|\(.*\)", " ", text.lower()).strip(" ,")
    if not text:
        return 0
    if elapsed := re.fullmatch(r"([0-9]{1,5}) days?", text):  # How pandas and Python write durations.
        return int(elapsed[1]) * 86_400
    numbers = re.findall(r"[0-9]+", text)
    month, zone_hours = None, 0
    for word in re.findall(r"[^\W\d_]+", text):
        months = [place for place, name in enumerate(_MONTHS, 1) if len(word) > 2 and name.startswith(word)]
        if months:
            month = str(months[0])
        elif word in _ZONE_HOURS:
            zone_hours = _ZONE_HOURS[word]
        elif not any(name.startswith(word) for name in _WEEKDAYS if len(word) > 1):
            return None
    if month:
        numbers, order = _with_month(numbers, month), "dmy"
    elif numbers and len(numbers[0]) == 4:
        numbers, order = (numbers if len(numbers) != 2 else [*numbers, "1"]), "ymd"
    elif len(numbers) == 2 and len(numbers[1]) == 4:
        numbers, order = ["1", *numbers], "dmy"
    elif is_guess and ((order == "mdy" and "." in text) or (order == "ymd" and "-" not in text)):
        return None
    day = _date(dict(zip(order, numbers, strict=True))) if len(numbers) == 3 else None
    return None if day is None else (day - dt.date(1970, 1, 1)).days * 86_400 - zone_hours * 3600


def _with_month(numbers: list[str], month: str) -> list[str]:
    """Day, month and year, from the numbers that stand around a month's name."""
    if len(numbers) == 1 and len(numbers[0]) == 4:
        return ["1", month, numbers[0]]
    if len(numbers) != 2:
        return []
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return [day, month, year]


def _date(parts: dict[str, str]) -> dt.date | None:
    if len(parts["y"]) not in (2, 4) or len(parts["m"]) > 2 or len(parts["d"]) > 2:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    try:
        return dt.date(year, int(parts["m"]), int(parts["d"]))
    except ValueError:
        return None
