"""Mixtures with no geometry. A builder's parameters after its random stream are env arguments."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from latent_gym.envs.drawing import Layout
from latent_gym.envs.problem import MAX_OUTCOMES
from latent_gym.mdp import FiniteMDP, MixtureMDP, Outcomes
from latent_gym.mdp.checks import real_number, whole_number, within_limit

MAX_COMPONENTS = 1_000
MAX_ROWS = 1_000_000


def random_mixture(
    rng: Generator,
    n_components: int = 3,
    n_states: int = 10,
    n_actions: int = 1,
    branching: int = 10,
    separation: float = 0.5,
    weights: ArrayLike | None = None,
) -> tuple[MixtureMDP, Layout]:
    """P_k = (1 - separation) q + separation q_k, with q and q_k flat-Dirichlet over `branching` successors.

    Chains (one action) pay nothing. MDPs pay Bernoulli rewards whose uniform means all components share.
    """
    count = whole_number("n_components", n_components, high=MAX_COMPONENTS)
    shape = whole_number("n_states", n_states), whole_number("n_actions", n_actions)
    width = min(whole_number("branching", branching), n_states)
    within_limit("state-action pairs", n_states * n_actions, MAX_ROWS)
    within_limit("outcomes over all components", count * n_states * n_actions * width, MAX_OUTCOMES)
    own = real_number("separation", separation)
    rows = [rng.choice(n_states, width, replace=False) for _ in range(n_states * n_actions)]
    successors = np.reshape(rows, (*shape, width))
    shared, *laws = rng.dirichlet(np.ones(width), (count + 1, *shape))
    rewards = np.broadcast_to(rng.random((*shape, 1)) * (n_actions > 1), successors.shape)
    start = np.full(n_states, 1 / n_states)
    components = [
        FiniteMDP(
            Outcomes(successors, (1 - own) * shared + own * law, rewards), None, start, (), n_actions > 1
        )
        for law in laws
    ]
    return MixtureMDP(components, weights), Layout.in_rows(n_states)


def bump(
    rng: Generator, n_components: int = 3, n_states: int = 10, weights: ArrayLike | None = None
) -> tuple[MixtureMDP, Layout]:
    """Chain 0 is uniform. Chain k moves 0.9 / n_states of probability from successor s + k to s + k - 1."""
    shape = (
        whole_number("n_components", n_components, high=MAX_COMPONENTS),
        whole_number("n_states", n_states, 2),
    )
    within_limit("outcomes over all components", shape[0] * shape[1] ** 2, MAX_OUTCOMES)
    stay = np.eye(n_states)
    bumps = [(k > 0) * (np.roll(stay, k - 1, 1) - np.roll(stay, k, 1)) for k in range(n_components)]
    model = MixtureMDP.from_arrays((1 + 0.9 * np.array(bumps)) / n_states, weights=weights)
    return model, Layout.in_rows(n_states)


def from_arrays(
    rng: Generator,
    transitions: ArrayLike = (),
    rewards: ArrayLike | None = None,
    start: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    policies: ArrayLike | None = None,
    terminal: ArrayLike = (),
    bernoulli: bool = False,
) -> tuple[MixtureMDP, Layout]:
    """The user's own mixture; see `MixtureMDP.from_arrays`."""
    model = MixtureMDP.from_arrays(transitions, rewards, start, weights, policies, terminal, bernoulli)
    return model, Layout.in_rows(model.n_states)
