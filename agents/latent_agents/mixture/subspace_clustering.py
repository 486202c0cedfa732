"""The method of Kausik, Tan and Tewari, "Learning Mixtures of Markov Chains and MDPs" (ICML 2023)."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from latent_agents.mixture import graphs
from latent_agents.mixture.crossfit import is_significant
from latent_agents.mixture.estimator import (
    MOST_COMPONENTS,
    Fit,
    MixtureEstimator,
    RandomState,
    check_choice,
    check_count,
)
from latent_agents.mixture.events import Events
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.model import Model
from latent_agents.mixture.plain_em import maximum_likelihood
from latent_agents.mixture.windows import (
    SUBSPACES,
    Distances,
    Windows,
    distances,
    mean_squared_eigenvalues,
    rank_above_noise,
)
from latent_gym.data.trajectories import Trajectories

_MOST_CLUSTERED = 2000
_FEWEST_WINDOWED = 3
_SHRINKAGES = 4.0, 32.0, 256.0
_PATIENCE = 2


class _Attempt(NamedTuple):
    """A clustering, its model, the others' log-likelihoods under that, and everyone's (N, K) shares."""

    threshold: float | None
    model: Model
    scores: Floats
    shares: Floats

    def beats(self, other: "_Attempt") -> bool:
        return is_significant(self.scores - other.scores)


class SubspaceClustering(MixtureEstimator):
    """Subspaces from a third of the trajectories, spectral clustering of the rest, classification, and EM.

    It needs trajectories long enough to visit the frequent states in each quarter. `MarkovMixture` does not.

    Args:
        n_components: K, or "auto".
        criterion: how "auto" chooses: by the "held-out" likelihood of the trajectories that were not
            clustered, or by where the mean squared "eigenvalues" drop to the noise, which never gives 1.
        max_components: the most that "auto" may choose.
        subspace: "estimated", or one of the ablations "random" and "none".
        threshold: the largest distance that joins two trajectories: a number, the first valley of the
            "histogram", or the one of eight whose clusters give the other trajectories most "likelihood".
        min_frequency: the least share of steps that makes a state and action frequent. By default the
            frequent pairs hold a little over half of the steps.
        occupancy_weight, reward_weight: these statistics' shares of the distance. Transitions have the rest.
        refine: whether to end with unsmoothed EM.
        random_state: fixes the fit and `sample`.

    Attributes:
        threshold_: the threshold used, or None for one component.
        eigenvalues_: the mean squared eigenvalues of the frequent pairs, by rank.
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        criterion: str = "held-out",
        max_components: int = 20,
        subspace: str = "estimated",
        threshold: float | str = "histogram",
        min_frequency: float | None = None,
        occupancy_weight: float = 0.0,
        reward_weight: float = 0.0,
        refine: bool = True,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.criterion = criterion
        self.max_components = max_components
        self.subspace = subspace
        self.threshold = threshold
        self.min_frequency = min_frequency
        self.occupancy_weight = occupancy_weight
        self.reward_weight = reward_weight
        self.refine = refine
        self.random_state = random_state

    def _fit(
        self,
        trajectories: Trajectories,
        events: Mapping[str, Events],
        pooled: Model,
        rng: np.random.Generator,
    ) -> Fit:
        weights = self._checked_weights(trajectories)
        auto = self.n_components == "auto"
        most = min(self.max_components, pooled.most_components) if auto else int(self.n_components)
        order = rng.permutation(pooled.fingerprints(events).argsort())  # The input's order has no effect.
        order = order[trajectories.lengths[order] >= 2]
        if len(order) < _FEWEST_WINDOWED:
            message = f"fewer than {_FEWEST_WINDOWED} trajectories have the two steps that windows need"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            return Fit(pooled, True, attributes={"threshold_": None, "eigenvalues_": np.zeros(most + 1)})
        clustered = order[: min(2 * len(order) // 3, _MOST_CLUSTERED)]
        windows = Windows(
            trajectories.take(order), pooled.vocabulary, len(clustered), self.min_frequency, most + 1, rng
        )
        rows = {statistic: windows.rows(statistic) for statistic in weights}
        main_rows = rows[max(weights, key=weights.__getitem__)]
        sizes = list(range(1, most + 1)) if auto else [most]
        if auto and self.criterion == "eigenvalues":
            sizes = [min(most, max(2, rank_above_noise(main_rows, most)))]

        def attempts(size: int) -> Iterator[_Attempt]:
            if size == 1:
                yield _classified(None, clustered, np.zeros_like(clustered), events, pooled)
                return
            gaps = np.sum(
                [weights[name] * distances(rows[name], self.subspace, size, rng) for name in rows], 0
            )
            for threshold in self._thresholds(gaps, size):
                labels = graphs.spectral_labels(gaps, threshold, size, rng)
                yield _classified(threshold, clustered, labels, events, pooled)

        selection: dict[int, float] = {}
        best, best_size = None, 0
        for size in sizes:
            rival = max(attempts(size), key=_total)
            selection[size] = _total(rival)
            if best is None or rival.beats(best):
                best, best_size = rival, size
            if size >= best_size + _PATIENCE:
                break
        assert best is not None
        shown = {"threshold_": best.threshold, "eigenvalues_": mean_squared_eigenvalues(main_rows, most + 1)}
        return replace(self._finished(best, events, pooled), selection=selection, attributes=shown)

    def _thresholds(self, gaps: Distances, size: int) -> list[float]:
        if self.threshold == "likelihood":
            return graphs.quantiles(gaps, size)
        return [graphs.valley(gaps, size) if self.threshold == "histogram" else float(self.threshold)]

    def _finished(self, best: _Attempt, events: Mapping[str, Events], pooled: Model) -> Fit:
        if self.refine:
            return maximum_likelihood(events, pooled, best.shares)
        shrinkage = {family: law.shrinkage for family, law in best.model.laws.items()}
        prints, firsts = np.unique(pooled.fingerprints(events), return_index=True)
        return Fit(pooled.divided(events, best.shares, shrinkage), True, {}, prints, best.shares[firsts])

    def _checked_weights(self, trajectories: Trajectories) -> dict[str, float]:
        """Checks all options. Returns the statistics that count, and their weights."""
        check_choice("criterion", self.criterion, ("held-out", "eigenvalues"))
        check_choice("subspace", self.subspace, SUBSPACES)
        check_count("max_components", self.max_components, MOST_COMPONENTS)
        if not (isinstance(self.threshold, Real) and float(self.threshold) >= 0):
            check_choice("threshold, unless a number from 0,", self.threshold, ("histogram", "likelihood"))
        if self.min_frequency is not None:
            _checked_share("min_frequency", self.min_frequency)
        occupancy = _checked_share("occupancy_weight", self.occupancy_weight)
        reward = _checked_share("reward_weight", self.reward_weight)
        rest = 1 - _checked_share("occupancy_weight + reward_weight", occupancy + reward)
        if reward and trajectories.rewards is None:
            raise ValueError("reward_weight needs trajectories with rewards")
        weights = {"transition": rest, "occupancy": occupancy, "reward": reward}
        return {statistic: weight for statistic, weight in weights.items() if weight}


def _classified(
    threshold: float | None, clustered: Ints, labels: Ints, events: Mapping[str, Events], pooled: Model
) -> _Attempt:
    """Estimate a model from the `labels` of those `clustered`, and classify the others by it."""
    used, labels = np.unique(labels, return_inverse=True)
    shares = np.zeros((round(pooled.sizes[0]), len(used)))
    shares[clustered, labels] = 1
    others = shares.sum(axis=1) == 0

    def attempt(shrinkage: float) -> _Attempt:
        model = pooled.divided(events, shares, dict.fromkeys(events, shrinkage))
        joint = model.log_joint(events)
        posteriors = np.where(others[:, None], softmax(joint, axis=1), shares)
        return _Attempt(threshold, model, logsumexp(joint[others], axis=1), posteriors)

    return max(map(attempt, _SHRINKAGES), key=_total)


def _total(attempt: _Attempt) -> float:
    return float(attempt.scores.sum())


def _checked_share(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, got {value!r}")
    return float(value)
