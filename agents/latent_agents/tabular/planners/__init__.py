"""Planners decide what to try, given the model over the states."""

from typing import Protocol

import numpy as np

from latent_agents.tabular.counts import Floats
from latent_agents.tabular.model import Model


class Planner(Protocol):
    """Keeps nothing between calls: all it may need is in the arguments."""

    def __call__(self, model: Model, values: Floats, sweeps: int, rng: np.random.Generator) -> Floats:
        """An index of shape (states, actions); the agent plays each state's greatest.

        `values` holds the last plan's value of each state, then a 0 for `END`. Update it in place, with
        about `sweeps` passes over the model at most.
        """
