"""Logged trajectories as the steps that a tabular agent learns from."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_agents.tabular.counts import END, Ints
from latent_gym.data.trajectories import Trajectories

# A state that ends so many trajectories, and is never left, is no chance end of a log.
_ENDINGS_OF_A_TERMINAL_STATE = 3


def logged_edges(logs: Trajectories) -> tuple[Ints, Ints]:
    """Each step's state code, and its next state's code or `END`.

    If the logs do not say which trajectories terminated, those did that end in a terminal state.
    """
    firsts, lasts = logs.offsets[:-1], logs.offsets[1:] - 1
    states = logs.states.astype(np.int64)
    sources = np.delete(states, lasts)
    terminated: NDArray[np.bool_] | None = logs.terminated
    if terminated is None:
        endings = np.bincount(states[lasts], minlength=len(logs.state_labels))
        endings[sources] = 0
        terminated = endings[states[lasts]] >= _ENDINGS_OF_A_TERMINAL_STATE
    states[lasts[terminated]] = END
    return sources, np.delete(states, firsts)


def as_element(label: Hashable) -> Any:
    """Files keep states and actions as typed, but spaces hold numbers."""
    if not isinstance(label, str):
        return label
    try:
        return float(label) if "." in label else int(label)
    except ValueError:
        raise ValueError(f"the logs hold {label!r}, but the agent's spaces hold whole numbers") from None
