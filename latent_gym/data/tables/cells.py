"""A run of a table's cells, on its way from DuckDB to NumPy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

_INTEGER_TYPES = {sign + size + "int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")} | {
    "integer",
    "uinteger",
}
NUMBER_TYPES = _INTEGER_TYPES | {"float", "double", "decimal"}


@dataclass(frozen=True)
class Cells:
    """The `size` values that `query` yields as `cell`, in order and numbered by `index`. Blanks are NULL.

    Attributes:
        place: says where the cell with a given index is, for messages.
        separator: of the delimited file that the cells come from, or "".
    """

    database: duckdb.DuckDBPyConnection
    query: str
    size: int
    place: Callable[[int], str]
    separator: str

    @property
    def kind(self) -> str:
        """DuckDB's name for the cells' type, in lower case."""
        return str(self.database.sql(self.query).types[1].id)

    def mapped(self, expression: str) -> "Cells":
        """These cells, each replaced by an SQL expression of `cell`."""
        return replace(self, query=f"SELECT index, {expression} AS cell FROM ({self.query})")

    def categories(self) -> tuple[NDArray[np.int32], list[Hashable]]:
        """Each cell's code, -1 if blank, and the distinct labels: numbers by value, then text.

        Typed numbers and truth values keep their type, and everything else is text. Systems store an accented
        letter as one character or as two; texts that differ only so are one label.
        """
        is_typed = self.kind in NUMBER_TYPES - {"decimal"} | {"boolean"}
        query = self.query if is_typed else self.mapped("cell::VARCHAR").query
        order = "cell" if is_typed else "try_cast(cell AS DOUBLE), nfc_normalize(cell)"
        self.database.execute(
            f"CREATE OR REPLACE TABLE labels AS SELECT cell, dense_rank() OVER (ORDER BY {order}) - 1 "
            f"AS code FROM (SELECT DISTINCT cell FROM ({query})) WHERE cell IS NOT NULL"
        )
        labels = self.database.execute("FROM labels ORDER BY code, cell").fetchnumpy()
        distinct = labels["cell"][np.diff(labels["code"], prepend=-1) > 0].tolist()
        # pandas turns whole numbers into floats when a column has gaps.
        if all(isinstance(label, float) and label.is_integer() for label in distinct):
            distinct = [int(label) for label in distinct]
        # A join is several times quicker than a cast to ENUM, but it need not keep the order.
        found = self.database.execute(
            f"SELECT index::UINTEGER AS index, code::INTEGER AS code FROM ({query}) JOIN labels USING (cell)"
        ).fetchnumpy()
        codes = np.full(self.size, -1, np.int32)
        codes[found["index"]] = found["code"]
        return codes, distinct

    def fetch(self, expression: str) -> NDArray[Any]:
        """An SQL expression of `cell`, which must never be NULL, for each cell."""
        result = self.database.execute(f"SELECT {expression} AS value FROM ({self.query})")
        return np.asarray(result.fetchnumpy()["value"])

    def attempt(self, expression: str) -> NDArray[Any] | None:
        """Like `fetch`, but gives up with None at the first NULL."""
        try:
            return self.fetch(f"coalesce({expression}, error('NULL'))")
        except duckdb.InvalidInputException:
            return None

    def exists(self, condition: str) -> bool:
        """Whether a filled cell meets the SQL condition."""
        query = f"SELECT 1 FROM ({self.query}) WHERE cell IS NOT NULL AND ({condition}) LIMIT 1"
        return bool(self.database.execute(query).fetchall())

    def first(self, condition: str) -> str:
        """The value and place of the first filled cell that meets the SQL condition, for a message."""
        return self.describe(int(self.fetch(f"coalesce(cell IS NOT NULL AND ({condition}), false)").argmax()))

    def text(self, index: int) -> str:
        query = f"SELECT cell::VARCHAR FROM ({self.query}) WHERE index = {index}"
        return str(self.database.execute(query).fetchall()[0][0] or "")

    def describe(self, index: int) -> str:
        """The value and place of a cell, for a message."""
        return f"{self.text(index)[:60]!r} in {self.place(index)}"
