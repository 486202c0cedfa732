"""From one entry a visited state to `Trajectories`, where the last state has no action or reward."""

import logging
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.sequences import offsets_of
from latent_gym.data.tables import Cells, read_numbers
from latent_gym.data.tables.numbers import MISSING
from latent_gym.data.trajectories import Trajectories

END = "(end)"
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0)?")

logger = logging.getLogger("latent_gym")


@dataclass(frozen=True)
class Column:
    """Codes into `labels` with -1 for a blank, or numbers with NaN. `place` names an entry in a message."""

    values: NDArray[Any]
    labels: Sequence[Hashable]
    place: Callable[[int], str]

    @classmethod
    def read(cls, cells: Cells, role: str, decimal: str | None = None, width: int = 1) -> "Column":
        """Read cells that come from `width` columns of a table."""
        if role == "reward":
            return cls(read_numbers(cells, decimal), (), cells.place)
        return cls(*_without_points(*cells.categories(), width), cells.place)

    @property
    def blank(self) -> NDArray[np.bool_]:
        return np.isnan(self.values) if self.values.dtype.kind == "f" else self.values < 0

    def take(self, indices: NDArray[np.intp]) -> "Column":
        return Column(self.values[indices], self.labels, lambda entry: self.place(int(indices[entry])))

    def blanked(self, mask: NDArray[np.bool_]) -> "Column":
        return replace(
            self, values=np.where(mask, np.nan if self.values.dtype.kind == "f" else -1, self.values)
        )

    def require(self, role: str, where: NDArray[np.bool_] | bool = True) -> "Column":
        if (blank := self.blank & where).any():
            others = f", and in {blank.sum() - 1:,} more" if blank.sum() > 1 else ""
            raise ValueError(f"the {role} is missing in {self.place(int(blank.argmax()))}{others}")
        return self


def read_ids(cells: Cells) -> Column:
    """Each row's id. A spreadsheet's last row of sums would pass for a trajectory, so it is refused."""
    ids = Column(*cells.categories(), cells.place).require("id")
    last = ids.values[-1]
    if _TOTAL.fullmatch(str(ids.labels[last])) and np.count_nonzero(ids.values == last) == 1:
        raise ValueError(f"{cells.describe(cells.size - 1)} looks like a row of totals; remove it")
    return ids


def assemble(
    ids: Sequence[Hashable], sizes: NDArray[np.int64], columns: Mapping[str, Column]
) -> Trajectories:
    """Build trajectories from columns, by role, that hold `sizes[n]` entries for trajectory n, in order.

    A last entry with an action or reward is a step too. It leads to its next state if there is a column of
    those, and otherwise to the extra state `END`.
    """
    offsets = offsets_of(sizes)
    firsts, lasts = offsets[:-1], offsets[1:] - 1
    states = columns["state"].require("state")
    outputs = {
        role: _on_departure(columns[role], firsts, lasts) for role in ("action", "reward") if role in columns
    }
    labels, finals = list(states.labels), np.full(len(ids), -1, np.int32)
    if "next_state" in columns:
        finals = _final_states(states, columns["next_state"], lasts)
    if (unfinished := (finals < 0) & _steps_on(outputs, lasts)).any():
        labels += [] if END in labels else [END]
        finals[unfinished] = labels.index(END)
        logger.info(
            "%s trajectories end on an action or reward, which leads to %r", f"{unfinished.sum():,}", END
        )
    is_step = np.ones(offsets[-1], bool)
    is_step[lasts] = goes_on = finals >= 0
    for role, column in outputs.items():
        column.require(role, where=is_step)
    actions, action_labels = _seen(outputs["action"], is_step) if "action" in outputs else (None, [])
    return Trajectories(
        np.insert(states.values, lasts[goes_on] + 1, finals[goes_on]),
        offsets_of(sizes + goes_on),
        labels,
        actions,
        action_labels,
        outputs["reward"].values[is_step] if "reward" in outputs else None,
        ids,
        _terminated(columns["terminated"], offsets, goes_on) if "terminated" in columns else None,
    )


def _without_points(
    codes: NDArray[np.int32], labels: list[Hashable], width: int
) -> tuple[NDArray[np.int32], list[Hashable]]:
    """pandas writes 3 as 3.0 in each column that has a gap. Where whole columns differ so, 3.0 is 3."""
    if width == 1 or not all(isinstance(label, str) and _WHOLE.fullmatch(label) for label in labels):
        return codes, labels
    forms = np.array([*(2 if "." in str(label) else 1 for label in labels), 0], np.int8)
    if (
        not {1, 2} <= set(by_column := np.bitwise_or.reduce(forms[codes].reshape(-1, width)))
        or 3 in by_column
    ):
        return codes, labels
    numbers, merged = np.unique([int(str(label).removesuffix(".0")) for label in labels], return_inverse=True)
    return np.append(merged, -1).astype(np.int32)[codes], list(map(str, numbers))


def _on_departure(column: Column, firsts: NDArray[np.int64], lasts: NDArray[np.int64]) -> Column:
    """The column with each step's value beside the state that the step leaves.

    Some logs put it beside the state that it reaches, and leave the first row blank instead of the last.
    """
    # R writes NA where others leave a blank. It is an action only if it also turns up within a trajectory.
    for code in (code for code, label in enumerate(column.labels) if str(label).lower() in MISSING):
        found = column.values == code
        if any(found[edge].all() and found.sum() == len(edge) for edge in (firsts, lasts)):
            column = column.blanked(found)
    blank = column.blank
    if blank[firsts].all() and not blank[lasts].all():
        return column.take(np.roll(np.arange(len(blank)), -1))
    return column


def _steps_on(outputs: Mapping[str, Column], lasts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each last entry is a step. A reward of 0 without an action only fills its cell."""
    is_step = np.zeros(len(lasts), bool)
    if "action" in outputs:
        is_step |= outputs["action"].values[lasts] >= 0
    if "reward" in outputs:
        rewards = outputs["reward"].values[lasts]
        is_step |= ~np.isnan(rewards) & ((rewards != 0) | ("action" not in outputs))
    return is_step


def _final_states(states: Column, following: Column, lasts: NDArray[np.int64]) -> NDArray[np.int32]:
    broken = following.values != np.roll(states.values, -1)
    broken[lasts] = False
    if broken.any():
        raise ValueError(
            f"{following.place(int(broken.argmax()))} is not the state of the trajectory's next row; "
            "a row is missing, or several episodes share an id"
        )
    return following.values[lasts]


def _seen(column: Column, mask: NDArray[np.bool_]) -> tuple[NDArray[np.int32], list[Hashable]]:
    """The masked codes, renumbered over the labels that they use."""
    codes = column.values[mask]
    is_used = np.bincount(codes, minlength=len(column.labels)) > 0
    labels = [label for label, used in zip(column.labels, is_used, strict=True) if used]
    return (np.cumsum(is_used, dtype=np.int32) - 1)[codes], labels


def _terminated(column: Column, offsets: NDArray[np.int64], goes_on: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The flag may stand beside the last state or beside the step that led there."""
    words = [str(label).lower() for label in column.labels] + ["false"]
    flags = np.array([word in ("true", "yes", "1", "1.0") for word in words])[column.values]
    is_known = (
        np.array([word in ("false", "no", "0", "0.0", *MISSING) for word in words])[column.values] | flags
    )
    if not is_known.all():
        raise ValueError(f"{column.place(int(is_known.argmin()))} is neither true nor false")
    earliest = np.minimum.reduceat(np.where(flags, np.arange(len(flags)), len(flags)), offsets[:-1])
    if (early := earliest < offsets[1:] - 2 + goes_on).any():
        raise ValueError(
            f"{column.place(int(earliest[early][0]))} ends an episode that goes on; "
            "give each episode its own id"
        )
    return np.asarray(earliest < len(flags))
