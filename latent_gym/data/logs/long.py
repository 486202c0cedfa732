"""Long tables: a row a visited state, in any order."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.logs.columns import Request, option, use_columns
from latent_gym.data.logs.steps import Column, assemble
from latent_gym.data.tables import Table, read_times
from latent_gym.data.trajectories import Trajectories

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
    columns = _read_columns(table, names, request.decimal)
    ids = columns.pop("id").require("id")
    if times:
        order = _time_order(table, times, request, ids, columns.values())
    else:
        order = _file_order(table, ids, is_doubtful=request.times is None and len(table.columns) > len(names))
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
        both = Column.read(table.cells(*(names[role] for role in pair)), "state")
        columns |= {role: both.take(np.arange(first, len(both.values), 2)) for first, role in enumerate(pair)}
    return columns


def _file_order(table: Table, ids: Column, is_doubtful: bool) -> NDArray[np.intp]:
    """Where ids interleave and a column is left over, that column is likely the time."""
    if is_doubtful and np.count_nonzero(np.diff(ids.values)) >= len(ids.labels):
        raise ValueError(
            f"{table.name} has no time column; {table.listing()}. Give {option('time')}, "
            "or give it as '' if the rows are in order"
        )
    logger.info("There is no time column, so rows count in the order of the table")
    return np.argsort(ids.values, kind="stable")


def _time_order(
    table: Table, names: Sequence[str], request: Request, ids: Column, contents: Iterable[Column]
) -> NDArray[np.intp]:
    """The rows by id and then time. Rows with equal times follow the table, if the table follows time."""
    times = [read_times(table.cells(name), request.date_order, request.decimal) for name in names]
    keys, *others = (_sort_keys(ids.values, each) for each in itertools.product(*(t.readings for t in times)))
    order = np.argsort(keys, kind="stable")
    if any((np.argsort(other, kind="stable") != order).any() for other in others):
        raise ValueError(next(each.ambiguity for each in times if each.ambiguity))
    tied = np.flatnonzero(np.diff(keys[order]) == 0)
    if not tied.size:
        return order
    logger.warning("%s rows have the same id and time as another; all of them count", f"{tied.size:,}")
    differ = np.any([_differ(column, order[tied], order[tied + 1]) for column in contents], axis=0)
    within = np.diff(ids.values[order]) == 0
    if not differ.any() or (np.diff(order)[within] > 0).all():
        return order
    newest_first = len(keys) - 1 - np.argsort(keys[::-1], kind="stable")
    if (np.diff(newest_first)[within] < 0).all():
        return newest_first
    first = tied[differ.argmax()]
    raise ValueError(
        f"{table.row_name(order[first])} and data row {order[first + 1] + 1:,} have the same id and time, and the "
        "table is not in time order, so their order is unknown. Sort the table, add a second time column that "
        "breaks ties, or give each episode its own id"
    )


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
