"""The agent's episodes, and the mixture that it fits to them."""

import logging
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from latent_agents.mixture.clustering import Clusterer
from latent_agents.mixture.events import Vocabulary, reward_cuts
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.model import Model
from latent_agents.mixture.online.tallies import BOUNDARY, STATE_SLOTS, Tallies, WeightedSteps, move_parts
from latent_agents.mixture.search import FIRST_SHRINKAGE
from latent_gym.data.trajectories import Trajectories

_EPISODES_A_COMPONENT = 4


@dataclass(slots=True)
class Episode:
    """Its first move is its start, with the reward NaN. `belief` is the (K,) posterior over components."""

    state: int
    belief: Floats
    moves: "array[int]"
    rewards: "array[float]"

    @classmethod
    def starting(cls, state: int, belief: Floats) -> Self:
        return cls(state, belief, array("q", [state]), array("d", [np.nan]))


@dataclass
class Log:
    """Episodes, end to end, and their beliefs."""

    moves: "array[int]" = field(default_factory=lambda: array("q"))
    rewards: "array[float]" = field(default_factory=lambda: array("d"))
    beliefs: "array[float]" = field(default_factory=lambda: array("d"))

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        log = cls()
        for episode in episodes:
            log.append(episode)
        return log

    @classmethod
    def from_arrays(cls, moves: Ints, rewards: Floats, beliefs: Floats) -> Self:
        return cls(array("q", moves.tobytes()), array("d", rewards.tobytes()), array("d", beliefs.tobytes()))

    def __add__(self, other: "Log") -> "Log":
        return Log(self.moves + other.moves, self.rewards + other.rewards, self.beliefs + other.beliefs)

    def append(self, episode: Episode) -> None:
        self.moves += episode.moves
        self.rewards += episode.rewards
        self.beliefs.frombytes(episode.belief.tobytes())

    def extend(self, other: "Log") -> None:
        self.moves += other.moves
        self.rewards += other.rewards
        self.beliefs += other.beliefs

    def arrays(self) -> tuple[Ints, Floats, Floats]:
        return np.array(self.moves, np.int64), np.array(self.rewards), np.array(self.beliefs)

    def steps(self, size: int) -> WeightedSteps:
        """Each step, weighted by its episode's belief over `size` components."""
        moves, rewards, beliefs = self.arrays()
        return WeightedSteps(moves, rewards, beliefs.reshape(-1, size)[(moves < STATE_SLOTS).cumsum() - 1])

    def trajectories(self) -> Trajectories:
        moves, rewards, _ = self.arrays()
        states, actions, next_states = move_parts(moves)
        inner = states != BOUNDARY
        return Trajectories(
            next_states.astype(np.int32),
            np.append(np.flatnonzero(~inner), len(moves)),
            range(next_states.max() + 1),
            actions[inner].astype(np.int32),
            range(actions.max() + 1),
            rewards[inner],
        )


class Memory:
    """Finished episodes, and the steps `inherited` from a mixture that was fitted elsewhere.

    Attributes:
        shrinkage: by family, the weight of the pooled law in each component's.
    """

    _tallies: Tallies

    def __init__(
        self, inherited: WeightedSteps | None = None, shrinkage: Mapping[str, float] | None = None
    ) -> None:
        self._inherited = inherited or _no_steps(1)
        self.shrinkage = {**FIRST_SHRINKAGE, **(shrinkage or {})}
        self._counted, self._uncounted = Log(), Log()
        self._recount(self._counted)

    @property
    def size(self) -> int:
        return int(self._inherited.weights.shape[1])

    def finish(self, episode: Episode) -> None:
        self._uncounted.append(episode)

    def tallies(self, running: Sequence[Episode]) -> Tallies:
        """The counts of all steps so far.

        Supposing that a running episode is from component k, all its steps are. So a lone one counts in full
        towards each component, and the agent does not repeat within an episode what has just failed.
        """
        self._count()
        steps = Log.of(running).steps(self.size)
        weights = steps.weights + (1 - steps.weights) / max(1, len(running))
        return self._tallies.plus(steps._replace(weights=weights))

    def refit(self, running: Sequence[Episode], most: int, rng: np.random.Generator) -> None:
        """Class the rewards anew and, if there are enough episodes, search for up to `most` components."""
        self._count()
        everything = self._counted + Log.of(running)
        before = np.array(everything.beliefs).reshape(-1, self.size)
        most = min(most, len(before) // _EPISODES_A_COMPONENT)
        outweighs_inherited = len(everything.moves) >= self._inherited.weights.sum()
        if most > 1 and outweighs_inherited and len(everything.moves) > len(before):
            shares = self._clustered(everything.trajectories(), before, max(most, self.size), rng)
            self._inherited = _carried_over(self._inherited, before.T @ shares)
            finished = len(shares) - len(running)
            self._counted.beliefs = array("d", shares[:finished].tobytes())
            for episode, belief in zip(running, shares[finished:], strict=True):
                episode.belief = belief.copy()
        self._recount(everything)

    def _clustered(self, data: Trajectories, guess: Floats, most: int, rng: np.random.Generator) -> Floats:
        vocabulary = replace(Vocabulary.of(data), reward_by_next_state=True)
        events = vocabulary.events(data)
        pooled = Model.pooled(vocabulary, events, data.rewards)
        # The agent's own actions say nothing about the label that the outcomes before them did not.
        clusterer = Clusterer(events, pooled, rng, use_policy=False, log_level=logging.DEBUG)
        result = clusterer.any_size(min(most, pooled.most_components), guess)
        self.shrinkage |= {family: law.shrinkage for family, law in result.model.laws.items()}
        return result.shares

    def _count(self) -> None:
        self._tallies = self._tallies.plus(self._uncounted.steps(self.size))
        self._counted.extend(self._uncounted)
        self._uncounted = Log()

    def _recount(self, everything: Log) -> None:
        rewards = np.concatenate([self._inherited.rewards, everything.rewards])
        inherited = Tallies.of(self._inherited, reward_cuts(rewards[~np.isnan(rewards)]))
        self._tallies = inherited.plus(self._counted.steps(self.size))

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs, in the types that `save_archive` takes."""
        return {
            "inherited": self._inherited,
            "shrinkage": self.shrinkage,
            "counted": self._counted.arrays(),
            "uncounted": self._uncounted.arrays(),
            "tallies": vars(self._tallies),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        memory = cls(WeightedSteps(*state["inherited"]), state["shrinkage"])
        memory._counted = Log.from_arrays(*state["counted"])
        memory._uncounted = Log.from_arrays(*state["uncounted"])
        memory._tallies = Tallies(**state["tallies"])
        return memory


def _no_steps(size: int) -> WeightedSteps:
    return WeightedSteps(np.empty(0, np.int64), np.empty(0), np.empty((0, size)))


def _carried_over(inherited: WeightedSteps, overlap: Floats) -> WeightedSteps:
    """The steps under the new components' numbers. A change in K shows that their weights were wrong."""
    old_size, size = overlap.shape
    if size != old_size:
        return _no_steps(size)
    return inherited._replace(weights=inherited.weights[:, linear_sum_assignment(-overlap.T)[1]])
