"""Plain expectation-maximisation: a baseline, and the last step of other estimators."""

from collections.abc import Mapping

import numpy as np
from scipy.sparse import hstack

from latent_agents.mixture.counts import summed
from latent_agents.mixture.estimator import Fit, MixtureEstimator, RandomState, check_count
from latent_agents.mixture.events import Events
from latent_agents.mixture.laws import SHARED, Floats, Law, Rows
from latent_agents.mixture.model import Model
from latent_gym.data.trajectories import Trajectories

UNSMOOTHED = 1e-9  # Not zero, so that an unseen outcome keeps a finite log-likelihood.
_MOST_ITERATIONS = 300


class Iterations:
    """EM on sparse counts, with `pseudo_count` added to every outcome that was seen in the pooled data."""

    def __init__(self, events: Mapping[str, Events], laws: Mapping[str, Law], pseudo_count: float) -> None:
        self._counts = hstack([summed(events[name].draws.astype(np.float64)) for name in laws], format="csr")
        self._rows = Rows.of(
            np.concatenate([law.rows.of_cell * len(laws) + i for i, law in enumerate(laws.values())])
        )
        self._pseudo_count = pseudo_count

    def run(self, shares: Floats, tolerance: float) -> tuple[float, Floats, bool]:
        """From (N, K) `shares`, until the mean log-likelihood gains less than `tolerance`.

        Returns that mean, the shares, and whether the tolerance was met.
        """
        score, ones = -np.inf, np.ones(shares.shape[1])
        for _ in range(_MOST_ITERATIONS):
            totals = self._counts.T @ shares + self._pseudo_count
            joint = self._counts @ np.log(totals / self._rows.sums(totals)[self._rows.of_cell])
            joint += np.log(np.ones(len(shares)) @ shares / len(shares) + 1e-300)
            peaks = np.maximum.reduce(list(joint.T))
            shares = np.exp(joint - peaks[:, None])
            sums = shares @ ones
            shares /= sums[:, None]
            before, score = score, float((peaks + np.log(sums)).mean())
            if score - before < tolerance:
                return score, shares, True
        return score, shares, False


def maximum_likelihood(
    events: Mapping[str, Events], pooled: Model, shares: Floats, *, use_policy: bool = True
) -> Fit:
    """The unsmoothed fit that EM reaches from `shares`."""
    _, shares, converged = Iterations(events, pooled.informative_laws(use_policy), UNSMOOTHED).run(
        shares, 1e-5
    )
    shrinkage = dict.fromkeys(events, UNSMOOTHED) | ({} if use_policy else {"policy": SHARED})
    return Fit(pooled.divided(events, shares, shrinkage), converged)


class PlainEM(MixtureEstimator):
    """EM from random shares, the best of several starts by likelihood. It is told the number of components.

    Args:
        n_components: K.
        n_init: the number of starts.
        tol: a run ends when the mean log-likelihood of a trajectory gains less than this.
        random_state: fixes the starts.
    """

    _PSEUDO_COUNT = 0.01

    def __init__(
        self, n_components: int = 2, *, n_init: int = 10, tol: float = 1e-4, random_state: RandomState = None
    ) -> None:
        self.n_components = n_components
        self.n_init = n_init
        self.tol = tol
        self.random_state = random_state

    def _fit(
        self,
        trajectories: Trajectories,
        events: Mapping[str, Events],
        pooled: Model,
        rng: np.random.Generator,
    ) -> Fit:
        if self.n_components == "auto":
            raise ValueError("PlainEM needs a number of components; MarkovMixture can choose one")
        check_count("n_init", self.n_init, 10_000)
        iterations = Iterations(events, pooled.informative_laws(), self._PSEUDO_COUNT)
        starts = (
            rng.dirichlet(np.ones(int(self.n_components)), len(trajectories)) for _ in range(self.n_init)
        )
        score, shares, converged = max(
            (iterations.run(start, self.tol) for start in starts), key=lambda run: run[0]
        )
        # The pooled law spreads as much mass over a row as the pseudo-counts did.
        shrinkage = {
            family: self._PSEUDO_COUNT * max(1, len(law.keys)) / max(1, len(law.rows.keys))
            for family, law in pooled.laws.items()
        }
        selection = {shares.shape[1]: score * len(shares)}
        return Fit(pooled.divided(events, shares, shrinkage), converged, selection)
