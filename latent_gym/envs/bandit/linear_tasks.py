"""Made-up linear bandits whose parameters share a subspace."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from latent_gym.data.streams import random_stream
from latent_gym.envs.bandit.stepping import MAX_NUMBERS, Dealer, Offers
from latent_gym.envs.problem import chosen
from latent_gym.mdp.checks import Floats, Indices, finite_array, real_number, whole_number, within_limit

MAX_DIMENSION = 5_000
_NEIGHBOUR_CORRELATION = 0.9
_BOUND_IN_DEVIATIONS = 8


class LinearTasks(Dealer):
    """Task p pays x . parameters[p] + noise for the arm x. `MultiTaskLinearBanditEnv` lists the arguments.

    Attributes:
        subspace: (d, rank), with orthonormal columns.
        parameters: (n_tasks, d), unit rows. The last `n_outliers` are orthogonal to the subspace.
        fixed_arms: (n_arms, d) if the arms never change, or else None.
    """

    def __init__(
        self,
        model_seed: int,
        n_tasks: int = 50,
        dimension: int = 50,
        rank: int | None = None,
        n_arms: int = 20,
        noise: float = 0.1,
        arms: str = "fresh",
        n_outliers: int = 0,
        leak: float = 0.0,
        arrivals: str | Sequence[float] = "turns",
        click_rate: float | None = None,
    ) -> None:
        self.n_tasks, self.n_arms = whole_number("n_tasks", n_tasks), whole_number("n_arms", n_arms)
        self.dimension = whole_number("dimension", dimension, high=MAX_DIMENSION)
        within_limit("parameters (n_tasks x dimension)", self.n_tasks * self.dimension, MAX_NUMBERS)
        within_limit("features in one offer (n_arms x dimension)", self.n_arms * self.dimension, MAX_NUMBERS)
        self.rank = min(3, self.dimension) if rank is None else whole_number("rank", rank, high=dimension)
        self.noise = real_number("noise", noise, high=1e12)
        self.n_outliers = whole_number("n_outliers", n_outliers, 0, n_tasks)
        self.click_rate = (
            None if click_rate is None else real_number("click_rate", click_rate, 1e-6, 1 - 1e-6)
        )
        self.bound = max(1.0, _BOUND_IN_DEVIATIONS / math.sqrt(dimension))
        self._arrival_sums = _arrival_sums(arrivals, self.n_tasks)
        chosen("arms", arms, dict.fromkeys(["fresh", "correlated", "fixed"]))
        self._mixing = _correlating(dimension) if arms == "correlated" else None
        self.fixed_arms: NDArray[np.float32] | None = None
        if arms == "fixed":
            drawn = random_stream(model_seed, "arms").standard_normal((n_arms, dimension))
            self.fixed_arms = _unit(drawn).astype(np.float32)
        self.subspace = np.linalg.qr(random_stream(model_seed, "model").normal(size=(dimension, self.rank)))[
            0
        ]
        self.parameters = self._draw_parameters(model_seed, real_number("leak", leak))

    def deal(self, turns: Indices, rng: np.random.Generator) -> Offers:
        tasks = turns % self.n_tasks
        if self._arrival_sums is not None:
            tasks = self._arrival_sums.searchsorted(rng.random(len(turns)), side="right")
        arms = self._draw_arms(len(turns), rng)
        means = np.einsum("nkd,nd->nk", arms, self.parameters[tasks])
        # One draw a decision, whichever arm is chosen, so that all agents meet the same luck.
        if self.click_rate is None:
            rewards = means + self.noise * rng.standard_normal((len(turns), 1))
        else:
            means = 1 / (1 + (1 / self.click_rate - 1) * np.exp(-math.sqrt(self.dimension) * means))
            rewards = (rng.random((len(turns), 1)) < means).astype(np.float64)
        return Offers(tasks, arms, rewards, means.max(axis=1, keepdims=True) - means)

    def _draw_arms(self, count: int, rng: np.random.Generator) -> NDArray[np.float32]:
        if self.fixed_arms is not None:
            return np.tile(self.fixed_arms, (count, 1, 1))
        arms = rng.standard_normal((count * self.n_arms, self.dimension), np.float32)
        if self._mixing is not None:
            arms = arms @ self._mixing
        arms *= self.dimension**-0.5
        return arms.clip(-self.bound, self.bound, out=arms).reshape(count, self.n_arms, -1)

    def _draw_parameters(self, model_seed: int, leak: float) -> Floats:
        """Each part has its own stream, so that more tasks or an outlier leave the others as they were."""
        coefficients = random_stream(model_seed, "tasks").standard_normal((self.n_tasks, self.rank))
        inside = _unit(coefficients) @ self.subspace.T
        if not (leak or self.n_outliers):
            return np.asarray(inside)
        if self.rank == self.dimension:
            raise ValueError("n_outliers and leak need a rank below the dimension: nothing lies outside")
        outside = random_stream(model_seed, "outliers").standard_normal(inside.shape)
        outside = _unit(outside - outside @ self.subspace @ self.subspace.T)
        shares = np.where(np.arange(self.n_tasks) < self.n_tasks - self.n_outliers, leak, 1.0)[:, None]
        return np.asarray(np.sqrt(1 - shares) * inside + np.sqrt(shares) * outside)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _correlating(dimension: int) -> NDArray[np.float32]:
    distances = np.abs(np.subtract.outer(np.arange(dimension), np.arange(dimension)))
    return np.linalg.cholesky(_NEIGHBOUR_CORRELATION**distances).T.astype(np.float32)


def _arrival_sums(arrivals: Any, n_tasks: int) -> Floats | None:
    """The running sums of the tasks' chances to be next; None if they take turns."""
    if isinstance(arrivals, str):
        exponent = chosen("arrivals", arrivals, {"turns": None, "uniform": 0.0, "zipf": -1.0})
        if exponent is None:
            return None
        arrivals = np.arange(1, n_tasks + 1) ** exponent
    rates = finite_array("arrivals", arrivals, (n_tasks,))
    if rates.min() < 0 or not rates.any():
        raise ValueError("the rates in arrivals must not be negative, and one must be positive")
    sums = np.cumsum(rates / rates.max())
    return np.asarray(sums / sums[-1])
