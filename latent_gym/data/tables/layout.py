"""The separator and the header row of a delimited text file.

DuckDB's sniffer is no help here: it silently skips data up to a short row, and rows that start with `#`.
"""

import csv
import itertools
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_SAMPLE_LINES = 200
_LONGEST_CELL = 100_000  # The csv module refuses cells of 128 KB.
MAX_LINE_BYTES = 8_000_000
# A tie goes to the earlier one: commas also turn up inside numbers and names.
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class Layout:
    """How to split a file. `skip` counts the rows up to the first one of data, blank ones included."""

    separator: str
    names: list[str]
    titles: list[str]
    skip: int


def plain(name: str) -> str:
    """A column name without its letter case, spaces, hyphens and underscores."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def survey(path: Path, name: str) -> tuple[int, bool]:
    """The file's number of lines, and whether it holds a quotation mark.

    Too long a line is refused here, since DuckDB drops it without a word if it comes last.
    """
    line_count, has_quotes = 0, False
    with path.open("rb") as file:
        while block := file.read(2**20):
            line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) + 1
            rest = file.readline(MAX_LINE_BYTES)
            if len(block.rpartition(b"\n")[2]) + len(rest) >= MAX_LINE_BYTES:
                raise ValueError(
                    f"line {line_count:,} of {name} passes the limit of {MAX_LINE_BYTES:,} bytes"
                )
            has_quotes |= b'"' in block or b'"' in rest
    return line_count, has_quotes


def find_layout(path: Path, expect: Collection[str]) -> Layout:
    """The layout of UTF-8 file `path`. A row that holds two of the names in `expect` is the header."""
    lines, wanted = _sample(path), set(map(plain, expect))
    separator = _separator(lines, wanted, None)
    rows = _split(lines, separator)
    if not any(map(any, rows)):
        raise ValueError(f"there is no header in the first {_SAMPLE_LINES} lines")
    index = _named_row(rows, wanted)
    index = _first_full_row(rows) if index is None else index
    titles = [" ".join(filter(None, row)) for row in rows[:index] if any(row)]
    return Layout(separator, rows[index], titles, index + 1)


def find_columns(path: Path, ruled_out: str | None) -> Layout:
    """The layout of a file without a header: as many columns as its longest row has."""
    separator = _separator(_sample(path), set(), ruled_out)
    with path.open(encoding="utf-8") as file:
        return Layout(separator, [""] * (max(line.count(separator) for line in file) + 1), [], 0)


def _sample(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as file:
        return list(itertools.islice(iter(lambda: file.readline(MAX_LINE_BYTES), ""), _SAMPLE_LINES))


def _separator(lines: list[str], wanted: set[str], ruled_out: str | None) -> str:
    lines = [line[:_LONGEST_CELL] for line in lines]
    split = {each: _split(lines, each) for each in _SEPARATORS if each not in (ruled_out or "")}
    separator = max(split, key=lambda each: (_named_row(split[each], wanted) is not None, _run(split[each])))
    has_spaces = " " in "".join(lines).strip().partition("\n")[0]
    return " " if has_spaces and not ruled_out and not _run(split[separator]) else separator


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    rows = []
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        pass  # Under a wrong separator, one cell can outgrow the module's limit.
    return rows


def _named_row(rows: list[list[str]], wanted: set[str]) -> int | None:
    hits = [len(wanted.intersection(map(plain, row))) for row in rows[:30]]
    return hits.index(max(hits)) if max(hits, default=0) >= 2 else None


def _run(rows: list[list[str]]) -> int:
    """The most rows in succession that the separator splits."""
    runs = itertools.groupby(len(row) > 1 for row in rows if any(row))
    return max((len(list(run)) for is_split, run in runs if is_split), default=0)


def _first_full_row(rows: list[list[str]]) -> int:
    """The first row that is too wide to be a title."""
    filled = [[place for place, cell in enumerate(row, 1) if cell] for row in rows]
    fewest = min(2, max(map(len, filled)))
    usual = statistics.median_low(places[-1] for places in filled if len(places) >= fewest)
    return next(
        index
        for index, places in enumerate(filled)
        if len(places) >= fewest and (places[-1] >= usual or len(places) > max(2, usual / 2))
    )
