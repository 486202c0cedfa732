"""The two-stage method: random rounds, a subspace by the method of moments, then projected LinUCB."""

import math
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from latent_agents.bandit.agent import LinearBanditAgent
from latent_agents.bandit.bases import log_evidence
from latent_agents.bandit.kernels import Floats, Ints
from latent_agents.bandit.offers import Offers
from latent_agents.bandit.variances import fit_unshared
from latent_gym.mdp.checks import real_number, whole_number

_USUAL_HORIZON, _USUAL_RANK = 1000, 3
_BOUND_CONSTANT = 0.01
_MOST_EXPLORATION = 0.1  # As a share of the horizon.
_LEAKS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
_EDGE_MARGIN = 1.5


def exploration_length(n_tasks: int, dimension: int, rank: int, horizon: int) -> int:
    """The E that minimises the bound E + c T sqrt(d^3 r^2 / (P E)), from 2 up to a tenth of the horizon."""
    balanced = _BOUND_CONSTANT * (dimension**3 * rank**2 * horizon**2 / n_tasks) ** (1 / 3)
    return max(2, math.ceil(min(balanced, _MOST_EXPLORATION * horizon)))


class MetaETC(LinearBanditAgent):
    """Explore-then-commit over tasks: random rounds give a subspace, then each task runs projected LinUCB.

    The subspace is spanned by the leading eigenvectors of sum y^2 x x' over the random rounds (Tripuraneni,
    Jin and Jordan), which assumes isotropic arms. Logs given to `fit` count as random rounds.

    Args:
        rank: by default, the number of eigenvalues that stand clear of the rest, and at least 1.
        exploration_rounds: the random rounds of each task. The default follows from the regret bound.
        leak: the share of the prior's variance outside the subspace. By default the evidence picks it.
        cross_moments: use the products of different rounds of one task instead, which needs far fewer rounds.
        alpha, horizon: as for `LinUCB`. The default exploration length assumes a horizon of 1,000.

    Attributes:
        subspace: (d, rank), with orthonormal columns.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        rank: int | None = None,
        exploration_rounds: int | None = None,
        leak: float | None = None,
        cross_moments: bool = False,
        alpha: float | None = None,
        horizon: int | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            seed=seed,
            autoreset_mode=autoreset_mode,
            alpha=alpha,
            horizon=horizon,
        )
        n_tasks, dimension = self._reader.n_tasks, self._reader.dimension
        self._given_rank = None if rank is None else whole_number("rank", rank, high=dimension)
        self._given_leak = None if leak is None else real_number("leak", leak)
        if cross_moments not in (True, False):
            raise ValueError(f"cross_moments must be True or False, got {cross_moments!r}")
        self._cross_moments = bool(cross_moments)
        if exploration_rounds is None:
            sizes = n_tasks, dimension, rank or _USUAL_RANK, horizon or _USUAL_HORIZON
            exploration_rounds = exploration_length(*sizes)
        self.exploration_rounds = whole_number("exploration_rounds", exploration_rounds, 0)
        self.subspace: Floats = np.zeros((dimension, 0))
        self._squares = np.zeros((dimension, dimension))  # Sum of y^2 x x'.
        self._products = np.zeros((n_tasks, dimension))  # Sum of y x, by task.
        self._leak_step = len(_LEAKS) - 1

    @property
    def rank(self) -> int:
        """The number of columns of `subspace`."""
        return int(self.subspace.shape[1])

    def add_tasks(self, count: int = 1) -> Ints:
        ids = super().add_tasks(count)
        self._products = np.pad(self._products, ((0, count), (0, 0)))
        return ids

    def _is_exploring(self, tasks: Ints | slice) -> Any:
        return self._records.totals[tasks, 1, 1] < self.exploration_rounds

    def _explore(self, offers: Offers, rng: np.random.Generator) -> Ints:
        choices, table = self._choose(offers, rng)
        if (exploring := self._is_exploring(offers.tasks)).any():
            allowed = table[2, exploring] > -np.inf
            choices[exploring] = np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=1)
        return choices

    def _add(self, offers: Offers, choices: Ints, rewards: Floats, *, logged: bool) -> bool:
        rows = np.flatnonzero(self._is_exploring(offers.tasks) | logged)
        some_are_due = super()._add(offers, choices, rewards, logged=logged)
        if len(rows):
            products = offers.arms[rows, choices[rows]] * rewards[rows, None]
            self._squares += products.T @ products
            np.add.at(self._products, offers.tasks[rows], products)
            if not self._is_exploring(offers.tasks[rows]).all() and not self._is_exploring(slice(-1)).any():
                self._rewards_left = 0.0  # The first stage has just ended.
        return some_are_due

    def _fit_prior(self, tasks: Ints, thorough: bool) -> None:
        statistics = self._records.statistics.take(tasks)
        moments = self._products.T @ self._products - self._squares if self._cross_moments else self._squares
        sizes, axes = np.linalg.eigh(moments)
        edge = np.median(sizes) + _EDGE_MARGIN * (np.median(sizes) - sizes[0])
        rank = self._given_rank or max(1, int(np.sum(sizes > edge)))
        axes = axes[:, ::-1]
        self.subspace = axes[:, :rank].copy()
        has_committed = thorough or not self._is_exploring(tasks).all()
        leak = self._given_leak if has_committed and moments.any() else 1.0
        if leak is None:
            reach = len(_LEAKS) if thorough else 2
            steps = range(len(_LEAKS))[max(0, self._leak_step - reach) : self._leak_step + reach + 1]
            self._leak_step = max(
                steps, key=lambda step: log_evidence(statistics, _soft_projection(axes, rank, _LEAKS[step]))
            )
            leak = _LEAKS[self._leak_step]
        self._basis = _soft_projection(axes, rank, leak)
        self._variances = fit_unshared(statistics.transformed(self._basis), None)

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | {
            "rank": self._given_rank,
            "exploration_rounds": self.exploration_rounds,
            "leak": self._given_leak,
            "cross_moments": self._cross_moments,
        }

    def _get_state(self) -> dict[str, Any]:
        stage_one = self.subspace, self._squares, self._products, self._leak_step
        return super()._get_state() | {"stage_one": stage_one}

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        self.subspace, self._squares, self._products, self._leak_step = state["stage_one"]


def _soft_projection(axes: Floats, rank: int, leak: float) -> Floats:
    """A root of the prior (1 - leak) Q / r + leak (I - Q) / (d - r). It never favours the outside."""
    dimension = len(axes)
    outside = min(max(leak, 1e-9) / max(dimension - rank, 1), 1 / dimension)
    inside = (1 - outside * (dimension - rank)) / rank
    return np.asarray(axes * np.sqrt(np.where(np.arange(dimension) < rank, inside, outside)))
