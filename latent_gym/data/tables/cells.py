"""A run of a table's cells, on its way from DuckDB to NumPy."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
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
    """A run of `size` values. Blank ones are NULL, and text has lost its outer spaces.

    Attributes:
        source: a query that yields the values as `cell`, in order and numbered by `index`, spaces and all.
        place: says where the cell with a given index is, for messages.
        separator: of the delimited file that the cells come from, or "".
    """

    database: duckdb.DuckDBPyConnection
    source: str
    size: int
    place: Callable[[int], str]
    separator: str

    @cached_property
    def kind(self) -> str:
        """DuckDB's name for the cells' type, in lower case."""
        kind = str(self.database.sql(self.source).types[1].id)
        return "varchar" if kind == "enum" else kind

    @property
    def query(self) -> str:
        return f"SELECT index, {self._tidy} AS cell FROM ({self.source})"

    @property
    def _tidy(self) -> str:
        if self.kind == "varchar":
            return "nullif(trim(cell::VARCHAR), '')"
        return "nullif(cell, 'NaN')" if self.kind in ("float", "double") else "cell"

    def mapped(self, expression: str) -> "Cells":
        """These cells, each replaced by an SQL expression of `cell`."""
        return replace(self, source=f"SELECT index, {expression} AS cell FROM ({self.query})")

    def as_text(self) -> "Cells":
        return replace(self, source=f"SELECT index, cell::VARCHAR AS cell FROM ({self.source})")

    def categories(self) -> tuple[NDArray[np.int32], list[Hashable]]:
        """Each cell's code, -1 if blank, and the distinct labels: numbers by value, then text.

        Typed numbers and truth values keep their type, and everything else is text. Systems store an accented
        letter as one character or as two; texts that differ only so are one label.
        """
        is_typed = self.kind in NUMBER_TYPES - {"decimal"} | {"boolean"}
        source = self.source if is_typed else self.as_text().source
        order = "label" if is_typed else "try_cast(label AS DOUBLE), nfc_normalize(label)"
        # A WHERE on the label would be pushed below the DISTINCT, and trim every cell.
        self.database.execute(f"""
            CREATE OR REPLACE TABLE labels AS
            SELECT cell, label, if(label IS NULL, -1, dense_rank() OVER (ORDER BY {order}) - 1)::INT AS code
            FROM (SELECT cell, {self._tidy} AS label FROM (SELECT DISTINCT cell FROM ({source})))
        """)
        listing = "SELECT label, code FROM labels WHERE code >= 0 ORDER BY code, label"
        labels = self.database.execute(listing).fetchnumpy()
        distinct: list[Any] = labels["label"][np.diff(labels["code"], prepend=-1) > 0].tolist()
        # pandas turns whole numbers into floats when a column has gaps.
        if all(isinstance(label, float) and label.is_integer() for label in distinct):
            distinct = [int(label) for label in distinct]
        # A join is several times quicker than a cast to ENUM, but it need not keep the order.
        joined = f"SELECT index::UINTEGER AS index, code FROM ({source}) JOIN labels USING (cell)"
        found = self.database.execute(joined).fetchnumpy()
        codes = np.full(self.size, -1, np.int32)
        codes[found["index"]] = found["code"]
        return codes, distinct

    def fetch(self, expression: str) -> NDArray[Any]:
        """An SQL expression of `cell`, which must never be NULL, for each cell."""
        return self._array(f"SELECT {expression} AS value FROM ({self.query})")

    def attempt(self, expression: str) -> NDArray[Any] | None:
        """A quick `fetch` that trims nothing, and gives up with None at the first NULL."""
        try:
            return self._array(f"SELECT coalesce({expression}, error('NULL')) AS value FROM ({self.source})")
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

    def _array(self, query: str) -> NDArray[Any]:
        return np.asarray(self.database.execute(query).fetchnumpy()["value"])
