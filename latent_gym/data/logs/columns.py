"""Which column plays which role."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from latent_gym.data.tables import Table

_UNITS = ("trajectory", "episode", "session", "sequence", "user")
USUAL_NAMES = {
    "id": ("id", *_UNITS, *(f"{unit} id" for unit in _UNITS)),
    "time": ("time", "t", "step", "timestep", "timestamp", "date", "datetime", "when", "ts", "event time"),
    "state": ("state", "states", "observation", "observations", "obs"),
    "action": ("action", "actions"),
    "reward": ("reward", "rewards"),
    "next_state": ("next state", "next observation", "next obs"),
    "terminated": ("terminated",),
}

logger = logging.getLogger("latent_gym")


@dataclass(frozen=True)
class Request:
    """The arguments of `read_trajectories`. Of `names`, None asks for a usual name and "" for none."""

    names: Mapping[str, str | None]
    times: Sequence[str] | None
    split: str | None
    padding: str | None
    header: bool
    date_order: str | None
    decimal: str | None

    def column(self, table: Table, role: str) -> str | None:
        """The column that plays `role`, if one does."""
        name = self.names.get(role)
        if name is not None:
            return None if name == "" else table.find(str(name))
        taken = {table.match(str(name)) for name in (*self.names.values(), *(self.times or ())) if name}
        found = [column for column in map(table.match, USUAL_NAMES[role]) if column and column not in taken]
        if len(found) > 1:
            raise ValueError(
                f"in {table.name}, {' or '.join(map(repr, found))} could be the {role}; "
                f"choose with {option(role)}"
            )
        return found[0] if found else None

    def required(self, table: Table, role: str) -> str:
        if (column := self.column(table, role)) is None:
            raise ValueError(
                f"{table.name} has no {role} column; {table.listing()}. Give {option(role)}, "
                "or wide=True (--wide) if each row is a whole trajectory"
            )
        return column


def option(role: str) -> str:
    return f"{role}= (--{role.replace('_', '-')})"


def use_columns(table: Table, roles: Mapping[str, Sequence[str]]) -> None:
    """Load only the columns that have a role, and say which those are."""
    used = [column for columns in roles.values() for column in columns]
    if len(set(used)) < len(used):
        raise ValueError(f"column {max(used, key=used.count)!r} of {table.name} is given two roles")
    table.keep(used)
    parts = [f"{role} from {_span(columns)}" for role, columns in roles.items()]
    if unused := sorted(set(table.columns) - set(used)):
        parts.append(f"not using {_span(unused)}")
    logger.info("Reading %s: %s", table.name, "; ".join(parts))


def _span(columns: Collection[str]) -> str:
    names = list(map(repr, columns))
    return ", ".join(names) if len(names) < 6 else f"{names[0]} to {names[-1]} ({len(names):,} columns)"
