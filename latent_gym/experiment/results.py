"""A study's results as tidy tables and plots."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from latent_gym.data.files import StrPath
from latent_gym.experiment import plots
from latent_gym.experiment.cells import SCORES, Cell, cells_of
from latent_gym.experiment.intervals import mean_interval, median_interval
from latent_gym.experiment.loop import Measurement
from latent_gym.experiment.store import Manifest, Slot, load_manifest, load_runs, locate

_OWN_COLUMNS = {
    *SCORES,
    "agent",
    "seed",
    "step",
    "runs",
    "missing",
    "value",
    "low",
    "high",
    "metric",
    "error",
}


class Results:
    """What `compare` returns. Each table has a column `agent` and a column for each swept argument.

    Attributes:
        metric: what agents are judged by: "regret" if the env reports it, else "return", or "reward" if some
            run finished no episode in the last tenth of its steps.
    """

    def __init__(self, manifest: Manifest, measurements: Mapping[str, Measurement]) -> None:
        self.manifest = manifest
        self.measurements = measurements
        self.cells = cells_of(manifest.slots, measurements)
        known = (name for name in SCORES if not any(np.isnan(cell.finals(name)).any() for cell in self.cells))
        self.metric = next(known)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a results folder's current study, or the earlier one that a file in its `history/` names."""
        folder, file = locate(Path(path))
        manifest = load_manifest(file)
        return cls(manifest, load_runs(folder, manifest.slots))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each agent and env setting: mean scores, and the metric's median and 95% intervals."""
        return pd.DataFrame([{**self._names(cell.slot), **self._summarise(cell)} for cell in self.cells])

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each finished run: its final scores and CPU time."""
        return self._table(
            ["seed", *SCORES, "cpu_seconds"],
            [(cell.slot, [cell.seeds, *map(cell.finals, SCORES), cell.cpu_seconds]) for cell in self.cells],
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each run and checkpoint: the scores so far."""
        parts = [
            (cell.slot, [*_grid(cell.seeds, cell.steps), *(cell.curves(name).ravel() for name in SCORES)])
            for cell in self.cells
        ]
        return self._table(["seed", "step", *SCORES], parts)

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """A row for each run, diagnostic and checkpoint, for the agents that the env can examine."""
        parts = [
            (cell.slot, [*_grid(cell.seeds, steps), [name] * values.size, values.ravel()])
            for cell in self.cells
            for name, (steps, values) in cell.diagnostics.items()
        ]
        return self._table(["seed", "step", "diagnostic", "value"], parts)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """A row for each pair of agents: `agent`'s metric less `baseline`'s, paired by seed."""
        parts = []
        for baseline, cell in self._pairs():
            _, ours, theirs = np.intersect1d(cell.seeds, baseline.seeds, return_indices=True)
            gaps = cell.finals(self.metric)[ours] - baseline.finals(self.metric)[theirs]
            if gaps.size:
                wins = (gaps < 0 if self.metric == "regret" else gaps > 0).sum()
                row = [baseline.slot.agent, self.metric, gaps.mean(), *mean_interval(gaps), wins, gaps.size]
                parts.append((cell.slot, [[value] for value in row]))
        return self._table(["baseline", "metric", "difference", "low", "high", "wins", "pairs"], parts)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """A row for each run that failed, with its traceback."""
        errors = self.manifest.failures
        failed = [slot for slot in self.manifest.slots if slot.key in errors]
        return self._table(["seed", "error"], [(slot, [[slot.seed], [errors[slot.key]]]) for slot in failed])

    def plot_curves(self) -> Figure:
        """The metric against steps, a panel for each env setting."""
        return plots.curves(self.cells, self.metric, self.manifest)

    def plot_sweep(self) -> Figure | None:
        """The final metric against each swept argument; None if nothing was swept."""
        return plots.sweep(self.cells, self.metric, self.manifest)

    def plot_diagnostics(self) -> Figure | None:
        """The env's diagnostics against steps; None if there are none."""
        return plots.diagnostics(self.cells, self.manifest)

    def _summarise(self, cell: Cell) -> dict[str, Any]:
        finals = cell.finals(self.metric)
        row: dict[str, Any] = {"runs": len(finals), "missing": cell.missing}
        row |= {name: pd.Series(cell.finals(name)).mean(skipna=False) for name in SCORES}
        row |= {"metric": self.metric, **dict(zip(("low", "high"), mean_interval(finals), strict=True))}
        row["median"] = pd.Series(finals).median()
        row["median_low"], row["median_high"] = median_interval(finals)
        row["cpu_seconds"] = pd.Series(cell.cpu_seconds).median()  # A first run may include compiling.
        return row | {name: values[:, -1].mean() for name, (_, values) in cell.diagnostics.items()}

    def _pairs(self) -> Iterator[tuple[Cell, Cell]]:
        for _, cells in itertools.groupby(self.cells, lambda cell: cell.slot.setting):
            yield from itertools.combinations(cells, 2)

    def _names(self, slot: Slot) -> dict[str, Any]:
        return {"agent": slot.agent, **dict.fromkeys(self._swept_columns, np.nan), **_swept(slot)}

    @cached_property
    def _swept_columns(self) -> list[str]:
        return list({name: None for cell in self.cells for name in _swept(cell.slot)})

    def _table(self, columns: list[str], parts: list[tuple[Slot, list[Any]]]) -> pd.DataFrame:
        """Each part is a slot, which gives the first columns, and equally long values for `columns`."""
        names = pd.DataFrame(
            [self._names(slot) for slot, _ in parts], columns=["agent", *self._swept_columns]
        )
        table = names.loc[names.index.repeat([len(values[0]) for _, values in parts])].reset_index(drop=True)
        for position, column in enumerate(columns):
            table[column] = np.concatenate([values[position] for _, values in parts]) if parts else []
        return table


def _swept(slot: Slot) -> dict[str, Any]:
    env = {f"env.{name}" if name in _OWN_COLUMNS else name: value for name, value in slot.env_values.items()}
    return env | {f"{slot.label}.{name}": value for name, value in slot.agent_values.items()}


def _grid(seeds: Any, steps: Any) -> tuple[Any, Any]:
    return np.repeat(seeds, len(steps)), np.tile(steps, len(seeds))
