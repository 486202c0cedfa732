"""Steps as integer keys, and each component's soft counts of them.

A *move* is (state, action, next state). State 0 is the boundary: an episode's start is a move from it, and a
termination is a move to it. A *payoff* is a move and the class of its reward.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from latent_agents.mixture.laws import Floats, Ints, added

BOUNDARY = 0
STATE_SLOTS = 2**20
ACTION_SLOTS = 2**12
CLASS_SLOTS = 2**6


def move_key(state: Any, action: Any, next_state: Any) -> Any:
    return (state * ACTION_SLOTS + action) * STATE_SLOTS + next_state


def move_parts(moves: Ints) -> tuple[Ints, Ints, Ints]:
    """The states, actions and next states."""
    pairs, next_states = np.divmod(moves, STATE_SLOTS)
    return *np.divmod(pairs, ACTION_SLOTS), next_states


class WeightedSteps(NamedTuple):
    """(n,) moves, their rewards or NaN, and the (n, K) weights with which they count towards components."""

    moves: Ints
    rewards: Floats
    weights: Floats


@dataclass(frozen=True)
class Tallies:
    """Sorted keys with their sums.

    Attributes:
        reward_cuts: where the classes of rewards begin.
        move_counts: (M, K).
        payoff_sums: (F, K + 2) the counts, then the pooled sums of rewards and of their squares.
    """

    reward_cuts: Floats
    moves: Ints
    move_counts: Floats
    payoffs: Ints
    payoff_sums: Floats

    @classmethod
    def of(cls, steps: WeightedSteps, reward_cuts: Floats) -> Self:
        size, none = steps.weights.shape[1], np.empty(0, np.int64)
        return cls(reward_cuts, none, np.empty((0, size)), none, np.empty((0, size + 2))).plus(steps)

    def plus(self, steps: WeightedSteps) -> Self:
        if not len(steps.moves):
            return self
        paid = ~np.isnan(steps.rewards)
        rewards, weights = steps.rewards[paid], steps.weights[paid]
        payoffs = steps.moves[paid] * CLASS_SLOTS + self.reward_cuts.searchsorted(rewards, "right")
        weighted = rewards * weights.sum(axis=1)
        sums = np.column_stack([weights, weighted, weighted * rewards])
        return type(self)(
            self.reward_cuts,
            *added(self.moves, self.move_counts, steps.moves, steps.weights),
            *added(self.payoffs, self.payoff_sums, payoffs, sums),
        )
