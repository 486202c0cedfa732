"""Gaussian beliefs about the tasks' parameters."""

from typing import NamedTuple

import numpy as np

from latent_agents.bandit.kernels import Floats, inverse_factors
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import Variances


class Posterior(NamedTuple):
    """For each task, theta ~ N(mean, s^2 R'R), where s^2 is the noise variance.

    Attributes:
        means: shape (tasks, d).
        factors: R, shape (tasks, d, d).
        log_evidence: of the task's rewards, up to a term that no prior changes; shape (tasks,).
    """

    means: Floats
    factors: Floats
    log_evidence: Floats

    def lifted(self, basis: Floats | None) -> "Posterior":
        """From beliefs about the features x @ basis to beliefs about x. `None` stands for the identity."""
        if basis is None:
            return self
        factors = np.zeros((len(self.means), len(basis), len(basis)))
        factors[:, : basis.shape[1]] = self.factors @ basis.T
        return Posterior(self.means @ basis.T, factors, self.log_evidence)


def condition(statistics: Statistics, variances: Variances, mean: Floats, precision: Floats) -> Posterior:
    """Bayes' rule for the prior N(mean, s^2 precision^-1), for each task.

    R'R = (G + precision)^-1, and the new mean is R'R (sum (y - offset) x + precision mean).
    """
    factors, log_dets = inverse_factors(statistics.gram, precision)
    pull = precision @ mean
    whitened = (variances.centring @ statistics.cross + pull)[:, None] @ factors.mT
    misfit = (mean @ pull - np.sum(whitened**2, axis=(1, 2))) / variances.noise
    log_evidence = (np.linalg.slogdet(precision)[1] - log_dets - misfit) / 2
    return Posterior((whitened @ factors)[:, 0], factors, log_evidence)


def ridge_posterior(statistics: Statistics, variances: Variances) -> Posterior:
    """`condition` on the prior N(0, ratio s^2 I): ridge regression with the penalty 1 / ratio."""
    dimension = statistics.dimension
    return condition(statistics, variances, np.zeros(dimension), np.eye(dimension) / variances.ratio)
