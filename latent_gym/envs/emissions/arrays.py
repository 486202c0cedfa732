"""Observations that are vectors or images: a pattern for each state, plus noise that ignores the state."""

from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.linalg import hadamard
from scipy.special import ndtri

from latent_gym.envs.drawing import Layout
from latent_gym.envs.emissions.base import Emission
from latent_gym.envs.problem import chosen
from latent_gym.mdp.checks import Indices, real_number, whole_number, within_limit

MAX_DIMENSIONS = 4_096
MAX_PATTERN_VALUES = 100_000_000
_BLOCK = 64  # A single env draws its noise this many steps ahead.
_NOISE_BOUND = 8  # In standard deviations. It makes the spaces finite, as Gymnasium's checker asks.

# By variant: the looks of each state, the default number of distractors, their autocorrelation, and how many
# of them form a slowly changing one-hot.
_VARIANTS = {
    "independent": (1, 39, 0.0, 0),
    "autoregressive": (1, 39, 0.9, 0),
    "slow": (1, 39, 0.0, 5),
    "two-looks": (2, 14, 0.0, 0),
}
_SLOW_REDRAW = 0.05


class _PatternEmission(Emission):
    """`patterns` [S, ...] plus noise. Noise with a memory runs on across resets that bring no seed."""

    patterns: NDArray[Any]

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._ahead: list[NDArray[Any]] = []

    def emit(self, state: int) -> NDArray[Any]:
        if not self._ahead:
            self._ahead = list(self._noise(_BLOCK, 1)[::-1, 0])
        return self._show(state, self._ahead.pop())

    def emit_batch(self, states: Indices) -> NDArray[Any]:
        return self._show(states, self._noise(1, len(states))[0])

    def _show(self, states: Any, noise: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.patterns[states] + noise)

    @abstractmethod
    def _noise(self, steps: int, copies: int) -> NDArray[Any]:
        """The next noise, of shape [steps, copies, ...]."""

    def _normal(self, *shape: int) -> NDArray[np.float32]:
        return self._rng.standard_normal(shape, np.float32).clip(-_NOISE_BOUND, _NOISE_BOUND)


class VectorEmission(_PatternEmission):
    """Q [one-hot + N(0, noise^2); distractors], with Q a random rotation and unit-variance distractors."""

    def __init__(
        self,
        layout: Layout,
        rng: Generator,
        variant: str = "independent",
        noise: float = 0.1,
        n_distractors: int | None = None,
    ) -> None:
        self._looks, default, self._memory, self._n_slow = chosen("variant", variant, _VARIANTS)
        signal = layout.n_states * self._looks
        extra = whole_number(
            "n_distractors", default if n_distractors is None else n_distractors, self._n_slow
        )
        within_limit("dimensions", signal + extra, MAX_DIMENSIONS)
        rotation, triangle = np.linalg.qr(rng.standard_normal((signal + extra, signal + extra)))
        rotation = (rotation * np.sign(triangle.diagonal())).astype(np.float32)
        scales = np.ones((len(rotation), 1), np.float32)
        scales[: signal + self._n_slow] = real_number("noise", noise, high=100)
        self.patterns, self._slow_patterns = rotation[:signal], rotation[signal : signal + self._n_slow]
        self._mixing, self._first_distractor = scales * rotation, signal
        bound = float(3 + _NOISE_BOUND * np.abs(self._mixing).sum(0).max())
        self.space = Box(-np.ceil(bound), np.ceil(bound), (len(rotation),), np.float32)

    def seed(self, rng: Generator) -> None:
        super().seed(rng)
        self._carried: NDArray[Any] | None = None  # Each copy's last distractors, or its slow value.

    def _show(self, states: Any, noise: NDArray[Any]) -> NDArray[Any]:
        if self._looks > 1:
            states = states * 2 + (self._rng.random(noise.shape[:-1] or None) < 0.5)
        return super()._show(states, noise)

    def _noise(self, steps: int, copies: int) -> NDArray[Any]:
        sources = self._normal(steps, copies, len(self._mixing))
        if self._memory:
            for fresh in sources[..., self._first_distractor :]:
                if self._carried is not None:
                    fresh[:] = self._memory * self._carried + (1 - self._memory**2) ** 0.5 * fresh
                self._carried = fresh
        noise = (sources.reshape(steps * copies, -1) @ self._mixing).reshape(sources.shape)
        if self._n_slow:
            noise += self._slow_patterns[self._slow_values(steps, copies)]
        return np.asarray(noise)

    def _slow_values(self, steps: int, copies: int) -> NDArray[Any]:
        values = self._rng.integers(self._n_slow, size=(steps, copies))
        for fresh, stays in zip(values, self._rng.random(values.shape) >= _SLOW_REDRAW, strict=True):
            if self._carried is not None:
                np.copyto(fresh, self._carried, where=stays)
            self._carried = fresh
        return values


class HadamardEmission(_PatternEmission):
    """One-hot row and column of the state's cell, plus N(0, noise^2), padded and times a Hadamard matrix."""

    def __init__(self, layout: Layout, rng: Generator, noise: float = 0.1) -> None:
        rows, columns = layout.cells.shape
        mixing = hadamard(1 << (rows + columns - 1).bit_length())[: rows + columns].astype(np.float32)
        row, column = np.divmod(layout.places, columns)
        self.patterns = mixing[row] + mixing[rows + column]
        self._mixing = real_number("noise", noise, high=100) * mixing
        bound = np.ceil(3 + _NOISE_BOUND * noise * len(mixing))
        self.space = Box(-bound, bound, mixing.shape[1:], np.float32)

    def _noise(self, steps: int, copies: int) -> NDArray[Any]:
        return (self._normal(steps * copies, len(self._mixing)) @ self._mixing).reshape(steps, copies, -1)


class ImageEmission(_PatternEmission):
    """A grey image, 170 on the state's cell and 85 elsewhere, with pixel noise of sd 85 x `noise`.

    Each side has at least the 36 pixels that Stable-Baselines3's `CnnPolicy` needs.
    """

    def __init__(self, layout: Layout, rng: Generator, noise: float = 0.3) -> None:
        height, width = (max(3, -(-36 // cells)) for cells in layout.cells.shape)
        pixels = layout.cells.repeat(height, 0).repeat(width, 1)[..., None]
        within_limit("pixels times states", pixels.size * layout.n_states, MAX_PATTERN_VALUES)
        self.patterns = np.equal.outer(np.arange(layout.n_states), pixels).astype(np.uint16) << 8
        self.space = Box(0, 255, pixels.shape, np.uint8)
        # A random byte picks one of 256 normal quantiles, which is far quicker than drawing normals.
        quantiles = real_number("noise", noise, high=100) * ndtri((np.arange(256) + 0.5) / 256)
        self._greys = (85 * np.add.outer([1, 2], quantiles)).round().clip(0, 255).astype(np.uint8)

    def _show(self, states: Any, noise: NDArray[Any]) -> NDArray[Any]:
        return self._greys.take(super()._show(states, noise))

    def _noise(self, steps: int, copies: int) -> NDArray[Any]:
        return self._rng.integers(256, size=(steps, copies, *self.patterns.shape[1:]), dtype=np.uint8)
