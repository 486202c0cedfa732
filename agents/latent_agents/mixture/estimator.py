"""What the three estimators share: scikit-learn's calls on a fitted model, saving and loading."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from latent_agents.mixture.events import Events, Vocabulary
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.model import MOST_DENSE_ENTRIES, Component, Model
from latent_gym.data.archive import load_archive, save_archive
from latent_gym.data.files import StrPath
from latent_gym.data.streams import random_stream
from latent_gym.data.trajectories import Trajectories, as_trajectories

MOST_COMPONENTS = 200
_MOST_STEPS = 250_000_000  # A step makes up to eight entries, which must fit 32-bit indices.
_LONGEST = 2**24  # A trajectory's counts must be exact as 32-bit floats.
RandomState = int | np.random.Generator | np.random.RandomState | None


@dataclass(frozen=True)
class Fit:
    """The result of fitting.

    Attributes:
        selection: the score of each number of components tried.
        fingerprints, shares: (M,) sorted and (M, K); the probabilities of these trajectories are not the
            model's, which holds their own counts, but the ones given here.
        attributes: further results, which the estimator shows under these names.
    """

    model: Model
    converged: bool
    selection: dict[int, float] = field(default_factory=dict)
    fingerprints: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    shares: Floats = field(default_factory=lambda: np.empty((0, 0)))
    attributes: dict[str, Any] = field(default_factory=dict)

    def probabilities(self, events: Mapping[str, Events]) -> Floats:
        probabilities = softmax(self.model.log_joint(events), axis=1)
        if len(self.fingerprints):
            prints = self.model.fingerprints(events)
            order = prints.argsort()  # Sorted queries stay in the cache.
            places = np.minimum(self.fingerprints.searchsorted(prints[order]), len(self.fingerprints) - 1)
            known = self.fingerprints[places] == prints[order]
            probabilities[order[known]] = self.shares[places[known]]
        return probabilities


class MixtureEstimator(DensityMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A mixture of Markov chains or MDPs. `X` is anything that `as_trajectories` takes.

    Attributes:
        n_components_: K.
        weights_: (K,) the components' probabilities.
        labels_: (N,) the component of each trajectory given to `fit`.
        states_, actions_: the labels by which components are indexed; chains have no actions.
        selection_: the score of each K tried; higher is better.
        converged_: whether the last iterations met their tolerance.
    """

    format_version: ClassVar[int] = 1
    n_components: int | str
    random_state: RandomState

    @abstractmethod
    def _fit(
        self,
        trajectories: Trajectories,
        events: Mapping[str, Events],
        pooled: Model,
        rng: np.random.Generator,
    ) -> Fit:
        """Fit, given the trajectories' events and their model with one component."""

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the components from unlabelled trajectories."""
        trajectories = _checked(X)
        if self.n_components != "auto":
            check_count("n_components", self.n_components, MOST_COMPONENTS, or_else='"auto" or ')
            if int(self.n_components) > len(trajectories):
                raise ValueError(
                    f"cannot find {self.n_components} clusters in {len(trajectories)} trajectories"
                )
        vocabulary = Vocabulary.of(trajectories)
        events = vocabulary.events(trajectories)
        pooled = Model.pooled(vocabulary, events, trajectories.rewards)
        if self.n_components != "auto" and int(self.n_components) > pooled.most_components:
            raise ValueError(
                f"at most {pooled.most_components} components fit in memory for these data: "
                f"K x (trajectories + distinct outcomes) may be at most {MOST_DENSE_ENTRIES:,}"
            )
        fit = self._fit(trajectories, events, pooled, self._stream("fit"))
        self._adopt(fit, fit.probabilities(events).argmax(axis=1))
        found = np.count_nonzero(np.bincount(self.labels_))
        if self.n_components != "auto" and found < int(self.n_components):
            message = f"fewer clusters were found than asked for: {found} of {self.n_components}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def fit_predict(self, X: Any, y: None = None) -> Ints:
        """(N,) the same as `fit(X).predict(X)`."""
        return self.fit(X).labels_

    def predict(self, X: Any) -> Ints:
        """(N,) each trajectory's likeliest component."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """(N, K) each trajectory's probabilities of coming from each component."""
        events = self._events(X)
        return self._fitted.probabilities(events)

    def score_samples(self, X: Any) -> Floats:
        """(N,) each trajectory's log-likelihood, always finite.

        A state or action unknown to the model is as likely as a known one that never occurred at that point,
        and the step after it is uniform.
        """
        events = self._events(X)
        return np.asarray(logsumexp(self.model_.log_joint(events), axis=1))

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of a trajectory."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better. Outcomes never seen are not parameters."""
        events = self._events(X)
        return self.model_.bic(events)

    def component(self, k: int) -> Component:
        """Component `k`'s start law, transitions, policy and mean rewards."""
        check_is_fitted(self)
        check_count("k", k, self.n_components_ - 1, least=0)
        return self.model_.component(k)

    def sample(self, n_samples: int = 1, length: int | None = None) -> tuple[Trajectories, Ints]:
        """New trajectories and their components. `length` is in steps; by default the mean one fitted."""
        check_is_fitted(self)
        length = round(self.model_.n_steps / self.model_.sizes.sum()) if length is None else length
        check_count("length", length, MOST_DENSE_ENTRIES - 1, least=0)
        check_count("n_samples", n_samples, MOST_DENSE_ENTRIES // (length + 1))
        trajectories = self.model_.sample(n_samples, length, self._stream("sample"))
        return trajectories, np.array(trajectories.labels)

    def save(self, path: StrPath) -> None:
        """Write the fitted estimator to `path`, atomically."""
        check_is_fitted(self)
        fit = self._fitted
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        content = {
            "parameters": self.get_params() | {"random_state": seed},
            "model": fit.model.get_state(),
            "converged": fit.converged,
            "selection": fit.selection,
            "fingerprints": fit.fingerprints,
            "shares": fit.shares,
            "attributes": fit.attributes,
            "labels": self.labels_,
        }
        save_archive(path, type(self).__name__, self.format_version, content)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read what `save` wrote."""
        content = load_archive(path, cls.__name__, cls.format_version)
        estimator = cls(**content.pop("parameters"))
        model, labels = Model.from_state(content.pop("model")), content.pop("labels")
        estimator._adopt(Fit(model, **content), labels)
        return estimator

    def _adopt(self, fit: Fit, labels: Ints) -> None:
        self._fitted, self.model_, self.labels_ = fit, fit.model, labels
        self.n_components_, self.weights_ = len(fit.model.sizes), fit.model.weights
        self.states_, self.actions_ = fit.model.vocabulary.states, fit.model.vocabulary.actions
        self.selection_, self.converged_ = dict(sorted(fit.selection.items())), fit.converged
        for name, value in fit.attributes.items():
            setattr(self, name, value)

    def _events(self, X: Any) -> dict[str, Events]:
        check_is_fitted(self)
        return self.model_.vocabulary.events(_checked(X))

    def _stream(self, purpose: str) -> np.random.Generator:
        if isinstance(self.random_state, np.random.Generator | np.random.RandomState):
            return np.random.default_rng(int.from_bytes(self.random_state.bytes(8)))
        return random_stream(self.random_state, f"mixture {purpose}")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_count(name: str, value: Any, most: int, *, least: int = 1, or_else: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        raise ValueError(f"{name} must be {or_else}an integer from {least} to {most:,}, got {value!r}")


def _checked(X: Any) -> Trajectories:
    trajectories = as_trajectories(X)
    if not len(trajectories):
        raise ValueError("expected at least one trajectory, got none")
    if len(trajectories.states) > _MOST_STEPS or trajectories.lengths.max() > _LONGEST:
        raise ValueError(f"expected at most {_MOST_STEPS:,} steps in all and {_LONGEST:,} in one trajectory")
    return trajectories
