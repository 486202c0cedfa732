"""The decoder of the baselines."""

import numpy as np

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.experience import Experience


def no_pooling(experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
    """Each id is a state."""
    return np.arange(len(states))
