"""The encoder for Box observations."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from scipy import sparse

from latent_agents.tabular.counts import END, SOURCE, TARGET, Ints
from latent_agents.tabular.encoders import UNSEEN, Encoder
from latent_agents.tabular.experience import Experience
from latent_agents.tabular.vector.codebook import Codebook
from latent_agents.tabular.vector.fitting import fit_codebook
from latent_agents.tabular.vector.sample import TransitionSample, stacked
from latent_gym.experiment.protocol import UnsupportedSpaceError

MAX_OBSERVATION_BYTES = 1 << 18
_LARGEST_VALUE = 1e15  # Squares of larger values would overflow float32 sums.
_FIT_ROWS, _FIT_ROWS_A_STATE = 4_000, 30
_CHUNK_BYTES = 1 << 20
_RECENT = 4_096
_MOSTLY_NEW = 0.8
_AGREEMENT = 0.95


class VectorEncoder(Encoder):
    """Learns a codebook from a bounded sample of transitions. A key is the observation's bytes.

    All observations share id 0 until the first refit. If most of them are exact repeats, there is no
    codebook, and each distinct one is its own id.
    """

    warm_up = 500

    def __init__(self, space: Box, n_actions: int) -> None:
        super().__init__()
        size = math.prod(space.shape) * space.dtype.itemsize
        if not 0 < size <= MAX_OBSERVATION_BYTES:
            raise UnsupportedSpaceError(
                f"a Box observation must take 1 to {MAX_OBSERVATION_BYTES:,} bytes, not {size:,}; "
                "gymnasium.wrappers.ResizeObservation shrinks images"
            )
        self._space, self._n_actions, self._steps_seen = space, n_actions, 0
        self._largest = np.float64(np.finfo(np.float16).max if space.dtype == np.float16 else _LARGEST_VALUE)
        self._sample = TransitionSample(size, n_actions)
        self._codebook: Codebook | None = None
        self._exact = False
        # If exact, all keys. Otherwise the recent ones, since a loop shows each three times.
        self._known: dict[bytes, tuple[int, bytes]] = {}

    def keys(self, obs: Any) -> tuple[list[Any], bool]:
        space = self._space
        if type(obs) is np.ndarray and obs.dtype == space.dtype and obs.shape == space.shape:
            key = obs.tobytes()
            if key in self._known or obs.dtype.kind != "f" or float(np.vdot(obs, obs)) < _LARGEST_VALUE**2:
                return [key], True
        rows, single = self._checked_rows(obs)
        return [row.tobytes() for row in rows], single

    def find_all(self, obs: Any) -> tuple[Ints, bool]:
        rows, single = self._checked_rows(obs)
        if self._codebook is None:
            return np.array([self.find(row.tobytes()) for row in rows], np.int64), single
        return self._codebook.codes(rows), single

    def find(self, key: bytes) -> int:
        if self._exact:
            return self._known[key][0] if key in self._known else UNSEEN
        return self._codebook.code(np.frombuffer(key, self._space.dtype)) if self._codebook else 0

    def admit(self, key: bytes) -> int:
        return (self._known.get(key) or self._meet(key))[0]

    def remember(self, key: bytes, action: int, reward: float, next_key: bytes, terminated: bool) -> None:
        source, key = self._known.get(key) or self._meet(key)
        target, next_key = (END, key) if terminated else self._known.get(next_key) or self._meet(next_key)
        self._sample.add(key, next_key, (source, action, target, reward))
        self._steps_seen += 1

    def refit(
        self, experience: Experience, states: Ints, rng: np.random.Generator
    ) -> tuple[Experience, Ints]:
        sample = self._sample
        repeating = min(_MOSTLY_NEW * self._steps_seen, sample.capacity)
        if self._exact and len(self._known) < repeating:
            return experience, states
        keys = list(dict.fromkeys(sample.before + sample.after))
        if self._codebook is None and not self._exact and len(keys) < repeating:
            self._exact, self._known = True, {key: (code, key) for code, key in enumerate(keys)}
            return self._recounted(
                dict(zip(keys, range(len(keys)), strict=True)), len(keys), experience, states
            )
        self._codebook = codebook = self._fitted(states, rng)
        self._exact, self._known = False, {}
        return self._recounted(self._codes(codebook, keys), len(codebook), experience, states)

    def _checked_rows(self, obs: Any) -> tuple[NDArray[Any], bool]:
        """[n, D] in the space's dtype, and whether `obs` was one observation."""
        space = self._space
        values = np.asarray(obs)
        if values.dtype.kind not in "biuf" or space.shape not in (values.shape, values.shape[1:]):
            raise ValueError(
                f"an observation must be numbers of shape {space.shape}, or a batch of those; "
                f"got {values.dtype} of shape {values.shape}"
            )
        if (
            values.dtype.kind == "f"
            and not max(values.max(initial=0), -values.min(initial=0)) <= self._largest
        ):
            raise ValueError(
                f"an observation holds {values[~(np.abs(values) <= self._largest)][0]}; "
                f"values must be finite, and within {self._largest:g} of 0"
            )
        with np.errstate(invalid="ignore"):  # A value that does not fit is refused below.
            rows = values.astype(space.dtype, copy=False)
        if rows is not values and rows.dtype.kind != "f" and not np.array_equal(rows, values):
            raise ValueError(f"an observation holds {values[rows != values][0]}, which is no {space.dtype}")
        return rows.reshape(-1, math.prod(space.shape)), values.shape == space.shape

    def _meet(self, key: bytes) -> tuple[int, bytes]:
        """The key's id, and the one copy of its bytes that the sample will hold."""
        if self._exact:
            code = len(self._known)
            if code == self._sample.capacity:  # Full: the rest share one id until the next refit.
                return code, key
        else:
            if len(self._known) >= min(_RECENT, self._sample.capacity // 8):
                self._known.clear()
            code = self._codebook.code(np.frombuffer(key, self._space.dtype), True) if self._codebook else 0
        entry = self._known[key] = code, key
        return entry

    def _fitted(self, states: Ints, rng: np.random.Generator) -> Codebook:
        sample, n_states = self._sample, 1 if self._exact else int(states.max()) + 1
        rows = sample.balanced(max(_FIT_ROWS, _FIT_ROWS_A_STATE * n_states), rng.permutation(len(sample)))
        before, after = (
            stacked([keys[row] for row in rows], self._space.dtype) for keys in (sample.before, sample.after)
        )
        steps = sample.steps[rows]
        if self._exact:
            steps[:, SOURCE] = 0
        return fit_codebook(before, steps, after, self._steps_seen, n_states, rng)

    def _recounted(
        self, codes: Mapping[bytes, int], n_codes: int, experience: Experience, states: Ints
    ) -> tuple[Experience, Ints]:
        """Give the sample its new codes. Returns the experience in them, and a first state for each."""
        sample, steps = self._sample, self._sample.steps
        going = steps[:, TARGET] != END
        old = np.concatenate([steps[:, SOURCE], steps[going, TARGET]]).astype(np.int64)
        steps[:, SOURCE] = [codes[key] for key in sample.before]
        steps[going, TARGET] = np.compress(going, [codes[key] for key in sample.after])
        new = np.concatenate([steps[:, SOURCE], steps[going, TARGET]]).astype(np.int64)
        overlap = sparse.csr_array((np.ones(len(old)), (old, new)), (len(states), n_codes))
        heirs, ancestors = overlap.argmax(axis=1), overlap.argmax(axis=0)
        inherits = heirs[ancestors] == np.arange(n_codes)
        starts = np.where(inherits, states[ancestors], len(states) + np.arange(n_codes))
        traceable = inherits.all() and overlap.sum(axis=1).all() and np.mean(heirs[old] == new) >= _AGREEMENT
        recounted = Experience(self._n_actions)
        if traceable and not sample.complete:  # The codes mean what they did, so dropped steps still count.
            recounted.set_state(_renamed(experience, heirs))
        else:
            recounted.add(steps, n_codes)
        return recounted, np.unique(starts, return_inverse=True)[1]

    def _codes(self, codebook: Codebook, keys: list[bytes]) -> dict[bytes, int]:
        size = _CHUNK_BYTES // len(keys[0])
        chunks = (
            stacked(keys[first : first + size], self._space.dtype) for first in range(0, len(keys), size)
        )
        return dict(zip(keys, np.concatenate(list(map(codebook.codes, chunks))).tolist(), strict=True))

    def get_state(self) -> dict[str, Any]:
        return {
            "steps_seen": self._steps_seen,
            "exact": self._exact,
            "sample": self._sample.get_state(),
            "codebook": self._codebook and self._codebook.get_state(),
            "known": stacked(list(self._known), np.uint8),
            "known_ids": np.array([code for code, _ in self._known.values()], np.int64),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._steps_seen, self._exact = state["steps_seen"], state["exact"]
        self._sample.set_state(state["sample"])
        self._codebook = state["codebook"] and Codebook.from_state(state["codebook"])
        keys = (row.tobytes() for row in state["known"])
        self._known = {key: (code, key) for key, code in zip(keys, state["known_ids"].tolist(), strict=True)}


def _renamed(experience: Experience, names: Ints) -> dict[str, Any]:
    """The state of `experience` after each code y has become `names[y]`."""
    payouts = np.zeros_like(experience.payouts)
    np.add.at(payouts, names[: len(payouts)], experience.payouts[: len(names)])
    return experience.get_state() | experience.counts.renamed(names).get_state() | {"payouts": payouts}
