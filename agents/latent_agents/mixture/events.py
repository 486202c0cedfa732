"""Trajectories as draws from categorical laws, in five families.

| Family | Row | Outcome |
|---|---|---|
| start | there is one | first state |
| policy | state | action |
| transition | state, action | next state |
| reward | state, action, and the next state if that explains the rewards better | class of the reward |
| end | state, action, next state | whether the episode terminated |
"""

import zlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from latent_agents.mixture.laws import Floats, Ints, best_pseudo_count
from latent_gym.data.trajectories import Trajectories

_MOST_EXACT_REWARDS = 16
_REWARD_QUANTILES = np.linspace(0, 1, 9)[1:-1]
_STEPS_TO_JUDGE_REWARDS = 200_000
_EVIDENCE_FOR_FINER_ROWS = 5.0
_MOST_TRIPLES = 10**16  # Keys must fit 64 bits.


class Steps(NamedTuple):
    """One step or arrays of steps, as codes. Rewards and end flags are None where they are unknown."""

    states: Any
    actions: Any
    next_states: Any
    rewards: Any = None
    terminated: Any = None


class Events(NamedTuple):
    """One family's draws: the (F,) sorted keys of the cells seen, and (N, F) a 1 for each draw."""

    keys: Ints
    draws: csr_array

    def hashes(self, family: str) -> Ints:
        """(N,) sums of one hash a draw. Saved models hold these, so the formula must stay as it is."""
        codes = self.keys.astype(np.uint64) + np.uint64(zlib.crc32(family.encode()) << 32)
        for odd in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
            codes *= np.uint64(odd)
            codes ^= codes >> np.uint64(31)
        sums = np.zeros(self.draws.nnz + 1, np.int64)
        np.cumsum(codes.view(np.int64)[self.draws.indices], out=sums[1:])
        return np.diff(sums[self.draws.indptr])


@dataclass(frozen=True)
class Vocabulary:
    """The states, actions (none for chains) and classes of rewards that a model knows."""

    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    reward_cuts: Floats
    reward_by_next_state: bool

    def __post_init__(self) -> None:
        if (len(self.states) + 1) ** 2 * (len(self.actions) + 1) > _MOST_TRIPLES:
            raise ValueError(
                f"{len(self.states):,} states and {len(self.actions):,} actions are too many: "
                f"states x states x actions may be at most {_MOST_TRIPLES:.0e}"
            )

    @classmethod
    def of(cls, trajectories: Trajectories) -> "Vocabulary":
        rewards = trajectories.rewards
        cuts = np.empty(0) if rewards is None else reward_cuts(rewards)
        vocabulary = cls(list(trajectories.state_labels), list(trajectories.action_labels), cuts, True)
        if len(cuts) <= 2:
            return vocabulary
        sample = trajectories.take(slice(None, None, 1 + len(trajectories.states) // _STEPS_TO_JUDGE_REWARDS))
        steps = vocabulary.steps(sample)

        def evidence(candidate: Vocabulary) -> float:
            keys, counts = np.unique(candidate.keys("reward", steps), return_counts=True)
            return best_pseudo_count(keys, counts, candidate.widths["reward"])[1]

        coarser = replace(vocabulary, reward_by_next_state=False)
        return vocabulary if evidence(vocabulary) > evidence(coarser) + _EVIDENCE_FOR_FINER_ROWS else coarser

    @cached_property
    def widths(self) -> dict[str, int]:
        """The number of outcomes in each family."""
        states, actions, classes = len(self.states), max(1, len(self.actions)), len(self.reward_cuts) + 1
        return {"start": states, "policy": actions, "transition": states, "reward": classes, "end": 2}

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """For each family, the shape in which its keys are flat indices."""
        state, action, reward, end = (self.widths[name] + 1 for name in ("start", "policy", "reward", "end"))
        return {
            "start": (state,),
            "policy": (state, action),
            "transition": (state, action, state),
            "reward": (state, action, state, reward),
            "end": (state, action, state, end),
        }

    def keys(self, family: str, steps: Steps) -> Any:
        """The cell that each step draws in `family`, which is not "start"."""
        n_states, n_actions, _, n_classes = self.shapes["reward"]
        pairs = steps.states * n_actions + steps.actions
        if family == "policy":
            return pairs
        if family == "reward":
            rows = pairs * n_states + (steps.next_states if self.reward_by_next_state else 0)
            return rows * n_classes + self.reward_cuts.searchsorted(steps.rewards, "right")
        moves = pairs * n_states + steps.next_states
        return moves if family == "transition" else moves * self.shapes["end"][-1] + steps.terminated

    def steps(self, trajectories: Trajectories) -> Steps:
        """All steps, in this vocabulary's codes."""
        if self.actions and trajectories.actions is None:
            raise ValueError(
                "the model was fitted on states and actions, but these trajectories have no actions"
            )
        codes = codes_in(self.states, trajectories.state_labels).astype(np.int32)[trajectories.states]
        actions: Any = 0
        if self.actions:
            actions = codes_in(self.actions, trajectories.action_labels).astype(np.int32)[
                trajectories.actions
            ]
        terminated = None
        if trajectories.terminated is not None:
            lengths = trajectories.lengths
            terminated = np.zeros(lengths.sum(), np.bool_)
            terminated[lengths.cumsum()[trajectories.terminated & (lengths > 0)] - 1] = True
        states = np.delete(codes, trajectories.offsets[1:] - 1).astype(np.int64)
        return Steps(
            states, actions, np.delete(codes, trajectories.offsets[:-1]), trajectories.rewards, terminated
        )

    def events(self, trajectories: Trajectories) -> dict[str, Events]:
        """The draws of each family that the trajectories record."""
        steps = self.steps(trajectories)
        numbers = np.arange(len(trajectories) + 1)
        starts = codes_in(self.states, trajectories.state_labels)[
            trajectories.states[trajectories.offsets[:-1]]
        ]
        return {"start": tally(starts, numbers)} | {
            family: tally(self.keys(family, steps), trajectories.offsets - numbers)
            for family in self._step_families(steps)
        }

    def _step_families(self, steps: Steps) -> Iterator[str]:
        if self.actions:
            yield "policy"
        yield "transition"
        if steps.rewards is not None:
            yield "reward"
        if steps.terminated is not None:
            yield "end"


def tally(keys: Ints, offsets: Ints) -> Events:
    """Number the distinct `keys`; trajectory n drew `keys[offsets[n]:offsets[n + 1]]`."""
    cells: NDArray[Any]
    if len(keys) and keys.max() < 16 * len(keys):  # A table beats a sort.
        seen = np.zeros(keys.max() + 1, np.bool_)
        seen[keys] = True
        distinct, cells = seen.nonzero()[0], (seen.cumsum(dtype=np.int32) - 1)[keys]
    else:
        distinct, cells = np.unique(keys, return_inverse=True)
    matrix = np.ones(len(keys), np.float32), cells.astype(np.int32, copy=False), offsets.astype(np.int32)
    return Events(distinct, csr_array(matrix, (len(offsets) - 1, len(distinct))))


def codes_in(known: Sequence[Hashable], labels: Sequence[Hashable]) -> Ints:
    """Each label's place in `known`, or `len(known)`. Failing all else, 12 matches a file's "12"."""
    if known == labels:
        return np.arange(len(known))
    places = {label: place for place, label in enumerate(known)}
    as_text = {str(label): place for label, place in places.items()}
    return np.array([places.get(label, as_text.get(str(label), len(known))) for label in labels], np.int64)


def reward_cuts(rewards: Floats) -> Floats:
    """Cuts that give frequent values a class of their own, and each range between them another."""
    values, counts = np.unique(rewards, return_counts=True)
    if len(values) <= _MOST_EXACT_REWARDS:
        return np.union1d(values, np.nextafter(values, np.inf))
    frequent = values[counts > len(rewards) / _MOST_EXACT_REWARDS]
    # Quantiles of the distinct values resolve rare rewards when most steps pay the same.
    quantiles = np.quantile(np.setdiff1d(values, frequent), _REWARD_QUANTILES, method="lower")
    return np.unique(np.concatenate([quantiles, frequent, np.nextafter(frequent, np.inf)]))
