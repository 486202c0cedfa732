"""Long tables: a row a visited state, in any order."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.logs.columns import Request, option, use_columns
from latent_gym.data.logs.steps import Column, assemble, read_ids
from latent_gym.data.tables import Table, read_times
from latent_gym.data.trajectories import Trajectories

_MOST_SUSPECTS = 10

logger = logging.getLogger("latent_gym")


def read_long(table: Table, request: Request) -> Trajectories:
    names = {role: request.required(table, role) for role in ("id", "state")}
    for role in "action", "reward", "next_state", "terminated":
        if (column := request.column(table, role)) is not None:
            names[role] = column
    times = _time_columns(table, request)
    use_columns(
        table, {"id": [names["id"]]} | ({"time": times} if times else {}) | {r: [c] for r, c in names.items()}
    )
    suspects = [] if times or request.times else [c for c in table.columns if c not in names.values()]
    if suspects:
        table.keep([*names.values(), *suspects[:_MOST_SUSPECTS]])
    logger.info("Rows read: %s. Putting them in order", f"{len(table):,}")
    ids = read_ids(table.cells(names.pop("id")))
    columns = _read_columns(table, names, request.decimal)
    if times:
        order = _time_order(table, times, request, ids, columns.values())
    else:
        order = _file_order(table, ids, suspects[:_MOST_SUSPECTS])
    columns = {role: column.take(order) for role, column in columns.items()}
    return assemble(ids.labels, np.bincount(ids.values), columns)


def _time_columns(table: Table, request: Request) -> list[str]:
    if request.times is not None:
        return [table.find(str(name)) for name in request.times if name != ""]
    # Spreadsheets often hold the day and the clock time apart.
    pair = [column for column in map(table.match, ("date", "time")) if column]
    if len(pair) == 2:
        return pair
    column = request.column(table, "time")
    return [column] if column else []


def _read_columns(table: Table, names: dict[str, str], decimal: str | None) -> dict[str, Column]:
    pair = ("state", "next_state") if "next_state" in names else ()
    columns = {
        role: Column.read(table.cells(names[role]), role, decimal) for role in names if role not in pair
    }
    if pair:  # Read together, they share their labels.
        both = Column.read(table.cells(*(names[role] for role in pair)), "state", width=2)
        columns |= {role: both.take(np.arange(first, len(both.values), 2)) for first, role in enumerate(pair)}
    return columns


def _file_order(table: Table, ids: Column, suspects: list[str]) -> NDArray[np.intp]:
    """The rows by id, unless one of the `suspects` may be a time that orders them otherwise."""
    order = _grouped(ids.values)
    within = np.diff(ids.values[order]) == 0
    interleave = (np.diff(order)[within] > 1).any()
    for column in suspects:
        try:
            times = read_times(table.cells(column)).readings[0][order]
        except ValueError:
            is_doubtful = interleave
        else:
            is_doubtful = (times[1:] < times[:-1])[within].any()
        if is_doubtful:
            raise ValueError(
                f"{table.name} has no time column, unless it is {column!r}; {table.listing()}. "
                f"Give {option('time')}, or give it as '' if the rows are in order"
            )
    logger.info("There is no time column, so rows count in the order of the table")
    return order


def _time_order(
    table: Table, names: Sequence[str], request: Request, ids: Column, contents: Iterable[Column]
) -> NDArray[np.intp]:
    """The rows by id and then time. Rows with equal times follow the table, if the table follows time."""
    times = [read_times(table.cells(name), request.date_order, request.decimal) for name in names]
    keys, *others = (_sort_keys(ids.values, each) for each in itertools.product(*(t.readings for t in times)))
    order, ordered = _sorted(ids.values, keys)
    if any((np.argsort(other, kind="stable") != order).any() for other in others):
        raise ValueError(next(each.ambiguity for each in times if each.ambiguity))
    tied = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not tied.size:
        return order
    logger.warning("Rows with the same id and time as another: %s. All of them count", f"{tied.size:,}")
    differ = np.any([_differ(column, order[tied], order[tied + 1]) for column in contents], axis=0)
    within = np.diff(ids.values[order]) == 0
    if not differ.any() or (np.diff(order)[within] > 0).all():
        return order
    newest_first = len(keys) - 1 - np.argsort(keys[::-1], kind="stable")
    if (np.diff(newest_first)[within] < 0).all():
        return newest_first
    first = tied[differ.argmax()]
    raise ValueError(
        f"{table.row_name(order[first])} and data row {order[first + 1] + 1:,} have the same id and time, "
        "and the table is not in time order, so their order is unknown. Sort the table, add a second time "
        "column that breaks ties, or give each episode its own id"
    )


def _sorted(ids: NDArray[np.int32], keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The stable order of `keys`, and the keys in it. Once grouped by id they are nearly sorted."""
    order = _grouped(ids)
    keys = keys[order]
    within = np.argsort(keys, kind="stable")
    order = order[within]
    return order, keys[within]


def _grouped(ids: NDArray[np.int32]) -> NDArray[np.int64]:
    """A stable argsort, several times quicker than NumPy's: each row's number rides in its key's low half."""
    keys = ids.astype(np.int64) << 32
    keys |= np.arange(len(ids), dtype=np.uint32)
    if (ids[1:] < ids[:-1]).any():
        keys.sort()
    keys &= 2**32 - 1
    return keys


def _sort_keys(ids: NDArray[np.int32], times: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    """One integer a row that sorts like (id, *times): one sort is far quicker than several."""
    keys = ids.astype(np.int64)
    for place, time in enumerate(times):
        keys = _ranks(keys) if place else keys
        if time.dtype.kind != "i" or (int(time.max()) - int(time.min()) + 1) * (int(keys.max()) + 1) >= 2**63:
            time = _ranks(time)
        elapsed = time.astype(np.int64) - time.min()
        keys *= elapsed.max() + 1
        keys += elapsed
    return keys


def _ranks(values: NDArray[Any]) -> NDArray[np.intp]:
    return np.unique(values, return_inverse=True)[1]


def _differ(column: Column, these: NDArray[np.intp], those: NDArray[np.intp]) -> NDArray[np.bool_]:
    return np.asarray(
        (column.values[these] != column.values[those]) & ~(column.blank[these] & column.blank[those])
    )
