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
from latent_agents.bandit.variances import fit_unshared, is_informative, is_sound_start

_PASSES, _THOROUGH_PASSES = 6, 30
_SURE_OUTLIER, _SURE_EARLY = 0.7, 0.9  # The second holds while a task has fewer rewards than features.
_OWN_DIRECTION, _CROWD = 0.6, 8  # A leverage that no usual task has, given so many tasks a direction.
# During play the prior is fitted on just enough tasks to reach all of these; more would add little but time.
_REWARDS_A_FEATURE, _TASKS_A_FEATURE, _TASKS_A_COLUMN = 1000, 10, 150


class ProjectedLinUCB(LinearBanditAgent):
    """LinUCB for many tasks, which learns the subspace that they share. It has nothing to tune.

    Args:
        thompson: draw from the belief instead of using its upper bound.
        alpha: as for `LinUCB`. By default it follows the noise, and how often what is learned can be used.
        horizon: the number of rewards that each task will have in all, if you know it.
    """

    _first_weight = 0.1  # Or a shared mean that is next to nothing would decide a newcomer's first choice.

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
        self._outlier_chances = np.zeros(self._reader.n_tasks + 1)

    @property
    def subspace(self) -> Floats:
        """Orthonormal columns (d, rank) that span what the tasks share, the strongest direction first."""
        directions = self._prior.directions()
        return np.linalg.qr(directions if self._basis is None else self._basis @ directions)[0]

    @property
    def rank(self) -> int:
        """The number of shared directions found so far."""
        return int(self.subspace.shape[1])

    def add_tasks(self, count: int = 1) -> Ints:
        ids = super().add_tasks(count)
        self._outlier_chances = np.pad(self._outlier_chances, (0, count))
        return ids

    def _teachers(self, tasks: Ints, thorough: bool) -> Ints:
        """The tasks that the prior is fitted on. An outlier would bend the subspace."""
        statistics, dimension = self._records.statistics, self._reader.dimension
        sure = np.where(statistics.counts[tasks] < dimension, _SURE_EARLY, _SURE_OUTLIER)
        chosen, subspace = tasks[self._outlier_chances[tasks] < sure], self.subspace
        if len(chosen) >= _CROWD * subspace.shape[1] > 0:
            # An outlier that won a direction of its own looks usual until it is left out.
            leverages = np.sum(np.linalg.qr(self._records.means[chosen] @ subspace)[0] ** 2, axis=1)
            chosen = chosen[leverages < _OWN_DIRECTION]
        if 2 * len(chosen) <= len(tasks):
            return tasks
        if not thorough:
            at_least = max(_TASKS_A_FEATURE * dimension, _TASKS_A_COLUMN * len(self._prior.columns.means))
            chosen = statistics.thinned(chosen, _REWARDS_A_FEATURE * dimension, at_least)
        return chosen if is_informative(statistics.take(chosen)) else tasks

    def _fit_prior(self, tasks: Ints, thorough: bool) -> None:
        tasks = self._teachers(tasks, thorough)
        statistics, old_basis = self._records.statistics.take(tasks), self._basis
        self._basis = better_units(statistics, old_basis)
        statistics, start = statistics.transformed(self._basis), self._prior
        if not (self._is_fitted and self._basis is old_basis and is_sound_start(start.variances, statistics)):
            start = SharedPrior(Columns.none(statistics.dimension), fit_unshared(statistics, None))
            thorough = True
        self._prior, means = fit_prior(statistics, start, _THOROUGH_PASSES if thorough else _PASSES)
        self._variances = self._prior.variances
        self._fitted_means = np.full_like(self._records.means, np.nan)
        self._fitted_means[tasks] = means

    def _refit(self, thorough: bool) -> None:
        super()._refit(thorough)
        self._fitted_means = None  # The next reward outdates them.

    def _posterior(self, statistics: Statistics, tasks: Ints) -> Posterior:
        posterior, self._outlier_chances[tasks] = self._prior.beliefs(
            statistics, None if self._fitted_means is None else self._fitted_means[tasks]
        )
        return posterior

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | {"thompson": self._thompson}

    def _get_state(self) -> dict[str, Any]:
        return super()._get_state() | {
            "columns": self._prior.columns._asdict(),
            "outlier_share": self._prior.outlier_share,
            "outlier_chances": self._outlier_chances,
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        super()._set_state(state)
        self._prior = SharedPrior(Columns(**state["columns"]), self._variances, state["outlier_share"])
        self._outlier_chances = state["outlier_chances"]
