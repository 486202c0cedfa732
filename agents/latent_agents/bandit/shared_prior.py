"""The prior that the tasks teach one another, and the beliefs that follow from it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from latent_agents.bandit.beliefs import Posterior, condition, ridge_posterior
from latent_agents.bandit.columns import ColumnFit, Columns
from latent_agents.bandit.kernels import Floats
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import Variances, has_settled, improve, marginalise

_EXPECTED_OUTLIERS, _OUTLIER_SHARES = 40, (0.04, 0.2)
_SWEEPS = 5
_SHARED = 0.25  # Something is shared once the data settle this many entries of W for each feature.
_SETTLED_MOVE = 0.1
_CLEAR = 3.0


class SharedPrior(NamedTuple):
    """Most tasks are N(w_0, WW' + the doubt about the columns + ratio s^2 I); outliers are isotropic."""

    columns: Columns
    variances: Variances
    outlier_share: float = _OUTLIER_SHARES[1]

    def beliefs(self, statistics: Statistics, fitted: Floats | None = None) -> tuple[Posterior, Floats]:
        """Each task's belief, and the probability that it is an outlier.

        `fitted` holds the means that `fit_prior` found, or NaN for tasks that it did not see. They are better
        than Bayes' rule on the fitted prior, which would count those tasks' data twice.
        """
        inlier, outlier = self._posteriors(statistics)
        chance = expit(outlier.log_evidence - inlier.log_evidence + logit(self.outlier_share))
        means = inlier.means if fitted is None else np.where(np.isnan(fitted), inlier.means, fitted)
        means += chance[:, None] * (outlier.means - means)
        inlier.factors[chance > 0.5] = outlier.factors[chance > 0.5]
        return inlier._replace(means=means), chance

    def directions(self) -> Floats:
        """The shared directions (d, rank) that stand out from their doubt and from the tasks' own parts."""
        _, sizes, axes = np.linalg.svd(self.columns.means, full_matrices=False)
        doubt = np.sum(axes @ self.columns.covariances.sum(0) * axes, axis=1)
        return np.asarray(axes[sizes**2 > _CLEAR * doubt + self.variances.ratio * self.variances.noise].T)

    def _posteriors(self, statistics: Statistics) -> tuple[Posterior, Posterior]:
        centre, free = self.columns.means[0], self.columns.means[1:]
        noise, ratio, _ = self.variances
        sizes, axes = np.linalg.eigh((free.T @ free + self.columns.covariances.sum(0)) / noise)
        sizes = np.maximum(sizes, 1e-10 * sizes[-1]) + ratio
        isotropic = self.variances._replace(ratio=sizes.mean() + np.mean(centre**2) / noise)
        return (
            condition(statistics, self.variances, centre, axes / sizes @ axes.T),
            ridge_posterior(statistics, isotropic),
        )


def fit_prior(statistics: Statistics, start: SharedPrior, passes: int) -> tuple[SharedPrior, Floats]:
    """Alternate between the columns and the variances. Returns the prior and each task's mean."""
    (columns, better, _), n_tasks = start, len(statistics.gram)
    # The shared mean gets a chance to return, however little use it was before.
    relevances = columns.relevances.copy()
    relevances[0] = max(relevances[0], columns.breadth(better) / n_tasks)
    columns = columns._replace(relevances=relevances)
    for _ in range(passes):
        variances, marginal = better, marginalise(statistics, better.ratio)
        fit = ColumnFit(columns, marginal, variances)
        fit.sweep()
        fit.propose()
        for _ in range(_SWEEPS):
            if fit.sweep() < _SETTLED_MOVE:
                break
        grew, columns = len(fit.columns.means) > len(columns.means), fit.columns
        centres = fit.centres(columns.breadth(variances))
        is_shared = fit.settled_entries > _SHARED * statistics.dimension
        better = improve(variances, statistics, marginal, centres, shared=is_shared)
        if has_settled(variances, better, statistics) and not grew:
            break
    own_parts = variances.ratio * (variances.centring @ marginal.cross - centres.pulls)
    if not has_settled(variances, better._replace(noise=variances.noise, ratio=variances.ratio), statistics):
        better = better._replace(offset=variances.offset)  # The columns were fitted around this offset.
    # The more tasks a prior has described, the less likely it is to miss the next.
    outlier_share = float(np.clip(_EXPECTED_OUTLIERS / n_tasks, *_OUTLIER_SHARES))
    return SharedPrior(columns, better, outlier_share), centres.means + own_parts
