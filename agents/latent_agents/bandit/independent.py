"""LinUCB and LinTS for each task alone."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode

from latent_agents.bandit.agent import LinearBanditAgent
from latent_agents.bandit.bases import better_units, orthonormal
from latent_agents.bandit.kernels import Floats, Ints
from latent_agents.bandit.variances import Variances, fit_unshared, marginalise, noise_alone
from latent_gym.mdp.checks import real_number


class LinUCB(LinearBanditAgent):
    """Ridge regression with an upper confidence bound, for each task alone.

    An arm scores x . theta + alpha sqrt(x'(ridge I + sum x x')^-1 x). The tasks share no parameters, only the
    estimates of the noise, the ridge and the rewards' offset.

    Args:
        ridge: by default it is fitted by marginal likelihood, along with an offset and the features' units.
        alpha: by default it follows the noise, and how often what is learned can still be used.
        horizon: the number of rewards that each task will have in all, if you know it.
        subspace: (d, r), columns whose span holds every task. The true one makes this agent the oracle.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None = None,
        ridge: float | None = None,
        alpha: float | None = None,
        horizon: int | None = None,
        subspace: Floats | None = None,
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
        self._ridge = None if ridge is None else real_number("ridge", ridge, 1e-60, 1e60)
        self.subspace = self._basis = (
            None if subspace is None else orthonormal(subspace, self._reader.dimension)
        )
        self._variances = Variances(noise=1.0, ratio=1 / (self._ridge or 1.0))
        self._review(np.array([self._reader.n_tasks]))

    def _fit_prior(self, tasks: Ints, thorough: bool) -> None:
        statistics, old_basis = self._records.statistics.take(tasks), self._basis
        if self._ridge is None and self.subspace is None:
            self._basis = better_units(statistics, old_basis)
        statistics = statistics.transformed(self._basis)
        if self._ridge:
            noise = noise_alone(statistics, marginalise(statistics, 1 / self._ridge), self._variances)
            self._variances = self._variances._replace(noise=noise)
        elif statistics.squared_arm_length > 0:
            is_warm = self._is_fitted and self._basis is old_basis
            self._variances = fit_unshared(statistics, self._variances if is_warm else None)

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | {"ridge": self._ridge, "subspace": self.subspace}


class LinTS(LinUCB):
    """Linear Thompson sampling for each task alone, with `LinUCB`'s arguments.

    It plays the best arm for a draw from N(theta, alpha^2 (ridge I + sum x x')^-1).
    """

    _thompson = True
