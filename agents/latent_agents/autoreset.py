"""Telling the real steps in a vector env's batches from those that only reset a copy."""

import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

# So many signs for a mode with none against it happen by chance once in 4,000 runs at the worst.
_SIGNS_NEEDED = 12


class AutoresetFilter:
    """Follows episode ends across batches.

    `NextStep` spends the row after an episode's end on the reset. `SameStep` puts the next episode's first
    observation in the last row's `next_obs`. With `Disabled`, or when the caller puts the final observation
    back, every row is real. A filter that is not told the mode distrusts both kinds of row until the batches
    show which kind is sound.
    """

    def __init__(self, mode: AutoresetMode | str | None = None) -> None:
        self._told = None if mode is None else AutoresetMode(mode)
        self._copies = 0
        self._starts: frozenset[int] = frozenset()
        self._last_obs: dict[int, int] = {}  # By copy, for the copies whose episode has just ended.
        self._first_reward: float | None = None
        self._signs: Counter[str] = Counter()

    def sound_rows(
        self, obs: Any, reward: NDArray[Any], next_obs: Any, terminated: NDArray[Any], truncated: NDArray[Any]
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Two masks: the rows that are real steps, and those of them whose `next_obs` is the real outcome.

        Call it once for each batch, after validating the batch.
        """
        if len(reward) != self._copies:
            self._copies, self._last_obs = len(reward), {}
            self._starts = frozenset(_fingerprint(obs, copy) for copy in range(len(reward)))
        real = np.ones(len(reward), np.bool_)
        ended = np.logical_or(terminated, truncated)
        maybe_resets = []
        for copy, last_obs in self._last_obs.items():
            if _fingerprint(obs, copy) != last_obs:
                self._signs["reset by the caller"] += 1
                continue
            if self._first_reward is None:
                self._first_reward = float(reward[copy])
            self._signs["carried on"] += 1
            self._signs["acted after the end"] += bool(ended[copy] or reward[copy] != self._first_reward)
            self._signs["start at the end"] += last_obs in self._starts
            self._signs["start after the end"] += _fingerprint(next_obs, copy) in self._starts
            if not ended[copy]:
                maybe_resets.append(copy)
        self._last_obs = {copy: _fingerprint(next_obs, copy) for copy in np.flatnonzero(ended).tolist()}
        mode = self._told or self._shown_mode()
        if mode in (None, AutoresetMode.NEXT_STEP):
            real[maybe_resets] = False
        return real, real & ~ended if mode in (None, AutoresetMode.SAME_STEP) else real

    def _shown_mode(self) -> AutoresetMode | None:
        signs = self._signs
        if signs["reset by the caller"] >= _SIGNS_NEEDED + signs["carried on"]:
            return AutoresetMode.DISABLED
        at_end, after_end = signs["start at the end"], signs["start after the end"]
        if signs["acted after the end"] or (at_end >= _SIGNS_NEEDED and not after_end):
            return AutoresetMode.SAME_STEP
        if after_end >= _SIGNS_NEEDED and not at_end:
            return AutoresetMode.NEXT_STEP
        return None

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs to carry on."""
        return {
            "mode": self._told and self._told.value,
            "copies": self._copies,
            "starts": self._starts,
            "last_obs": self._last_obs,
            "first_reward": self._first_reward,
            "signs": self._signs,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "AutoresetFilter":
        """The filter that `get_state` described."""
        restored = cls(state["mode"])
        restored._copies, restored._starts = state["copies"], state["starts"]
        restored._last_obs, restored._first_reward = state["last_obs"], state["first_reward"]
        restored._signs = Counter(state["signs"])
        return restored


def _fingerprint(batch: Any, copy: int) -> int:
    if isinstance(batch, Mapping):
        batch = tuple(batch[key] for key in sorted(batch))
    if isinstance(batch, tuple):
        return zlib.crc32(np.array([_fingerprint(part, copy) for part in batch], np.int64).tobytes())
    return zlib.crc32(np.asarray(batch[copy], np.float64).tobytes())
