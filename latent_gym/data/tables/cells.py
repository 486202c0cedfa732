"""A run of a table's cells, on its way from DuckDB to NumPy."""

import unicodedata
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
    """The values that `query` yields as its column `cell`. Blank cells are NULL.

    Attributes:
        place: says where the cell with a given index is, for messages.
        separator: of the delimited file that the cells come from, or "".
    """

    database: duckdb.DuckDBPyConnection
    query: str
    place: Callable[[int], str]
    separator: str

    @property
    def kind(self) -> str:
        """DuckDB's name for the cells' type, in lower case."""
        return str(self.database.sql(self.query).types[0].id)

    def mapped(self, expression: str) -> "Cells":
        """These cells, each replaced by an SQL expression of `cell`."""
        return replace(self, query=f"SELECT {expression} AS cell FROM ({self.query})")

    def categories(self) -> tuple[NDArray[np.int32], list[Hashable]]:
        """Each cell's code, -1 if blank, and the distinct labels: numbers by value, then text.

        Typed numbers and truth values keep their type, and everything else is text.
        """
        is_typed = self.kind in NUMBER_TYPES - {"decimal"} | {"boolean"}
        self.database.execute(
            f"CREATE OR REPLACE TABLE labels AS SELECT DISTINCT cell::VARCHAR AS text"
            f"{', cell' if is_typed else ''} FROM ({self.query}) WHERE text IS NOT NULL "
            "ORDER BY try_cast(text AS DOUBLE), text"
        )
        labels = self.database.execute(f"SELECT {'cell' if is_typed else 'text'} AS label FROM labels")
        distinct = labels.fetchnumpy()["label"].tolist()
        if not distinct:
            return self.fetch("-1"), []
        # pandas turns whole numbers into floats when a column has gaps.
        if isinstance(distinct[0], float) and all(label.is_integer() for label in distinct):
            distinct = [int(label) for label in distinct]
        self.database.execute("CREATE OR REPLACE TYPE label AS ENUM (SELECT text FROM labels)")
        codes = self.fetch("coalesce(enum_code(cell::VARCHAR::label)::INTEGER, -1)")
        return (codes, distinct) if is_typed else _with_accents_merged(codes, distinct)

    def fetch(self, expression: str) -> NDArray[Any]:
        """An SQL expression of `cell`, which must never be NULL, for each cell."""
        result = self.database.execute(f"SELECT {expression} AS value FROM ({self.query})")
        return np.asarray(result.fetchnumpy()["value"])

    def exists(self, condition: str) -> bool:
        """Whether a filled cell meets the SQL condition."""
        query = f"SELECT 1 FROM ({self.query}) WHERE cell IS NOT NULL AND ({condition}) LIMIT 1"
        return bool(self.database.execute(query).fetchall())

    def first(self, condition: str) -> str:
        """The value and place of the first filled cell that meets the SQL condition, for a message."""
        return self.describe(int(self.fetch(f"coalesce(cell IS NOT NULL AND ({condition}), false)").argmax()))

    def describe(self, index: int) -> str:
        """The value and place of a cell, for a message."""
        query = f"SELECT cell::VARCHAR FROM ({self.query}) LIMIT 1 OFFSET {index}"
        return f"{self.database.execute(query).fetchall()[0][0][:60]!r} in {self.place(index)}"


def _with_accents_merged(
    codes: NDArray[np.int32], texts: list[Any]
) -> tuple[NDArray[np.int32], list[Hashable]]:
    """Systems store an accented letter as one character or as two. Texts that differ only so are one label."""
    if all(text.isascii() for text in texts):
        return codes, texts
    first_of: dict[str, int] = {}
    firsts = [
        first_of.setdefault(unicodedata.normalize("NFC", text), code) for code, text in enumerate(texts)
    ]
    kept, renumbered = np.unique(firsts, return_inverse=True)
    return np.append(renumbered, -1).astype(np.int32)[codes], [texts[code] for code in kept]
