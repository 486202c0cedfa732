"""CSV files that are safe to open in a spreadsheet and that programs can still join to their data."""

import csv
import re
from collections.abc import Collection
from typing import Any

import pandas as pd

from latent_gym.data.files import StrPath, replacing

# A spreadsheet shows these numbers just as they are written.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,10}")
_FORMULA = re.compile(r"'|[\t\r\n]|\s*[-+=@\uff0b\uff0d\uff1d\uff20](?![0-9]+(\.[0-9]+)?\Z)")
_CONVERTED = re.compile(
    r"\s*([-+($€£.,]*\d|(true|false)\s*\Z|#|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)",
    re.IGNORECASE,
)


def write_table(frame: pd.DataFrame, path: StrPath, *, keys: Collection[str] = ()) -> None:
    """Write `frame` atomically as UTF-8 CSV, without its index.

    Text is quoted. It gains a leading apostrophe if a spreadsheet would run it (`=1+1`) or change it (`007`,
    `1-2`, `TRUE`), or if it starts with an apostrophe, so removing one leading apostrophe always restores it.
    The columns in `keys` are for joining, so there text that would merely change gains none.
    """
    header = [_as_text(name, is_key=True) for name in frame.columns]
    columns = [_cells(column, is_key=name in keys) for name, column in frame.items()]
    # Excel takes a file for UTF-8 only if it has a byte-order mark, which plain ASCII can do without.
    is_ascii = all(cell.isascii() for cells in (header, *columns) for cell in cells if isinstance(cell, str))
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    with replacing(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(header)
        csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(
            zip(*columns, strict=True)
        )


def _cells(column: "pd.Series[Any]", is_key: bool) -> list[Any]:
    cells = column.astype(object).where(column.notna(), None).tolist()
    return cells if column.dtype.kind in "biuf" else [_as_text(cell, is_key) for cell in cells]


def _as_text(cell: Any, is_key: bool) -> Any:
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(cell)
    if _FORMULA.match(text) or (not is_key and _CONVERTED.match(text) and not _PLAIN_NUMBER.fullmatch(text)):
        return "'" + text
    return text
