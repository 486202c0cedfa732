"""LinUCB softly projected on a subspace that it learns across tasks while it plays."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from latent_agents.bandit.agent import LinearBanditAgent
from latent_agents.bandit.bases import better_units
from latent_agents.bandit.beliefs import Posterior
from latent_agents.bandit.columns import Columns
from latent_agents.bandit.kernels import Floats, Ints
from latent_agents.bandit.shared_prior import SharedPrior, fit_prior
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import fit_unshared

_PASSES, _THOROUGH_PASSES = 3, 30


class ProjectedLinUCB(LinearBanditAgent):
    """LinUCB for many tasks, which learns the subspace that they share. It has nothing to tune.

    Args:
        thompson: draw from the belief instead of using its upper bound.
        alpha: as for `LinUCB`. By default it follows the noise, and how often what is learned can be used.
        horizon: the number of rewards that each task will have in all, if you know it.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        thompson: bool = False,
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
        if thompson not in (True, False):
            raise ValueError(f"thompson must be True or False, got {thompson!r}")
        self._thompson = bool(thompson)
        self._prior = SharedPrior(Columns.none(self._reader.dimension), self._variances)
        self._fitted_means: Floats | None = None

    @property
    def subspace(self) -> Floats:
        """Orthonormal columns (d, rank) that span what the tasks share, the strongest direction first."""
        directions = self._prior.directions()
        return np.linalg.qr(directions if self._basis is None else self._basis @ directions)[0]

    @property
    def rank(self) -> int:
        """The number of shared directions found so far."""
        return int(self.subspace.shape[1])

    def _fit_prior(self, tasks: Ints, thorough: bool) -> None:
        statistics, old_basis = self._records.statistics.take(tasks), self._basis
        self._basis = better_units(statistics, old_basis)
        statistics, start = statistics.transformed(self._basis), self._prior
        if not self._is_fitted or self._basis is not old_basis:
            start, thorough = (
                SharedPrior(Columns.none(statistics.dimension), fit_unshared(statistics, None)),
                True,
            )
        self._prior, means = fit_prior(statistics, start, _THOROUGH_PASSES if thorough else _PASSES)
        self._variances = self._prior.variances
        self._fitted_means = np.full_like(self._records.means, np.nan)
        self._fitted_means[tasks] = means

    def _refit(self, thorough: bool) -> None:
        super()._refit(thorough)
        self._fitted_means = None  # The next reward outdates them.

    def _posterior(self, statistics: Statistics, tasks: Ints) -> Posterior:
        return self._prior.beliefs(
            statistics, None if self._fitted_means is None else self._fitted_means[tasks]
        )[0]

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | {"thompson": self._thompson}

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {"columns": self._prior.columns._asdict()}

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        self._prior = SharedPrior(Columns(**state["columns"]), self._variances)
