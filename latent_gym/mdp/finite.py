"""A finite MDP, stored as the few things that each action can lead to."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from latent_gym.mdp.checks import Floats, Indices, distributions, finite_array


class Outcomes(NamedTuple):
    """Three arrays [S, A, B]: action a in state s has B outcomes, padded with probability 0.

    Outcomes may share a successor and differ in reward, which is how a reward can be random.
    """

    successors: Indices
    probabilities: Floats
    rewards: Floats

    @classmethod
    def from_dense(cls, transitions: Floats, rewards: Floats) -> Self:
        """The possible outcomes of `transitions` [S, A, S], with `rewards` [S, A] or [S, A, S]."""
        width = np.count_nonzero(transitions, axis=-1).max()
        successors = np.argsort(transitions == 0, axis=-1, kind="stable")[..., :width].copy()
        dense = transitions, np.broadcast_to(np.atleast_3d(rewards), transitions.shape)
        return cls(successors, *(np.take_along_axis(each, successors, -1) for each in dense))

    def with_bernoulli_rewards(self) -> "Outcomes":
        """Outcomes that pay 1 or 0, with these rewards as the chance of 1."""
        if self.rewards.min() < 0 or self.rewards.max() > 1:
            raise ValueError("Bernoulli rewards need means from 0 to 1")
        paid = self.probabilities * self.rewards
        return Outcomes(
            np.tile(self.successors, 2),
            np.concatenate([self.probabilities - paid, paid], -1),
            np.concatenate([np.zeros_like(paid), np.ones_like(paid)], -1),
        )


class FiniteMDP:
    """An MDP with S states and A actions. Its arrays are read-only copies.

    Args:
        transitions: [S, A, S], each row summing to 1; or `Outcomes`, which carry their own rewards.
        rewards: [S, A], or [S, A, S] if they depend on the next state. Default: none.
        start: the law [S] of the first state. Default: state 0.
        terminal: the states that end an episode. They are made absorbing and pay nothing.
        bernoulli: pay 1 or 0 with `rewards` as the chance of 1, in place of the reward itself.

    Attributes:
        outcomes, start: as above.
        terminal: a mask [S].
        rewards: the mean rewards [S, A].
    """

    def __init__(
        self,
        transitions: ArrayLike | Outcomes,
        rewards: ArrayLike | None = None,
        start: ArrayLike | None = None,
        terminal: ArrayLike = (),
        bernoulli: bool = False,
    ) -> None:
        outcomes = _checked(transitions) if isinstance(transitions, Outcomes) else _read(transitions, rewards)
        self.outcomes = outcomes.with_bernoulli_rewards() if bernoulli else outcomes
        self.n_states: int = outcomes.successors.shape[0]
        self.n_actions: int = outcomes.successors.shape[1]
        states = np.arange(self.n_states)
        self.start = distributions("start", states == 0 if start is None else start, states.shape)
        if np.asarray(terminal).dtype == bool or not np.isin(terminal, states).all():
            raise ValueError(f"terminal must list states from 0 to {self.n_states - 1}, got {terminal!r}")
        self.terminal = np.isin(states, terminal)
        if self.start[self.terminal].any():
            raise ValueError("an episode cannot start in a terminal state")
        self.outcomes.successors[self.terminal] = states[self.terminal, None, None]
        self.outcomes.rewards[self.terminal] = 0
        self.rewards: Floats = (self.outcomes.probabilities * self.outcomes.rewards).sum(-1)
        for array in (*self.outcomes, self.start, self.terminal, self.rewards):
            array.setflags(write=False)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The transitions as a sparse matrix [S * A, S]; row `s * A + a` is action a in state s."""
        successors, probabilities, _ = self.outcomes
        possible = np.flatnonzero(probabilities)
        entries = possible // successors.shape[-1], successors.ravel()[possible]
        return sparse.csr_array(
            (probabilities.ravel()[possible], entries), (self.rewards.size, self.n_states)
        )

    @property
    def transitions(self) -> Floats:
        """The transitions as a new dense array [S, A, S]."""
        return self.matrix.toarray().reshape(self.n_states, self.n_actions, self.n_states)

    def expected_next(self, values: Floats) -> Floats:
        """The mean [S, A] of `values` [S] at the next state."""
        return np.asarray(self.matrix @ values).reshape(self.rewards.shape)

    def under_policy(self, policy: ArrayLike) -> tuple[sparse.csr_array, Floats]:
        """The chain [S, S] and mean rewards [S] of a policy, given as actions [S] or probabilities [S, A]."""
        chances = finite_array("policy", policy, (self.n_states,), self.rewards.shape)
        if chances.ndim == 1:
            if not np.isin(chances, np.arange(self.n_actions)).all():
                raise ValueError(f"a policy's actions must be whole numbers from 0 to {self.n_actions - 1}")
            chances = np.equal.outer(chances, np.arange(self.n_actions))
        chances = distributions("policy", chances).ravel()
        rows = np.flatnonzero(chances)
        choice = sparse.csr_array((chances[rows], (rows // self.n_actions, rows)), self.matrix.shape[::-1])
        return choice @ self.matrix, np.asarray(choice @ self.rewards.ravel())


def _read(transitions: ArrayLike, rewards: ArrayLike | None) -> Outcomes:
    dense = finite_array("transitions", transitions)
    if dense.ndim != 3 or dense.shape[0] != dense.shape[2] or not dense.size:
        raise ValueError(f"transitions must have shape (states, actions, states), got {dense.shape}")
    shapes = dense.shape[:2], dense.shape
    paid = np.zeros(shapes[0]) if rewards is None else finite_array("rewards", rewards, *shapes)
    return Outcomes.from_dense(distributions("transitions", dense), paid)


def _checked(outcomes: Outcomes) -> Outcomes:
    successors = np.array(outcomes.successors, np.intp, order="C")
    if successors.ndim != 3 or successors.min() < 0 or successors.max() >= len(successors):
        raise ValueError("successors must be states, in an array of shape (states, actions, outcomes)")
    return Outcomes(
        successors,
        distributions("probabilities", outcomes.probabilities, successors.shape),
        finite_array("rewards", outcomes.rewards, successors.shape).copy(),
    )
