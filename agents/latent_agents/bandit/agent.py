"""What the linear bandit agents share: a Gaussian belief for each task, and when to fit its prior again."""

import copy
import math
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from latent_agents.bandit.beliefs import Posterior, ridge_posterior
from latent_agents.bandit.kernels import AUTOMATIC, FAULT, LARGEST, Floats, Ints, choose_arms, learn_rewards
from latent_agents.bandit.offers import OfferReader, Offers
from latent_agents.bandit.records import Records
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import Variances, is_informative
from latent_agents.base import BaseAgent, checked_outcomes
from latent_gym.data.streams import random_stream
from latent_gym.mdp.checks import finite_array, real_number, whole_number

_REFIT_GROWTH = 1.2  # Of the number of rewards, between fits of the prior.
_REFIT_NEWS = 0.5  # Or the mean growth of the logarithms of the tasks' counts.
_REVIEW_GROWTH = 1.5  # Of one task's count, between fresh workings of its belief.
_CHUNK_NUMBERS = 100_000  # Beliefs are worked out in chunks that stay in the processor's cache.
_NO_DRAWS = np.empty((0, 0))
_RANGE = f"must be finite, and at most {LARGEST:g} in size"


class ArmScores(NamedTuple):
    """For each arm: the expected reward, its standard error, and the score that `act` maximises."""

    mean: Floats
    uncertainty: Floats
    score: Floats


class LinearBanditAgent(BaseAgent):
    """Plays by upper confidence bounds or Thompson sampling. A subclass says how the prior is fitted."""

    _thompson = False
    _first_weight = 0.0  # The least bonus in a task's first round, in standard errors.

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        *,
        seed: int | None,
        autoreset_mode: AutoresetMode | str | None,
        alpha: float | None,
        horizon: int | None,
    ) -> None:
        super().__init__(observation_space, action_space, seed=seed, autoreset_mode=autoreset_mode)
        self._reader = OfferReader(observation_space, action_space)
        self._alpha = None if alpha is None else real_number("alpha", alpha, high=LARGEST)
        self._horizon = None if horizon is None else whole_number("horizon", horizon, high=10**15)
        self._records = Records.empty(self._reader.n_tasks, self._reader.dimension)
        self._predict_rng = random_stream(seed, "predict")
        self._basis: Floats | None = None  # The prior is about the features x @ basis.
        self._variances = Variances(noise=1.0, ratio=1.0)
        self._is_fitted = False
        self._rewards_left, self._news_left = 1.0, math.inf  # Until the next fit.
        self._follows_an_end = True
        np.fill_diagonal(self._records.factors[-1], 1.0)

    @property
    def noise(self) -> float:
        """The estimated standard deviation of the rewards' noise; 1 until a reward shows the scale."""
        return math.sqrt(self._variances.noise)

    @property
    def offset(self) -> float:
        """The estimated reward of an all-zero arm, the same for all tasks."""
        return self._variances.offset

    @property
    def parameters(self) -> Floats:
        """Each task's estimated parameter vector, shape (tasks, d)."""
        means, counts = self._records.means, self._records.statistics.counts
        return np.where(counts[:-1, None] > 0, means[:-1], means[-1])

    def act(self, obs: Any) -> Any:
        offers = self._reader.offers(obs)
        return self._actions(offers, self._explore(offers, self._rng))

    def scores(self, obs: Any) -> ArmScores:
        """Three arrays of shape (K,), or (n, K) for a batch. A masked arm scores -inf. Changes nothing.

        Under Thompson sampling, the scores are those of the draw that the next `act` will make.
        """
        offers = self._reader.offers(obs)
        table = self._choose(offers, copy.deepcopy(self._rng) if self._thompson else self._rng)[1]
        return ArmScores(*(table[:, 0] if offers.is_single else table))

    def observe(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any = None,
        terminated: Any = False,
        truncated: Any = False,
    ) -> None:
        """Learn from one decision or a batch, however late and in any order. Bad input changes nothing."""
        offers = self._reader.offers(obs)
        choices = self._reader.choices(action, offers)
        if offers.is_single and isinstance(reward, float):
            return self._learn(offers, choices, np.array((reward,)))
        rewards, terminated, truncated = checked_outcomes(len(choices), reward, terminated, truncated)
        if offers.is_single or next_obs is None:
            return self._learn(offers, choices, rewards)
        ends = bool(terminated.any() or truncated.any())
        if ends or self._follows_an_end:
            autoreset = copy.deepcopy(self._autoreset)  # Learning may yet refuse the batch.
            real, _ = autoreset.sound_rows(obs, rewards, next_obs, terminated, truncated)
            offers = offers._replace(tasks=offers.tasks[real], arms=offers.arms[real])
            self._learn(offers, choices[real], rewards[real])
            self._autoreset, self._follows_an_end = autoreset, ends
            return None
        return self._learn(offers, choices, rewards)

    def fit(self, tasks: ArrayLike, features: ArrayLike, rewards: ArrayLike) -> Self:
        """Learn from logs, on top of all learned so far: task ids (n,), chosen arms (n, d), rewards (n,)."""
        offers = self._reader.logs(tasks, features)
        values = np.array(finite_array("rewards", rewards, offers.tasks.shape))
        self._add(offers, np.zeros_like(offers.tasks), values, logged=True)
        self._refit(thorough=True)
        return self

    def add_tasks(self, count: int = 1) -> Ints:
        """Make room for more tasks than the space had, and return their ids. It copies the agent's arrays."""
        reader, space = self._reader, self.observation_space
        if not (reader.has_tasks and isinstance(space, spaces.Dict)):
            raise ValueError("the observations have no 'task', so there can be only one")
        self._records = self._records.extended(whole_number("count", count))
        tasks = spaces.Discrete(reader.n_tasks + count, start=reader.first_task)
        self.observation_space = spaces.Dict({**space.spaces, "task": tasks})
        self._reader = OfferReader(self.observation_space, self.action_space)
        return np.arange(count) + reader.first_task + reader.n_tasks

    @abstractmethod
    def _fit_prior(self, tasks: Ints, thorough: bool) -> None:
        """Set `_variances`, and perhaps `_basis`, from the records of `tasks`, which all have data."""

    def _posterior(self, statistics: Statistics, tasks: Ints) -> Posterior:
        """The beliefs that follow from the prior and from these statistics of x @ basis."""
        return ridge_posterior(statistics, self._variances)

    def _explore(self, offers: Offers, rng: np.random.Generator) -> Ints:
        return self._choose(offers, rng)[0]

    def _choose(self, offers: Offers, rng: np.random.Generator | None) -> tuple[Ints, Floats]:
        """With no `rng`, the choice is greedy."""
        records, draws = self._records, _NO_DRAWS
        if self._thompson and rng:
            stream = rng.bit_generator.state
            draws = rng.standard_normal((len(offers.tasks), self._reader.dimension))
        alpha = 0.0 if rng is None else AUTOMATIC if self._alpha is None else self._alpha
        choices, table = choose_arms(
            offers.tasks,
            offers.arms,
            offers.allowed,
            draws,
            records.totals,
            records.returns,
            records.means,
            records.factors,
            self._variances.offset,
            math.sqrt(self._variances.noise),
            alpha,
            self._first_weight if self._is_fitted else 0.0,
            float(self._horizon or 0),
        )
        if FAULT in choices.tolist():
            if self._thompson and rng:
                rng.bit_generator.state = stream
            if len(offers.allowed) and not offers.allowed.any(axis=1).all():
                raise ValueError("the mask allows no arm")
            raise ValueError(f"the arms' features {_RANGE}")
        return choices, table

    def _actions(self, offers: Offers, choices: Ints) -> Any:
        return (choices.item() if offers.is_single else choices) + self._reader.first_action

    def _predict(self, obs: Any, deterministic: bool) -> Any:
        offers = self._reader.offers(obs)
        choices = self._choose(offers, None)[0] if deterministic else self._explore(offers, self._predict_rng)
        return self._actions(offers, choices)

    def _learn(self, offers: Offers, choices: Ints, rewards: Floats) -> None:
        some_are_due = self._add(offers, choices, rewards, logged=False)
        if self._rewards_left <= 0 or self._news_left <= 0 or not self._is_fitted:
            self._refit(thorough=False)
        elif some_are_due:
            tasks = np.unique(offers.tasks)
            self._review(tasks[self._records.totals[tasks, 1, 1] >= self._records.reviews[tasks]])

    def _add(self, offers: Offers, choices: Ints, rewards: Floats, *, logged: bool) -> bool:
        news, due = learn_rewards(
            offers.tasks, offers.arms, choices, rewards, *self._records, self._variances.offset
        )
        if due == FAULT:
            raise ValueError(f"rewards and the chosen arms' features {_RANGE}")
        self._rewards_left -= len(rewards)
        self._news_left -= news
        return due > 0

    def _refit(self, thorough: bool) -> None:
        statistics = self._records.statistics
        if not is_informative(statistics):
            return
        tasks = np.flatnonzero(statistics.counts)
        self._fit_prior(tasks, thorough)
        self._review(np.append(tasks, self._reader.n_tasks))
        self._is_fitted = True
        self._rewards_left = (_REFIT_GROWTH - 1) * float(statistics.counts.sum())
        self._news_left = _REFIT_NEWS * len(tasks)

    def _review(self, tasks: Ints) -> None:
        """Work the tasks' beliefs out afresh from their statistics."""
        records, size = self._records, max(1, _CHUNK_NUMBERS // self._reader.dimension**2)
        for start in range(0, len(tasks), size):
            chunk = tasks[start : start + size]
            statistics = records.statistics.take(chunk).transformed(self._basis)
            posterior = self._posterior(statistics, chunk).lifted(self._basis)
            records.means[chunk], records.factors[chunk] = posterior.means, posterior.factors
            records.reviews[chunk] = _REVIEW_GROWTH * statistics.counts + 1

    def _get_options(self) -> dict[str, Any]:
        return {"alpha": self._alpha, "horizon": self._horizon}

    def _get_state(self) -> dict[str, Any]:
        return {
            "records": self._records._asdict(),
            "predict_rng": self._predict_rng,
            "basis": self._basis,
            "variances": self._variances._asdict(),
            "schedule": [self._is_fitted, self._rewards_left, self._news_left, self._follows_an_end],
        }

    def _set_state(self, state: dict[str, Any]) -> None:
        for name, array in self._records._asdict().items():  # The kernels trust these shapes.
            array[...] = finite_array(f"the saved {name}", state["records"][name], array.shape)
        self._predict_rng, self._basis = state["predict_rng"], state["basis"]
        self._variances = Variances(**state["variances"])
        self._is_fitted, self._rewards_left, self._news_left, self._follows_an_end = state["schedule"]
