"""A table's columns, found by name. In queries, they are c0, c1 and so on."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

import duckdb
import numpy as np
from numpy.typing import NDArray

from latent_gym.data.tables.cells import NUMBER_TYPES, Cells
from latent_gym.data.tables.layout import plain

MAX_CELLS = 500_000_000
TOO_WIDE = "If each line is just one sequence, give header=False and split= (--no-header, --split)"
UNNAMED = "column"
_MANY_ROWS = 10_000_000


class Table:
    """Rows in the source's order, less empty rows and repeats of the header. Text has lost its outer spaces.

    Attributes:
        name: the source, for messages.
        columns: the names, all different. A column without one is named by its position: "column1".
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        scan: str,
        name: str,
        header: list[str],
        most_rows: int,
        separator: str = "",
    ) -> None:
        self.name = name
        self.columns = _distinct(
            [each.strip() or f"{UNNAMED}{place}" for place, each in enumerate(header, 1)]
        )
        self._database, self._header, self._separator = database, header, separator
        self._sql = {column: f"c{place}" for place, column in enumerate(self.columns)}
        self._scan = f"{scan} AS source({', '.join(self._sql.values())})"
        kinds = database.sql(f"FROM {self._scan}").types
        self._kinds = {column: kind.id for column, kind in zip(self.columns, kinds, strict=True)}
        self._kept, self._most_rows = self.columns, most_rows
        self._serials = itertools.count()

    def match(self, *names: str) -> str | None:
        """The column called by the first of `names` that has one, in any letter case."""
        for name in names:
            found = [column for column in self.columns if plain(column) == plain(name)]
            found = [name] if name in found else found
            if len(found) > 1 or (found and f"{found[0]} (2)" in self._sql):
                raise ValueError(f"{self.name} has several columns called {name!r}; rename all but one")
            if found:
                return found[0]
        return None

    def find(self, *names: str) -> str:
        """Like `match`, but a missing column is an error."""
        if (column := self.match(*names)) is None:
            raise ValueError(f"{self.name} has no column {' or '.join(map(repr, names))}; {self.listing()}")
        return column

    def listing(self) -> str:
        """The column names, for a message."""
        more = f" and {len(self.columns) - 20:,} more" if len(self.columns) > 20 else ""
        return f"its columns are {', '.join(repr(column[:40]) for column in self.columns[:20])}{more}"

    def holds_lists(self, column: str) -> bool:
        return self._kinds[column] in ("list", "array")

    def keep(self, columns: Iterable[str]) -> None:
        """Save memory by loading only these columns. Call it before asking for cells."""
        self._kept = list(dict.fromkeys(columns))

    def __len__(self) -> int:
        return self._row_count

    def cells(self, *columns: str) -> Cells:
        """The cells of these columns, row by row: results have shape (rows * len(columns),)."""
        kinds = {self._kinds[column] for column in columns}
        cast = "" if len(kinds) == 1 or kinds <= NUMBER_TYPES else "::VARCHAR"
        values = ", ".join(self._sql[column] + cast for column in columns)

        def place(index: int) -> str:
            row, column = divmod(index, len(columns))
            return f"column {columns[column]!r} of {self.row_name(row)}"

        if len(columns) == 1:
            return self._cells("rows", values, self._size(), place)
        return self._items(f"[{values}]", place)

    def list_cells(self, column: str, split: str | None) -> tuple[Cells, NDArray[np.int64]]:
        """For a column of lists, or of text to cut at `split`: all the items, and each row's count."""
        lists = self._sql[column]
        if not self.holds_lists(column):
            text = f"nullif(trim({lists}::VARCHAR), '')"
            lists = f"string_split({text}, {literal(split or '')})"
            if split == ",":  # pandas writes a list into a cell as ['a', 'b'].
                lists = f"coalesce(try_cast({text} AS VARCHAR[]), {lists})"
        sizes = self._cells("rows", lists, self._size(), str).fetch("coalesce(len(cell), 0)")

        def place(index: int) -> str:
            row = int(np.searchsorted(np.cumsum(sizes), index, side="right"))
            return f"column {column!r} of {self.row_name(row)}"

        return self._items(lists, place), sizes

    def row_name(self, row: int) -> str:
        """Where row number `row` (from 0) is and what it holds, for a message."""
        shown = {column: f"{self._sql[column]}::VARCHAR" for column in self._kept[:6]}
        query = f"SELECT {', '.join(shown.values())} FROM rows LIMIT 1 OFFSET {row}"
        cells = zip(shown, self._database.execute(query).fetchall()[0], strict=True)
        content = ", ".join(f"{column}={(cell or '')[:40]!r}" for column, cell in cells)
        return f"data row {row + 1:,} of {self.name} ({content})"

    def _items(self, lists: str, place: Callable[[int], str]) -> Cells:
        """Store the lists' items, since DuckDB is slow to plan each query over thousands of columns."""
        self._size()
        self._database.execute("RESET memory_limit")  # It was set for one value a cell.
        stored = f"items{next(self._serials)}"
        storing = self._database.execute(f"CREATE TABLE {stored} AS SELECT unnest({lists}) AS item FROM rows")
        return self._cells(stored, "item", storing.fetchall()[0][0], place)

    def _size(self) -> int:
        if not len(self):
            raise ValueError(f"{self.name} has no rows of data")
        return len(self)

    def _cells(self, stored: str, value: str, size: int, place: Callable[[int], str]) -> Cells:
        source = f"SELECT rowid AS index, {value} AS cell FROM {stored}"
        return Cells(self._database, source, size, place, self._separator)

    @cached_property
    def _row_count(self) -> int:
        """Load the rows, once."""
        if self._most_rows * len(self._kept) > MAX_CELLS:
            raise ValueError(
                f"{self.name} has {self._most_rows:,} rows of {len(self._kept):,} columns in use, and the "
                f"limit is {MAX_CELLS:,} cells. {TOO_WIDE if len(self._kept) > 20 else 'Use a sample of it'}"
            )
        if self._most_rows > _MANY_ROWS:
            # Long texts would fill the memory. Past this limit, which leaves room to work, DuckDB spills.
            room = self._most_rows * max(50, 12 * len(self._kept)) + 10**6 * len(self.columns)
            self._database.execute(f"SET memory_limit = '{max(10**9, room)} bytes'")
        every = ", ".join(f"{sql}::VARCHAR" for sql in self._sql.values())
        wanted = f"trim(concat({every})) != ''"
        # Joining files end to end repeats the header. Numbers as names could also be a row of data.
        if self._separator and any(map(str.isalpha, "".join(names := self._header[:8]))):
            same = (
                f"ltrim(concat(c{n}), chr(65279) || ' ') = {literal(name)}" for n, name in enumerate(names)
            )
            wanted += f" AND NOT ({' AND '.join(same)})"
        # Most rows show by their first cell alone that they are neither.
        is_plain = (
            f"c0::VARCHAR BETWEEN '!' AND '~' AND NOT prefix(c0::VARCHAR, {literal(self._header[0] or ' ')})"
        )
        wanted = f"CASE WHEN {is_plain} THEN true ELSE {wanted} END"
        kept = ", ".join(self._sql[column] for column in self._kept)
        loading = self._database.execute(
            f"CREATE TABLE rows AS SELECT {kept} FROM {self._scan} WHERE {wanted}"
        )
        return int(loading.fetchall()[0][0])


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def _distinct(names: list[str]) -> list[str]:
    seen = Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct
