"""Classifying trajectories with the true mixture: the floor for any estimator's error."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from latent_gym.data.trajectories import Trajectories, as_trajectories
from latent_gym.mdp.checks import Floats, Indices
from latent_gym.mdp.mixture import MixtureMDP

_CHUNK = 16_384


def bayes_labels(model: MixtureMDP, trajectories: Any) -> Indices:
    """The likeliest component [N] of each trajectory."""
    return np.asarray(log_joint(model, trajectories).argmax(1))


def log_joint(model: MixtureMDP, trajectories: Any) -> Floats:
    """[N, K]: ln w_k + ln p_k(s_0) + the sum over steps of ln pi_k(a | s) P_k(s', r | s, a).

    Actions or rewards that the data lack are summed out. A trajectory that k cannot produce gets -inf.
    """
    data = as_trajectories(trajectories)
    state_of = _numbers("state", data.state_labels, model.n_states)
    action_of = _numbers("action", data.action_labels, model.n_actions)
    steps = _StepTable(model, data.actions is not None, data.rewards is not None)
    with np.errstate(divide="ignore"):
        scores: Floats = np.log(model.weights * model.start.T)[state_of[data.states[data.offsets[:-1]]]]
    for first in range(0, len(data), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        scores[chunk] += steps.log_likelihoods(data.take(chunk), state_of, action_of)
    return scores


class _StepTable:
    """Every step (s, a, s', r) that some component can make, with its log-probability under each."""

    def __init__(self, model: MixtureMDP, with_actions: bool, with_rewards: bool) -> None:
        successors, probabilities, rewards = model.joint.outcomes
        chances = probabilities * model.policies.reshape(-1, model.n_actions, 1)
        joint_states, actions, _ = possible = chances.nonzero()
        self._rewards = np.unique(rewards[possible] * with_rewards)
        self._sizes = model.n_states, model.n_actions, model.n_states, len(self._rewards) + 1
        labels, states = np.divmod(joint_states, model.n_states)
        next_states = successors[possible] % model.n_states
        keys = self._keys(states, actions * with_actions, next_states, rewards[possible] * with_rewards)
        self._known, rows = np.unique(keys, return_inverse=True)
        table = np.zeros((len(self._known) + 1, model.n_components))  # The last row: impossible steps.
        np.add.at(table, (rows, labels), chances[possible])
        with np.errstate(divide="ignore"):
            self._log_table = np.log(table)

    def log_likelihoods(self, data: Trajectories, state_of: Indices, action_of: Indices) -> Floats:
        states = state_of[data.states]
        keys = self._keys(
            np.delete(states, data.offsets[1:] - 1),
            0 if data.actions is None else action_of[data.actions],
            np.delete(states, data.offsets[:-1]),
            np.zeros(1) if data.rewards is None else data.rewards,
        )
        entries = np.ones(len(keys)), _positions(self._known, keys), data.offsets - np.arange(len(data) + 1)
        return np.asarray(sparse.csr_array(entries, (len(data), len(self._log_table))) @ self._log_table)

    def _keys(
        self, states: Indices, actions: Indices | int, next_states: Indices, rewards: Floats
    ) -> Indices:
        parts = states, actions, next_states, _positions(self._rewards, rewards)
        return np.asarray(np.ravel_multi_index(parts, self._sizes))


def _positions(known: NDArray[Any], values: NDArray[Any]) -> Indices:
    """Where each value stands in the sorted array `known`, or `len(known)` if it is absent."""
    positions = known.searchsorted(values)
    return np.where(known.take(positions, mode="clip") == values, positions, len(known))


def _numbers(what: str, labels: Sequence[Hashable], count: int) -> Indices:
    """The model's number for each label. Files give labels as text, so "7" is 7."""
    numbers = {str(number): number for number in range(count)}
    try:
        return np.array([numbers[str(label)] for label in labels], np.intp)
    except KeyError as unknown:
        raise ValueError(f"{what} {unknown} is not one of the model's, 0 to {count - 1}") from None
