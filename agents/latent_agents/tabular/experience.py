"""All that an agent has seen, kept for each id so that every pooling can be undone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import (
    ACTION,
    COUNT,
    END,
    REWARD_SQUARES,
    REWARD_SUM,
    REWARD_TOP,
    SOURCE,
    TARGET,
    Counts,
    Floats,
    Ints,
    grown,
)

REWARD = 3
"""Steps come as the rows of a float array, with columns `SOURCE`, `ACTION`, `TARGET`, `REWARD`."""

_EXACT_LEVELS = 8
_MOST_LEVELS = 24


class Experience:
    """Transition counts between ids, and what each id's actions paid.

    Rewards are sorted into levels: the first 8 distinct values, and later values far from all of them. A
    reward counts for its nearest level. Levels never move, so early and late counts can be compared.

    Attributes:
        counts: the transitions.
        payouts: counts of shape (ids, actions, reward levels, terminated or not), with spare rows.
        reward_range: the least and the greatest reward.
    """

    def __init__(self, n_actions: int) -> None:
        self.counts = Counts(n_actions)
        self.payouts: Ints = np.zeros((1, n_actions, 0, 2), np.int64)
        self.reward_range: Floats = np.array([np.inf, -np.inf])
        self._levels: Floats = np.empty(0)
        self._own_names: Ints = np.arange(0)

    def make_room(self, n_ids: int) -> None:
        """Allow for ids below `n_ids`."""
        if n_ids > len(self._own_names):
            self.payouts = grown(self.payouts, n_ids)
            self._own_names = np.arange(len(self.payouts))
            self.counts.make_room(len(self.payouts))

    def add(self, steps: Floats, n_ids: int) -> tuple[Ints, Floats]:
        """Count steps among ids below `n_ids`. Returns them in the form that `Counts.add` takes."""
        self.make_room(n_ids)
        edges, statistics = np.empty((len(steps), 3), np.int64), np.empty((len(steps), 4))
        done = 0
        while (
            done := _sort_steps(steps, done, self._levels, self.payouts, self.reward_range, edges, statistics)
        ) < len(steps):
            self._levels = np.append(self._levels, steps[done, REWARD])
            self.payouts = np.insert(self.payouts, self.payouts.shape[2], 0, axis=2)
        self.counts.add(edges, statistics, self._own_names)
        return edges, statistics

    def get_state(self) -> dict[str, Any]:
        """All that `set_state` needs."""
        return self.counts.get_state() | {
            "payouts": self.payouts,
            "reward_levels": self._levels,
            "reward_range": self.reward_range,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Fill an empty experience from what `get_state` returned."""
        self.counts.set_state(state)
        self.payouts, self._levels = state["payouts"], state["reward_levels"]
        self.reward_range = state["reward_range"]


@lean_kernel
def _sort_steps(
    steps: Floats,
    first: int,
    levels: Floats,
    payouts: Ints,
    reward_range: Floats,
    edges: Ints,
    statistics: Floats,
) -> int:
    """Fill the last four arrays from step `first` on, up to a step that needs a new level. Returns that."""
    for step in range(first, len(steps)):
        reward = steps[step, REWARD]
        nearest, distance = 0, np.inf
        for level in range(len(levels)):
            if abs(reward - levels[level]) < distance:
                nearest, distance = level, abs(reward - levels[level])
        close = 0.0 if len(levels) < _EXACT_LEVELS else (reward_range[1] - reward_range[0]) / 8
        if distance > close and len(levels) < _MOST_LEVELS:
            return step
        reward_range[0], reward_range[1] = min(reward_range[0], reward), max(reward_range[1], reward)
        for column in range(3):
            edges[step, column] = int(steps[step, column])
        payouts[edges[step, SOURCE], edges[step, ACTION], nearest, int(edges[step, TARGET] == END)] += 1
        statistics[step, COUNT], statistics[step, REWARD_SQUARES] = 1.0, reward * reward
        statistics[step, REWARD_SUM] = statistics[step, REWARD_TOP] = reward
    return len(steps)
