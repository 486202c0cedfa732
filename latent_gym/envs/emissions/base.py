"""What an env asks of an emission model."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from latent_gym.mdp.checks import Indices

_PROBE_DRAWS = 5_000


class Emission(ABC):
    """Turns hidden states into observations in `space`. One instance serves one env."""

    space: Space[Any]

    def seed(self, rng: np.random.Generator) -> None:
        """Draw from `rng` from now on, and forget all that was drawn before."""
        self._rng = rng

    @abstractmethod
    def emit(self, state: int) -> Any:
        """The next observation of a single env."""

    @abstractmethod
    def emit_batch(self, states: Indices) -> NDArray[Any]:
        """The next observation of each copy of a vector env."""

    def probe(self, states: Indices) -> tuple[NDArray[Any], Indices]:
        """A fixed test set that covers `states`: observations, and the state behind each."""
        owners = states.repeat(max(2, _PROBE_DRAWS // len(states)))
        twin = copy(self)
        twin.seed(np.random.default_rng(0))
        return twin.emit_batch(owners), owners
