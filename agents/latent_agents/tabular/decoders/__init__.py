"""Decoders decide which ids are the same state."""

from typing import Protocol

import numpy as np

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.experience import Experience


class Decoder(Protocol):
    """Keeps nothing between calls: all it may need is in the arguments."""

    def __call__(self, experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
        """A label for each id, given the state that each has now. Ids with equal labels are pooled."""
