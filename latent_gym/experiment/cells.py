"""The runs of one agent in one env setting, as arrays with a row for each seed."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.experiment.intervals import Floats
from latent_gym.experiment.loop import Measurement
from latent_gym.experiment.store import Slot

SCORES = ("regret", "return", "reward")  # In order of preference for judging agents.


class Cell:
    """`slot` names the agent and setting; `missing` counts the runs that failed or are not done."""

    def __init__(self, slots: list[Slot], measurements: Mapping[str, Measurement]) -> None:
        done = [slot for slot in slots if slot.key in measurements]
        self._runs = [measurements[slot.key] for slot in done]
        self.slot = slots[0]
        self.missing = len(slots) - len(done)
        self.seeds = np.array([slot.seed for slot in done], np.int64)
        self.cpu_seconds = np.array([run.cpu_seconds for run in self._runs])
        self._steps = self._runs[0].steps if done else np.ones(1, np.int64)
        self.steps = self._per_unit(self._steps)

    def curves(self, score: str) -> Floats:
        """A score at each checkpoint, shape (seeds, checkpoints).

        Regret and reward are sums so far. Return is the mean over the episodes that ended within the last
        tenth of a run's length, and NaN if none did.
        """
        if score != "return":
            return self._per_unit(self._totals(score))
        earlier = np.searchsorted(self._steps, self._steps - self._steps[-1] / 10, side="right")
        episodes, rewards = (
            totals - np.pad(totals, ((0, 0), (1, 0)))[:, earlier]
            for totals in map(self._totals, ("episodes", "episode_reward"))
        )
        return np.asarray(rewards / np.where(episodes > 0, episodes, np.nan))

    def finals(self, score: str) -> Floats:
        """A score at the end of each run."""
        return self.curves(score)[:, -1]

    @cached_property
    def diagnostics(self) -> dict[str, tuple[NDArray[Any], Floats]]:
        """By name, the steps at which a diagnostic was taken and its values, shape (seeds, steps)."""
        taken = [run.diagnostics for run in self._runs]
        found = {}
        for name in dict.fromkeys(name for run in taken for values in run.values() for name in values):
            steps = [step for step in taken[0] if any(name in run[step] for run in taken)]
            values = [[run[step].get(name, np.nan) for step in steps] for run in taken]
            found[name] = self._per_unit(np.array(steps)), np.array(values)
        return found

    def _totals(self, name: str) -> Floats:
        return np.reshape([run.totals[name] for run in self._runs], (-1, len(self._steps)))

    def _per_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.slot.unit == 1 else values / self.slot.unit


def cells_of(slots: Iterable[Slot], measurements: Mapping[str, Measurement]) -> list[Cell]:
    """The study's cells, in its order of env settings and then agents."""
    groups: dict[tuple[str, str], list[Slot]] = {}
    for slot in slots:
        groups.setdefault((slot.setting, slot.agent), []).append(slot)
    return [Cell(group, measurements) for group in groups.values()]
