"""A mixture of MDPs over the same states and actions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from latent_gym.mdp.checks import Floats, distributions, finite_array
from latent_gym.mdp.finite import FiniteMDP, Outcomes


class MixtureMDP:
    """Each episode draws a label k by `weights` and then runs in `components[k]`.

    Args:
        components: K models with the same S states and A actions.
        weights: [K]. Default: equal.
        policies: the behaviour policies of logged data, [K, S, A] or a shared [S, A]. Default: uniform.
    """

    def __init__(
        self,
        components: Sequence[FiniteMDP],
        weights: ArrayLike | None = None,
        policies: ArrayLike | None = None,
    ) -> None:
        sizes = {component.rewards.shape for component in components}
        if len(sizes) != 1:
            raise ValueError(f"components must agree in their numbers of (states, actions), got {sizes}")
        self.components = tuple(components)
        shape = (len(components), *sizes.pop())
        self.n_components, self.n_states, self.n_actions = shape
        if weights is None:
            weights = np.full(self.n_components, 1 / self.n_components)
        if policies is None:
            policies = np.full(shape, 1 / self.n_actions)
        self.weights = distributions("weights", weights, shape[:1])
        self.policies = np.broadcast_to(distributions("policies", policies, shape, shape[1:]), shape)

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike | None = None,
        start: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        policies: ArrayLike | None = None,
        terminal: ArrayLike = (),
        bernoulli: bool = False,
    ) -> Self:
        """A mixture from `transitions` [K, S, A, S], or [K, S, S] for chains.

        `rewards` is [K, S, A, S], [K, S, A] or a shared [S, A]. `start` is [K, S] or a shared [S], and
        uniform over the states that are not terminal by default. The rest are `FiniteMDP`'s.
        """
        dense = finite_array("transitions", transitions)
        if dense.ndim not in (3, 4) or dense.shape[1] != dense.shape[-1] or not dense.size:
            raise ValueError(
                "transitions must have shape (components, states, actions, states) or, for chains, "
                f"(components, states, states), got {dense.shape}"
            )
        dense = distributions("transitions", dense).reshape(*dense.shape[:2], -1, dense.shape[-1])
        shape = dense.shape
        paid = np.zeros(shape[:3]) if rewards is None else rewards
        paid = finite_array("rewards", paid, shape, shape[:3], shape[1:3])
        if start is None:
            live = ~np.isin(np.arange(shape[1]), terminal)
            start = live / max(1, live.sum())
        starts = np.broadcast_to(distributions("start", start, shape[:2], shape[1:2]), shape[:2])
        parts = zip(dense, np.broadcast_to(paid, shape[:3] + paid.shape[3:]), starts, strict=True)
        return cls([FiniteMDP(*part, terminal, bernoulli) for part in parts], weights, policies)

    @property
    def transitions(self) -> Floats:
        """A new dense array [K, S, A, S]."""
        return np.stack([component.transitions for component in self.components])

    @property
    def rewards(self) -> Floats:
        """The mean rewards [K, S, A]."""
        return np.stack([component.rewards for component in self.components])

    @property
    def start(self) -> Floats:
        """The start laws [K, S]."""
        return np.stack([component.start for component in self.components])

    @cached_property
    def joint(self) -> FiniteMDP:
        """The one MDP whose state `k * S + s` holds the label too."""
        width = max(component.outcomes.successors.shape[-1] for component in self.components)
        successors, probabilities, rewards = (
            np.concatenate([np.pad(part, [(0, 0), (0, 0), (0, width - part.shape[-1])]) for part in parts])
            for parts in zip(*(component.outcomes for component in self.components), strict=True)
        )
        successors += (np.arange(len(successors)) // self.n_states * self.n_states)[:, None, None]
        return FiniteMDP(
            Outcomes(successors, probabilities, rewards),
            start=(self.weights[:, None] * self.start).ravel(),
            terminal=np.flatnonzero([component.terminal for component in self.components]),
        )
