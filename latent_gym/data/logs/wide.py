"""Wide tables: a row a trajectory, with its states in many columns or in one cell."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.logs.columns import USUAL_NAMES, Request, use_columns
from latent_gym.data.logs.steps import Column, assemble, read_ids
from latent_gym.data.sequences import offsets_of, ranges
from latent_gym.data.tables import Table
from latent_gym.data.tables.layout import plain
from latent_gym.data.tables.numbers import MISSING
from latent_gym.data.tables.table import UNNAMED, literal
from latent_gym.data.trajectories import Trajectories

_ROLES = ("state", "action", "reward")
_NUMBERED = re.compile(r"([^\d-]*?)[ _.]?([0-9]+)")
Rows = tuple[Column, NDArray[np.int64]]  # The cells of all rows, and how many each row has.

logger = logging.getLogger("latent_gym")


def is_wide(table: Table, request: Request) -> bool:
    """Whether the states are in lists or, for want of a state column, in numbered columns."""
    if request.split is not None or request.padding:
        return True
    name = request.names["state"]
    column = request.column(table, "state") if name is None else table.match(str(name))
    time = table.match(*USUAL_NAMES["time"])
    if request.times or (column and time and not table.holds_lists(time)):
        return False
    return table.holds_lists(column) if column else "state" in _step_columns(table, request)


def read_wide(table: Table, request: Request) -> Trajectories:
    if any(request.times or ()) or request.names["next_state"] or request.names["terminated"]:
        raise ValueError("time, next_state and terminated are columns of a long table, not of a wide one")
    if request.split == "":
        raise ValueError("split must hold at least one character")
    id_column, roles = request.column(table, "id"), _step_columns(table, request)
    is_unnamed = "state" not in roles or not request.header
    if "state" not in roles:
        taken = {id_column, *(column for columns in roles.values() for column in columns)}
        roles["state"] = [column for column in table.columns if column not in taken]
    if request.names["id"] is None and id_column is None:
        id_column = _likely_id(table, roles, is_unnamed)
    roles = {role: [column for column in columns if column != id_column] for role, columns in roles.items()}
    if not roles["state"]:
        raise ValueError(f"{table.name} has no columns of states; {table.listing()}")
    use_columns(table, ({"id": [id_column]} if id_column else {}) | roles)
    rows = {role: _read_rows(table, columns, role, request) for role, columns in roles.items()}
    if request.header:
        _check_header(table, roles["state"], rows["state"][0].labels)
    if request.padding is None and len(roles["state"]) > 1:
        _check_padding(table, rows["state"][0], len(roles["state"]))
    ids, order = _ids(table, id_column)
    starts, sizes = _filled_span(table, *rows["state"])
    columns = {role: _aligned(table, role, *each, starts, sizes, order) for role, each in rows.items()}
    return assemble(ids, sizes[order], columns)


def _step_columns(table: Table, request: Request) -> dict[str, list[str]]:
    """By role, the one column of sequences or the numbered columns in order, where their names tell."""
    groups = _numbered_groups(table, request.header)
    roles = {}
    for role in _ROLES:
        name = request.names[role]
        stems = [*map(plain, USUAL_NAMES[role]), role[0]] if name is None else [plain(str(name))]
        if name != "" and (stem := next(filter(groups.__contains__, stems), None)) is not None:
            roles[role] = groups.pop(stem)
        elif ".." in str(name) and not table.match(str(name)):
            first, last = (table.columns.index(table.find(end)) for end in str(name).split("..", 1))
            roles[role] = table.columns[first : last + 1]
        elif (column := request.column(table, role)) is not None and (
            name is not None or table.holds_lists(column) or request.split
        ):
            roles[role] = [column]
    if "state" not in roles:
        others = len(table.columns) - sum(map(len, roles.values())) - 1
        lists = [
            [column]
            for column in table.columns
            if table.holds_lists(column) and [column] not in roles.values()
        ]
        candidates = lists or [columns for columns in groups.values() if len(columns) > others / 2]
        if len(candidates) == 1:
            roles["state"] = candidates[0]
    return roles


def _numbered_groups(table: Table, header: bool) -> dict[str, list[str]]:
    numbered = defaultdict(list)
    for column in table.columns:
        if match := _NUMBERED.fullmatch(column):
            numbered[plain(match[1])].append((int(match[2]), column))
    if header and len(numbered) > 1:
        numbered.pop(UNNAMED, None)
    return {
        stem: [column for _, column in sorted(found)] for stem, found in numbered.items() if len(found) > 1
    }


def _check_header(table: Table, columns: list[str], states: Sequence[Hashable]) -> None:
    """A first row of data, taken for the header, would be lost. Steps counted from 0 or 1 are a header."""
    named = set(columns)
    numbers = [
        int(match[2]) for name in table.columns if name in named and (match := _NUMBERED.fullmatch(name))
    ]
    if any(numbers == list(range(first, first + len(columns))) for first in (0, 1)):
        return
    if both := named.intersection(states):
        raise ValueError(
            f"{min(both)!r} is both a column name and a state in {table.name}; "
            "if the first row is data, give header=False (--no-header)"
        )
    if len(numbers) == len(columns) and len(set(np.diff(sorted(numbers)))) > 1:
        logger.warning("The columns of states are numbered unevenly; each counts as one step")


def _likely_id(table: Table, roles: dict[str, list[str]], is_unnamed: bool) -> str | None:
    """The first column, if its values are all different and none of them is a state."""
    first, *rest = table.columns
    has_role = any(first in columns for columns in roles.values())
    if not rest or table.holds_lists(first) or (has_role and not is_unnamed):
        return None
    labels = table.cells(first).categories()[1]
    if len(labels) < len(table):
        return None
    if has_role and (shared := set(map(str, labels)) & set(map(str, table.cells(*rest).categories()[1]))):
        raise ValueError(
            f"column {first!r} of {table.name} could hold ids or first states, such as {min(shared)!r}; "
            f"give id= (--id) as {first!r} or as ''"
        )
    return first


def _read_rows(table: Table, columns: list[str], role: str, request: Request) -> Rows:
    if len(columns) > 1:
        cells, counts = table.cells(*columns), np.full(len(table), len(columns))
    elif request.split or table.holds_lists(columns[0]):
        cells, counts = table.list_cells(columns[0], request.split)
    else:
        raise ValueError(
            f"column {columns[0]!r} of {table.name} holds one {role} a row; if each cell is a whole "
            "trajectory, give split= (--split), the text between its items"
        )
    if request.padding and role != "reward":
        padding = literal(request.padding)
        cells = cells.mapped(f"CASE WHEN cell::VARCHAR NOT IN ({padding}, {padding} || '.0') THEN cell END")
    return Column.read(cells, role, request.decimal, len(columns)), counts


def _check_padding(table: Table, states: Column, width: int) -> None:
    """R fills short rows with NA. Where NA does nothing but run to the ends of rows, it could be either."""
    for code, label in enumerate(states.labels):
        if str(label).lower() in MISSING and not states.blank.any():
            found = (states.values == code).reshape(-1, width)
            if found[:, -2].any() and (found[:, 1:] >= found[:, :-1]).all():
                raise ValueError(
                    f"{label!r} only fills the ends of rows in {table.name}; give padding= (--padding) as "
                    f"{label!r} if it pads them, or as '' if it is a state"
                )


def _ids(table: Table, column: str | None) -> tuple[Sequence[Hashable], NDArray[np.intp]]:
    """The sorted ids, and the row of each."""
    if column is None:
        return range(len(table)), np.arange(len(table))
    ids = read_ids(table.cells(column))
    order = np.argsort(ids.values, kind="stable")
    if len(ids.labels) < len(table):
        repeat = order[np.diff(ids.values[order]).argmin() + 1]
        raise ValueError(
            f"{table.row_name(repeat)} repeats an id, but a wide table has one row a trajectory; "
            "for a long table, give state= (--state)"
        )
    return ids.labels, order


def _filled_span(table: Table, states: Column, counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
    """Where each row's states start, and how far they reach. Blanks around them are padding."""
    offsets, filled = offsets_of(counts), np.flatnonzero(~states.blank)
    bounds = np.searchsorted(filled, offsets)
    if not (has_states := np.diff(bounds) > 0).all():
        raise ValueError(f"the states are missing in {table.row_name(int(has_states.argmin()))}")
    firsts, lasts = filled[bounds[:-1]], filled[bounds[1:] - 1]
    return firsts - offsets[:-1], lasts - firsts + 1


def _aligned(
    table: Table,
    role: str,
    column: Column,
    counts: NDArray[np.int64],
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    order: NDArray[np.intp],
) -> Column:
    """The column with one entry for each state of the rows in `order`. A row may be one cell short."""
    offsets = offsets_of(counts)
    given = np.clip(counts - starts, 0, sizes)
    spare = ~column.blank
    spare[ranges(offsets[:-1] + starts, given)] = False
    if spare.any():
        raise ValueError(f"{column.place(int(spare.argmax()))} has no state to go with it")
    if (short := given < sizes - 1).any():
        row = int(short.argmax())
        raise ValueError(f"{table.row_name(row)} has {sizes[row]} states but only {given[row]} {role}s")
    cells = ranges((offsets[:-1] + starts)[order], sizes[order])
    is_beyond = cells >= np.repeat(offsets[1:][order], sizes[order])
    return column.take(np.where(is_beyond, 0, cells)).blanked(is_beyond)
