"""Reading who rated what from a long or a wide table."""

import logging
import unicodedata
from typing import NamedTuple

import numpy as np

from latent_gym.data.tables import Table, TableSource, open_table, read_numbers
from latent_gym.data.tables.layout import plain
from latent_gym.data.tables.table import UNNAMED
from latent_gym.envs.problem import chosen
from latent_gym.mdp.checks import Floats, Indices, real_number, within_limit

MAX_CELLS = 50_000_000
_USUAL_NAMES = {
    "user": [name + end for name in ("user", "customer", "reviewer") for end in ("", " id")],
    "item": [name + end for name in ("item", "movie", "product", "book", "joke") for end in ("", " id")],
    "rating": ["rating", "score", "stars", "reward"],
}
_SUMMARIES = set(map(plain, ("total", "totals", "grand total", "sum", "mean", "average")))

logger = logging.getLogger("latent_gym")


class Ratings(NamedTuple):
    """One entry a rating, sorted by user and then item. `users` and `items` index the sorted labels."""

    users: Indices
    items: Indices
    values: Floats
    user_labels: list[str]
    item_labels: list[str]


def read_ratings(
    source: TableSource,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    wide: bool | None = None,
    missing: float | None = None,
    repeats: str = "refuse",
    header: bool = True,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Ratings:
    """Read a table. Neither its form nor the order of its rows and columns changes the result."""
    chosen("repeats", repeats, dict.fromkeys(["refuse", "mean", "last"]))
    names = {"user": user, "item": item, "rating": rating}
    expected = [
        str(each) for role, name in names.items() for each in ([name] if name else _USUAL_NAMES[role])
    ]
    with open_table(source, expect=expected, header=header, encoding=encoding) as table:
        columns = {role: _column(table, role, name) for role, name in names.items()}
        if wide is None:
            wide = not (columns["item"] or columns["rating"])
        if wide:
            found = _read_wide(table, columns["user"] if user is not None else _user_column(table), decimal)
        else:
            found = _read_long(table, columns, decimal)
        is_given = ~np.isnan(found.values)
        if missing is not None:
            is_given &= found.values != real_number("missing", missing, -np.inf, np.inf)
        if not is_given.any():
            raise ValueError(f"{table.name} holds no ratings")
        users, user_labels = _sorted_codes(found.users[is_given], found.user_labels)
        items, item_labels = _sorted_codes(found.items[is_given], found.item_labels)
        return _merged(Ratings(users, items, found.values[is_given], user_labels, item_labels), repeats)


def _column(table: Table, role: str, name: str | None) -> str | None:
    if name is not None:
        return table.find(str(name)) if name != "" else None
    found = [column for column in dict.fromkeys(map(table.match, _USUAL_NAMES[role])) if column]
    if len(found) > 1:
        raise ValueError(f"in {table.name}, {found[0]!r} or {found[1]!r} could be the {role}; give {role}=")
    return found[0] if found else None


def _read_long(table: Table, columns: dict[str, str | None], decimal: str | None) -> Ratings:
    for role, column in columns.items():
        if column is None:
            raise ValueError(
                f"{table.name} has no {role} column; {table.listing()}. Give {role}=, "
                "or wide=True if each row is a user and each column an item"
            )
    user, item, rating = map(str, columns.values())
    if len({user, item, rating}) < 3:
        raise ValueError("user, item and rating must be three different columns")
    table.keep([user, item, rating])
    within_limit("ratings", len(table), MAX_CELLS)
    logger.info("Reading %s: users from %r, items from %r, ratings from %r", table.name, user, item, rating)
    (users, user_labels), (items, item_labels) = _labels(table, user), _labels(table, item)
    return Ratings(users, items, read_numbers(table.cells(rating), decimal), user_labels, item_labels)


def _user_column(table: Table) -> str | None:
    """Of a wide table: the column with a usual name, or else the first if it looks like ids."""
    if column := _column(table, "user", None) or table.match("id", "name"):
        return column
    first = table.columns[0]
    cells = table.cells(first).mapped("cell::VARCHAR")
    if not cells.exists(r"NOT regexp_full_match(cell, '\d+')"):
        return first if len(cells.categories()[1]) == len(table) else None
    return None if cells.exists("try_cast(replace(cell, ',', '.') AS DOUBLE) IS NOT NULL") else first


def _read_wide(table: Table, user: str | None, decimal: str | None) -> Ratings:
    within_limit("cells", len(table) * len(table.columns), MAX_CELLS)
    items = [column for column in table.columns if column != user]
    if user and any(not column.startswith(UNNAMED) for column in items):
        # Beside named items, a column with no name is an index or a spreadsheet's margin.
        items = [column for column in items if not column.startswith((UNNAMED, "Unnamed: "))]
    users, labels = (
        _labels(table, user) if user else (np.arange(len(table)), list(map(str, range(len(table)))))
    )
    if len(labels) < len(table) or len(items) < 4:
        raise ValueError(
            f"{table.name} is not a wide table (one row a user, four or more items); {table.listing()}. "
            "For a long table, give user=, item= and rating="
        )
    for label in (*items, *labels):
        if plain(label) in _SUMMARIES:
            raise ValueError(
                f"{label!r} in {table.name} looks like a summary of ratings; remove or rename it"
            )
    for column in items:
        if column.endswith(" (2)") and column[:-4] in items:
            raise ValueError(f"{table.name} has several columns called {column[:-4]!r}; rename all but one")
    logger.info("Reading %s: users from %s, and %d items", table.name, repr(user or "the rows"), len(items))
    values = read_numbers(table.cells(*items), decimal)
    return Ratings(
        users.repeat(len(items)), np.tile(np.arange(len(items)), len(table)), values, labels, items
    )


def _labels(table: Table, column: str) -> tuple[Indices, list[str]]:
    codes, labels = table.cells(column).categories()
    if codes.min() < 0:
        raise ValueError(f"column {column!r} is blank in {table.row_name(int(codes.argmin()))}")
    return codes.astype(np.intp), list(map(str, labels))


def _sorted_codes(codes: Indices, labels: list[str]) -> tuple[Indices, list[str]]:
    """Renumber the labels in use. Shorter ones come first, which sorts numbered names by number."""
    used = np.flatnonzero(np.bincount(codes)).tolist()
    texts = [unicodedata.normalize("NFC", label) for label in labels]
    used.sort(key=lambda code: (len(texts[code]), texts[code]))
    renumbered = np.zeros(len(labels), np.intp)
    renumbered[used] = np.arange(len(used))
    return renumbered[codes], [labels[code] for code in used]


def _merged(ratings: Ratings, repeats: str) -> Ratings:
    """Sort the ratings, and leave one for each pair of a user and an item."""
    keys = ratings.users * len(ratings.item_labels) + ratings.items
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    counts, values = np.diff(firsts, append=len(keys)), ratings.values[order]
    if repeats == "refuse" and (differs := values != values[firsts].repeat(counts)).any():
        entry = order[differs.argmax()]
        raise ValueError(
            f"user {ratings.user_labels[ratings.users[entry]]!r} has different ratings of item "
            f"{ratings.item_labels[ratings.items[entry]]!r}; give repeats='mean' or repeats='last'"
        )
    values = np.add.reduceat(values, firsts) / counts if repeats == "mean" else values[firsts + counts - 1]
    return ratings._replace(
        users=ratings.users[order[firsts]], items=ratings.items[order[firsts]], values=values
    )
