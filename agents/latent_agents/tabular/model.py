"""The estimated MDP over the learned states."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import (
    ACTION,
    COUNT,
    END,
    REWARD_SQUARES,
    REWARD_SUM,
    SOURCE,
    TARGET,
    Counts,
    Floats,
    Ints,
)

Bools = NDArray[np.bool_]

# Even where every step has paid the same, an untried action may pay more: by this share of the range.
_HOPE = 0.25


class Model(NamedTuple):
    """A sparse MDP: one entry of the first four arrays for each outcome seen. Actions count from 0.

    Attributes:
        pairs: the outcome's state and action, as `state * n_actions + action`.
        targets: the next state, or `END`.
        probabilities: of the outcome, given the pair.
        rewards: the outcome's mean reward.
        visits: the samples behind each pair, shape (states, actions).
        noise: each pair's reward variance around its outcomes' means, shape (states, actions).
        offered: False for an action that masks have always ruled out, shape (states, actions).
        least_reward, best_reward: the least reward seen, and the most that a step may be hoped to pay.
        episodic: whether an episode has ever terminated.
    """

    pairs: Ints
    targets: Ints
    probabilities: Floats
    rewards: Floats
    visits: Ints
    noise: Floats
    offered: Bools
    least_reward: float
    best_reward: float
    episodic: bool

    @property
    def transitions(self) -> sparse.coo_array:
        """P(next | state, action), shape (states, actions, states + 1). The last column is termination."""
        n_states, n_actions = self.visits.shape
        places = (*np.divmod(self.pairs, n_actions), self.targets % (n_states + 1))
        return sparse.coo_array((self.probabilities, places), (n_states, n_actions, n_states + 1))

    @property
    def mean_rewards(self) -> Floats:
        """Shape (states, actions); 0 for a pair never tried."""
        sums = np.bincount(self.pairs, self.probabilities * self.rewards, self.visits.size)
        return sums.astype(np.float64).reshape(self.visits.shape)


def estimate_model(counts: Counts, offered: Bools, reward_range: Floats) -> Model:
    """The maximum-likelihood model of `counts`, over as many states as `offered` has rows."""
    edges, visits = counts.edges, counts.visits[: len(offered)]
    pairs, targets = np.empty(len(edges), np.int64), np.empty(len(edges), np.int64)
    probabilities, rewards, noise = np.empty(len(edges)), np.empty(len(edges)), np.zeros(visits.shape)
    mean, episodic = _estimate(
        edges, counts.statistics, visits, pairs, targets, probabilities, rewards, noise
    )
    least, greatest = reward_range.tolist() if len(edges) else (0.0, 0.0)
    best = max(greatest, mean + _HOPE * (greatest - least or abs(greatest) or 1.0))
    return Model(pairs, targets, probabilities, rewards, visits, noise, offered, least, best, episodic)


@lean_kernel
def _estimate(
    edges: Ints,
    statistics: Floats,
    visits: Ints,
    pairs: Ints,
    targets: Ints,
    probabilities: Floats,
    rewards: Floats,
    noise: Floats,
) -> tuple[float, bool]:
    """Fill the last five arrays. Returns the mean reward, and whether any step terminated."""
    total = steps = 0.0
    episodic = False
    for edge in range(len(edges)):
        state, action = edges[edge, SOURCE], edges[edge, ACTION]
        count, paid = statistics[edge, COUNT], statistics[edge, REWARD_SUM]
        pairs[edge], targets[edge] = state * visits.shape[1] + action, edges[edge, TARGET]
        probabilities[edge], rewards[edge] = count / visits[state, action], paid / count
        spread = max(0.0, statistics[edge, REWARD_SQUARES] - paid * paid / count)
        noise[state, action] += spread / visits[state, action]
        total, steps, episodic = total + paid, steps + count, episodic or targets[edge] == END
    return total / max(steps, 1.0), episodic
