"""The default estimator for mixtures of Markov chains and MDPs."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from latent_agents.mixture.clustering import Clusterer, Result
from latent_agents.mixture.estimator import (
    MOST_COMPONENTS,
    Fit,
    MixtureEstimator,
    RandomState,
    check_choice,
    check_count,
)
from latent_agents.mixture.events import Events
from latent_agents.mixture.model import Model
from latent_agents.mixture.plain_em import maximum_likelihood
from latent_gym.data.trajectories import Trajectories

_BIC_PATIENCE = 2


class MarkovMixture(MixtureEstimator):
    """Clusters trajectories by their starts, transitions, actions, rewards and terminations.

    Spectral starts are refined by leave-one-out EM and compared by cross-fitting. Components are numbered by
    falling weight. For a trajectory that was fitted, `predict_proba` leaves out its own counts. Progress goes
    to the logger "latent_gym".

    Args:
        n_components: K, or "auto". Components that end with no trajectory are dropped, with a warning.
        criterion: how "auto" chooses: "cross-fit" (held-out likelihood) or "bic".
        max_components: the most that "auto" may choose.
        use_policy: whether the choice of actions tells components apart. Turn it off if the policy that was
            logged changed over time or depended on the history.
        smoothing: whether components are shrunk towards the pooled model. Without it the fit ends with
            maximum-likelihood EM, which suits comparing likelihoods and is worse at everything else.
        random_state: fixes the fit and `sample`.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        criterion: str = "cross-fit",
        max_components: int = 50,
        use_policy: bool = True,
        smoothing: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.criterion = criterion
        self.max_components = max_components
        self.use_policy = use_policy
        self.smoothing = smoothing
        self.random_state = random_state

    def _fit(
        self,
        trajectories: Trajectories,
        events: Mapping[str, Events],
        pooled: Model,
        rng: np.random.Generator,
    ) -> Fit:
        check_choice("criterion", self.criterion, ("cross-fit", "bic"))
        check_count("max_components", self.max_components, MOST_COMPONENTS)
        most = min(self.max_components, pooled.most_components)
        clusterer = Clusterer(events, pooled, rng, use_policy=self.use_policy, log_level=logging.INFO)

        def as_fit(result: Result) -> Fit:
            if not self.smoothing:
                fit = maximum_likelihood(events, pooled, result.shares, use_policy=self.use_policy)
                return replace(fit, selection=result.tried)
            prints, shares = clusterer.fingerprints[clusterer.distinct], result.shares[clusterer.distinct]
            return Fit(result.model, result.converged, result.tried, prints, shares)

        if self.criterion == "cross-fit":
            auto = self.n_components == "auto"
            return as_fit(clusterer.any_size(most) if auto else clusterer.with_size(int(self.n_components)))
        selection: dict[int, float] = {}
        for size in range(1, most + 1) if self.n_components == "auto" else [int(self.n_components)]:
            fit = as_fit(clusterer.with_size(size))
            found, score = len(fit.model.sizes), -fit.model.bic(events)
            if score > max(selection.values(), default=-np.inf):
                best = fit
            selection[found] = max(score, selection.get(found, score))
            if size >= len(best.model.sizes) + _BIC_PATIENCE:
                break
        return replace(best, selection=selection)
