"""Trying actions at single ids, although their state's data speak against them.

Pooling can hide a state that differs only through an action that is no longer played.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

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
from latent_agents.tabular.pooling import Pooling

_RATE = 0.25
_PATIENCE = 4
_ALIKE = 0.7


@dataclass
class Audit:
    """When to audit, and what is on trial.

    Attributes:
        due: the step from which the next audit may take place.
        state: the state in which a due audit waits for an id that has been tried little.
        trials: by id, the action under audit and its summed lead over the plan.
    """

    due: int = 0
    state: int | None = None
    trials: dict[int, tuple[int, float]] = field(default_factory=dict)

    def schedule(self, steps: int, rng: np.random.Generator) -> None:
        """Step t is audited with probability 1 / (4 sqrt t)."""
        self.due, self.state = steps + int(rng.geometric(_RATE / math.sqrt(steps))), None

    def is_ripe(self, pooling: Pooling, identity: int, planned: int, steps: int) -> bool:
        """Whether to hold a due audit here. The longer it has waited, the more tried the id may be."""
        state, most = pooling.states[identity], math.log(steps)
        if self.state is None:
            self.state = state
        if state != self.state:
            return steps > self.due + 2 * _PATIENCE * most
        tries = pooling.experience.counts.visits[identity].tolist()
        fewest = min(tries[:planned] + tries[planned + 1 :], default=0)
        return bool(steps >= self.due + _PATIENCE * min(fewest, most))

    def open_trial(
        self, pooling: Pooling, identity: int, values: Floats, policy: Ints, steps: int, mask: Bools | None
    ) -> int | None:
        """The doubtful action tried least at this id, if that is fewer than ln t times."""
        enough, tries = math.log(steps), pooling.experience.counts.visits[identity]
        doubtful = _doubtful_actions(pooling.counts, values, policy, pooling.states[identity], enough)
        actions = (doubtful & (tries < enough) & (True if mask is None else mask)).nonzero()[0]
        if not len(actions):
            return None
        self.trials[identity] = int(actions[tries[actions].argmin()]), 0.0
        return self.trials[identity][0]

    def judge(self, identity: int, action: int, planned: int, advantage: float) -> None:
        """An audited action stays on while it leads, so a bad one loses about one step's worth in all."""
        on_trial, lead = self.trials[identity]
        if action == on_trial == planned:  # The whole state may follow for a while, and turn back.
            return
        if action == on_trial and lead + advantage > 0:
            self.trials[identity] = action, lead + advantage
        else:
            del self.trials[identity]

    def close_trials(self, is_over: Callable[[int, int], bool]) -> None:
        """End the trials for which `is_over(id, action)`."""
        for identity, (action, _) in list(self.trials.items()):
            if is_over(identity, action):
                del self.trials[identity]


def _doubtful_actions(pooled: Counts, values: Floats, policy: Ints, state: int, enough: float) -> Bools:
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
