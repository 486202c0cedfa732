"""Which actions deserve a try at one id, although its state's data speak against them.

Pooling can hide a state that differs only through an action that is no longer played.
"""

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import (
    ACTION,
    COUNT,
    REWARD_SUM,
    REWARD_TOP,
    SOURCE,
    TARGET,
    Counts,
    Floats,
    Ints,
)
from latent_agents.tabular.model import Bools

_ALIKE = 0.7


def doubtful_actions(pooled: Counts, values: Floats, policy: Ints, state: int, enough: float) -> Bools:
    """The actions other than the policy's that meet one of three tests.

    Their best outcome seen beats the mean of the policy's action; the state has tried them fewer than
    `enough` times; or they are played in a state that looks like this one under this one's action.
    """
    doubtful: Bools = pooled.visits[state] < enough
    best, law, overlap = np.full(len(doubtful), -np.inf), np.zeros(len(values)), np.zeros(len(policy))
    mean = _compare(
        pooled.edges, pooled.statistics, pooled.visits, values, state, policy[state], best, law, overlap
    )
    doubtful |= best > mean
    doubtful[policy[overlap > _ALIKE]] = True
    doubtful[policy[state]] = False
    return doubtful


@lean_kernel
def _compare(
    edges: Ints,
    statistics: Floats,
    visits: Ints,
    values: Floats,
    state: int,
    played: int,
    best: Floats,
    law: Floats,
    overlap: Floats,
) -> float:
    """Fill the last three arrays, and return the mean outcome of the action played."""
    mean = 0.0
    for edge in range(len(edges)):
        if edges[edge, SOURCE] == state:
            action, target = edges[edge, ACTION], edges[edge, TARGET]
            best[action] = max(best[action], statistics[edge, REWARD_TOP] + values[target])
            if action == played:
                law[target] = statistics[edge, COUNT] / visits[state, action]
                mean += statistics[edge, REWARD_SUM] / visits[state, action] + law[target] * values[target]
    for edge in range(len(edges)):
        if edges[edge, ACTION] == played:
            source = edges[edge, SOURCE]
            overlap[source] += min(law[edges[edge, TARGET]], statistics[edge, COUNT] / visits[source, played])
    return mean
