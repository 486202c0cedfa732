"""Replaying ratings as a bandit, with nothing imputed and nothing leaked.

Some users supply the items' features, and others are the tasks. A task is offered only items that its user
really rated and has not yet been served.
"""

import logging
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

from latent_gym.data.streams import random_stream
from latent_gym.envs.bandit.ratings_table import Ratings
from latent_gym.envs.bandit.stepping import Dealer, Offers
from latent_gym.mdp.checks import Floats, Indices, whole_number

_USUAL_TASKS, _USUAL_ARMS, _USUAL_ROUNDS, _USUAL_DIMENSION = 500, 20, 30, 30
_PSEUDO_RATINGS = 5
_LARGEST_RATING = 1e100

logger = logging.getLogger("latent_gym")


class Logs(NamedTuple):
    """One row a rating, in the form that the bandit agents' `fit` takes. Tasks are numbered from 0."""

    tasks: Indices
    features: Floats
    rewards: Floats


class Replay(Dealer):
    """`RatingsBanditEnv` lists the arguments.

    Attributes:
        users: each task's label in the table.
        items: each item's label in the table.
        features: (items, dimension). Column 0 is constant and column 1 is the item's standardised mean.
        rating_mean, rating_scale: a reward r stands for the rating `rating_mean + rating_scale * r`.
    """

    def __init__(
        self,
        ratings: Ratings,
        model_seed: int,
        n_tasks: int | None = None,
        n_arms: int | None = None,
        rounds: int | None = None,
        dimension: int | None = None,
    ) -> None:
        counts = np.bincount(ratings.users)
        served = self._choose_users(counts, random_stream(model_seed, "model"), n_tasks, n_arms, rounds)
        supplies = counts < counts[served].min()
        if supplies.sum() < len(counts) / 2:
            supplies = ~np.isin(np.arange(len(counts)), served)
        known = supplies[ratings.users]
        if np.abs(ratings.values).max() > _LARGEST_RATING:
            raise ValueError(f"ratings must not exceed {_LARGEST_RATING:g} in size")
        if not np.ptp(ratings.values[known]):
            raise ValueError("the users who supply the features gave one and the same rating to everything")
        self.rating_mean = float(ratings.values[known].mean())
        self.rating_scale = float(ratings.values[known].std())
        rewards = (ratings.values - self.rating_mean) / self.rating_scale
        self._known = (np.cumsum(supplies) - 1)[ratings.users[known]], ratings.items[known], rewards[known]
        self.users, self.items = [ratings.user_labels[user] for user in served], ratings.item_labels
        self.features = _item_features(*self._known, len(self.items), dimension).astype(np.float32)
        self.n_tasks, self.dimension = len(served), self.features.shape[1]
        self.n_turns, self.bound = self.n_tasks * self.rounds, float(np.abs(self.features).max())
        own = np.isin(ratings.users, served)
        self._items, self._rewards = ratings.items[own], rewards[own]
        self._ends = np.cumsum(counts[served])
        self._starts = self._ends - counts[served]
        self.rewind()

    def feature_logs(self) -> Logs:
        """The ratings of the users who supplied the features. None of them is a task of the env."""
        users, items, rewards = self._known
        return Logs(users.copy(), self.features[items].astype(np.float64), rewards.copy())

    def rewind(self, *, after_end: bool = False) -> None:
        self._is_repeating = after_end
        # Each task's stretch of the deck holds its served ratings, then those on offer, then the rest.
        self._deck = np.arange(len(self._items))

    def deal(self, turns: Indices, rng: np.random.Generator) -> Offers:
        tasks = turns % self.n_tasks
        places = self._first_unserved(turns) + np.arange(self.n_arms)[:, None]
        for place, drawn in zip(places, rng.integers(places, self._ends[tasks]), strict=True):
            self._swap(place, drawn)
        offered = self._deck[places.T]
        rewards = self._rewards[offered]
        arms = self.features.take(self._items[offered], axis=0)
        return Offers(tasks, arms, rewards, rewards.max(axis=1, keepdims=True) - rewards)

    def record(self, turns: Any, actions: Any) -> None:
        if self._is_repeating:
            self._is_repeating = False
            logger.warning(
                "The replay is over after %d steps. From here it repeats ratings that an agent may remember.",
                self.n_turns,
            )
        first = self._first_unserved(turns)
        self._swap(first, first + actions)

    def _first_unserved(self, turns: Any) -> Any:
        return self._starts[turns % self.n_tasks] + turns // self.n_tasks

    def _swap(self, these: Any, those: Any) -> None:
        self._deck[these], self._deck[those] = self._deck[those], self._deck[these]

    def _choose_users(
        self, counts: Indices, rng: np.random.Generator, n_tasks: Any, n_arms: Any, rounds: Any
    ) -> Indices:
        """The users who rated most. Sizes that were not given shrink to suit a small table."""
        if len(counts) < 4:
            raise ValueError(f"a replay needs ratings from at least 4 users, got {len(counts)}")
        wanted = min(_USUAL_TASKS, len(counts) // 2) if n_tasks is None else n_tasks
        ranking = np.lexsort((rng.random(len(counts)), -counts))
        keenest = ranking[: whole_number("n_tasks", wanted, high=len(counts) - 2)]
        typical = int(np.median(counts[keenest]) if n_tasks is None else counts[keenest].min())
        self.n_arms = whole_number(
            "n_arms", np.clip(typical // 2, 2, _USUAL_ARMS) if n_arms is None else n_arms
        )
        spare = np.clip(typical - self.n_arms + 1, 1, _USUAL_ROUNDS)
        self.rounds = whole_number("rounds", spare if rounds is None else rounds)
        needed = self.n_arms + self.rounds - 1
        served = np.sort(keenest[counts[keenest] >= needed])
        if len(served) < (n_tasks or 1):
            raise ValueError(
                f"{self.rounds} rounds of {self.n_arms} arms take {needed} ratings a user, and {len(served)} "
                "users have so many; lower rounds, n_arms or n_tasks"
            )
        return served


def _item_features(users: Indices, items: Indices, rewards: Floats, n_items: int, dimension: Any) -> Floats:
    """A constant, the shrunken item mean, and the leading singular vectors of what the means leave over."""
    shape = int(users.max()) + 1, n_items
    most = min(shape) + 1
    dimension = whole_number(
        "dimension", min(_USUAL_DIMENSION, most) if dimension is None else dimension, 2, most
    )
    means = np.bincount(items, rewards, n_items) / (np.bincount(items, minlength=n_items) + _PSEUDO_RATINGS)
    residuals = rewards - means[items]
    residuals -= (np.bincount(users, residuals) / np.bincount(users))[users]
    features = np.zeros((dimension, n_items))
    features[0], features[1] = 1, means - means.mean()
    if dimension > 2 and residuals.any():
        start = np.random.default_rng(0).standard_normal(min(shape))
        _, sizes, axes = svds(csr_array((residuals, (users, items)), shape), dimension - 2, v0=start)
        axes *= np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
        axes[sizes < 1e-6 * sizes.max()] = 0  # Rounding alone decides these directions.
        features[2:] = axes[np.argsort(-sizes)]
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    features /= np.where(lengths > 1e-12, lengths, np.inf)
    return np.ascontiguousarray(features.T / np.sqrt(np.sum(features**2) / n_items))
