"""Observations that are ids."""

from bisect import bisect
from collections.abc import Sequence
from random import Random

import numpy as np
from gymnasium.spaces import Discrete

from latent_gym.envs.emissions.base import Emission
from latent_gym.mdp.checks import Indices, whole_number, within_limit
from latent_gym.mdp.sampling import RowSampler

MAX_IDS = 10_000_000


class IdEmission(Emission):
    """Each state owns some ids from a random permutation, and shows them with weights drawn from U(0.2, 1).

    Attributes:
        owners: [Y], the state behind each id.
        probabilities: [Y], the chance of each id in its own state.
    """

    def __init__(
        self, n_states: int, rng: np.random.Generator, ids_per_state: int | Sequence[int] = 20
    ) -> None:
        listed = isinstance(ids_per_state, list | tuple | np.ndarray)
        counts = [whole_number("ids_per_state", n) for n in np.array(ids_per_state, object).ravel()]
        if listed and len(counts) != n_states:
            raise ValueError(f"ids_per_state must be one number or {n_states}, got {len(counts)} numbers")
        within_limit("ids", n_states * max(counts), MAX_IDS)
        used = np.broadcast_to(np.arange(max(counts)) < np.array(counts)[:, None], (n_states, max(counts)))
        self._ids = np.zeros(used.shape, np.intp)
        self._ids[used] = rng.permutation(used.sum())
        weights = rng.uniform(0.2, 1, used.shape) * used
        by_id = self._ids[used].argsort()
        self.owners = used.nonzero()[0][by_id]
        self.probabilities = (weights / weights.sum(1, keepdims=True))[used][by_id]
        self.space = Discrete(len(by_id))
        self._sampler = RowSampler(weights)
        self._rows: dict[int, tuple[list[int], list[float]]] = {}

    def seed(self, rng: np.random.Generator) -> None:
        super().seed(rng)
        self._random = Random(rng.bytes(16))

    def emit(self, state: int) -> int:
        try:
            ids, cumulative = self._rows[state]
        except KeyError:
            ids, cumulative = self._ids[state].tolist(), self._sampler.cumulative[state].tolist()
            self._rows[state] = ids, cumulative
        return ids[bisect(cumulative, self._random.random())]

    def emit_batch(self, states: Indices) -> Indices:
        return self._ids.take(self._sampler.draw(states, self._rng))

    def probe(self, states: Indices) -> tuple[Indices, Indices]:
        ids = np.flatnonzero(np.isin(self.owners, states))
        return ids, self.owners[ids]


class UnlabelledEmission(Emission):
    """Shows the state `s` of a mixture's joint state `k * n_states + s`, and hides the label."""

    def __init__(self, n_states: int) -> None:
        self.space = Discrete(n_states)
        self._n_states = n_states

    def emit(self, state: int) -> int:
        return state % self._n_states

    def emit_batch(self, states: Indices) -> Indices:
        return states % self._n_states
