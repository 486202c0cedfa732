"""The encoder for Box observations."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from latent_agents.tabular.counts import ACTION, END, SOURCE, TARGET, Ints
from latent_agents.tabular.encoders import Encoder
from latent_agents.tabular.experience import Experience
from latent_agents.tabular.vector.clusters import find_clusters
from latent_agents.tabular.vector.codebook import Codebook
from latent_agents.tabular.vector.sample import TransitionSample
from latent_agents.tabular.vector.view import View, useful_directions, whitening
from latent_gym.experiment.protocol import UnsupportedSpaceError

MAX_DIMENSIONS = 250_000
_LARGEST_VALUE = 1e15  # Squares of larger values would overflow float32 sums.
_FIT_ROWS, _FIT_ROWS_A_CODE = 4_000, 30
_FRESH_START_ROWS = 5_000
_AGREEMENT = 0.95


class VectorEncoder(Encoder):
    """Learns a codebook from a bounded sample of transitions. A key is the observation's bytes."""

    warm_up = 500

    def __init__(self, space: Box, n_actions: int) -> None:
        super().__init__()
        dimensions = math.prod(space.shape)
        if not 0 < dimensions <= MAX_DIMENSIONS:
            raise UnsupportedSpaceError(
                f"a Box must hold 1 to {MAX_DIMENSIONS:,} numbers, not {dimensions:,}"
            )
        self._space, self._n_actions = space, n_actions
        self._sample = TransitionSample(dimensions, space.dtype, n_actions)
        self._codebook: Codebook | None = None
        # A loop shows each observation three times: as next_obs, to act on, and as obs.
        self._admitted: dict[bytes, int] = {}

    def keys(self, obs: Any) -> tuple[list[Any], bool]:
        space = self._space
        if type(obs) is np.ndarray and obs.dtype == space.dtype and obs.shape == space.shape:
            key = obs.tobytes()
            if key in self._admitted or obs.dtype.kind != "f" or np.vdot(obs, obs) < _LARGEST_VALUE**2:
                return [key], True
        values = np.asarray(obs)
        if values.dtype.kind not in "biuf" or space.shape not in (values.shape, values.shape[1:]):
            raise ValueError(
                f"an observation must be numbers of shape {space.shape}, or a batch of those; "
                f"got {values.dtype} of shape {values.shape}"
            )
        if values.dtype.kind == "f" and not (sound := np.abs(values) <= _LARGEST_VALUE).all():
            raise ValueError(
                f"an observation holds {values[~sound][0]}; values must be finite, and within {_LARGEST_VALUE:g} of 0"
            )
        rows = values.astype(space.dtype, copy=False)
        if rows.dtype.kind != "f" and not np.array_equal(rows, values):
            raise ValueError(f"an observation holds {values[rows != values][0]}, which is no {space.dtype}")
        single = values.shape == space.shape
        return [row.tobytes() for row in ([rows] if single else rows)], single

    def find(self, key: bytes) -> int:
        return self._codebook.code(self._array(key)) if self._codebook else 0

    def admit(self, key: bytes) -> int:
        code = self._admitted.get(key)
        if code is None:
            if len(self._admitted) >= 64:
                self._admitted.clear()
            code = self._admitted[key] = (
                self._codebook.code(self._array(key), may_open=True) if self._codebook else 0
            )
        return code

    def remember(self, key: bytes, action: int, reward: float, next_key: bytes, terminated: bool) -> None:
        step = self.admit(key), action, END if terminated else self.admit(next_key), reward
        self._sample.add(self._array(key), self._array(next_key), step)

    def refit(
        self, experience: Experience, states: Ints, rng: np.random.Generator
    ) -> tuple[Experience, Ints]:
        sample = self._sample
        self._codebook = codebook = self._fitted(len(states), rng)
        self._admitted.clear()
        steps = sample.steps
        going = steps[:, TARGET] != END
        old = np.concatenate([steps[:, SOURCE], steps[going, TARGET]]).astype(np.int64)
        steps[:, SOURCE] = codebook.codes(sample.observations[0])
        steps[going, TARGET] = codebook.codes(sample.observations[1])[going]
        new = np.concatenate([steps[:, SOURCE], steps[going, TARGET]]).astype(np.int64)
        overlap = np.bincount(old * len(codebook) + new, minlength=len(states) * len(codebook))
        overlap = overlap.reshape(len(states), -1)
        heirs, ancestors = overlap.argmax(1), overlap.argmax(0)
        inherits = heirs[ancestors] == np.arange(len(codebook))
        starts = np.where(inherits, states[ancestors], len(states) + np.arange(len(codebook)))
        recounted = Experience(self._n_actions)
        if (
            sample.complete
            or not inherits.all()
            or not overlap.any(1).all()
            or np.mean(heirs[old] == new) < _AGREEMENT
        ):
            recounted.add(steps, len(codebook))
        else:  # The codes mean what they did, so the counts of dropped transitions still hold.
            recounted.set_state(_renamed(experience, heirs))
        return recounted, np.unique(starts, return_inverse=True)[1]

    def _fitted(self, n_codes: int, rng: np.random.Generator) -> Codebook:
        sample = self._sample
        rows = sample.balanced(max(_FIT_ROWS, _FIT_ROWS_A_CODE * n_codes), rng.permutation(len(sample)))
        (before, after), steps = sample.observations[:, rows], sample.steps[rows]
        view = whitening(before, rng)
        points, going = view(before), steps[:, TARGET] != END
        useful = useful_directions(points[going], steps[going, ACTION], view(after[going])).astype(
            points.dtype
        )
        labels = steps[:, SOURCE].astype(np.int64)
        clusters = find_clusters(
            (points @ useful).astype(np.float32), labels, rng, len(sample) < _FRESH_START_ROWS
        )
        return Codebook.of(View(view.centre, view.axes @ useful), clusters)

    def _array(self, key: bytes) -> NDArray[Any]:
        return np.frombuffer(key, self._space.dtype)

    def get_state(self) -> dict[str, Any]:
        return {
            "sample": self._sample.get_state(),
            "codebook": self._codebook and self._codebook.get_state(),
            "admitted": self._admitted,
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._sample.set_state(state["sample"])
        self._codebook = state["codebook"] and Codebook.from_state(state["codebook"])
        self._admitted = state["admitted"]


def _renamed(experience: Experience, names: Ints) -> dict[str, Any]:
    """The state of `experience` after each code y has become `names[y]`."""
    payouts = np.zeros_like(experience.payouts)
    np.add.at(payouts, names[: len(payouts)], experience.payouts[: len(names)])
    return experience.get_state() | experience.counts.renamed(names).get_state() | {"payouts": payouts}
