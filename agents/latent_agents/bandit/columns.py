"""Variational Bayes for what the tasks share: theta_p = w_0 + W a_p + delta_p, with a_p ~ N(0, I).

Each column w_j has the prior N(0, v_j I). Learning v_j switches unneeded columns off, which selects the rank.
Column 0 is the shared mean: its coefficient is fixed at 1. Below, H_p and h_p are X'KX and X'Ky of
`variances.Marginal`, and s^2 is the noise variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from latent_agents.bandit.kernels import Floats, inverse_factors
from latent_agents.bandit.variances import Centres, Marginal, Variances

MAX_RANK = 40
_LEAST_SUPPORT = 0.02  # A column goes when the data settle fewer of its entries.
_EDGE_SHARE = 0.9  # A direction is tried a little before it is certain.
_MAX_NEW = 3  # Columns at a time, or as many as there are already.
_WIDEST_PRIOR = 1e12


class Columns(NamedTuple):
    """The columns' means (k, d), posterior covariances (k, d, d) and prior variances v_j (k,)."""

    means: Floats
    covariances: Floats
    relevances: Floats

    def breadth(self, variances: Variances) -> float:
        """The mean square of an entry of a task's parameters."""
        return float(np.sum(self.means**2) / self.means.shape[1] + variances.ratio * variances.noise)

    @classmethod
    def none(cls, dimension: int) -> "Columns":
        """Only a shared mean, which is zero."""
        return cls(np.zeros((1, dimension)), np.zeros((1, dimension, dimension)), np.zeros(1))


class ColumnFit:
    """Coordinate ascent on the columns and the tasks' coefficients, for fixed variances."""

    def __init__(self, columns: Columns, marginal: Marginal, variances: Variances) -> None:
        self._marginal, self._noise = marginal, variances.noise
        self._flat_gram = marginal.gram.reshape(len(marginal.gram), -1)
        self._scores = variances.centring @ marginal.cross
        self._means, self._covariances, self._relevances = (part.copy() for part in columns)
        self._pulls = self._pull(self._means)
        # Rounding leaves errors near 1e-16 / ratio in H_p, which a wider prior would magnify past 1.
        self._widest = _WIDEST_PRIOR * variances.ratio / len(marginal.gram)
        self._support = np.zeros(len(self._means))
        self._update_coefficients()

    @property
    def columns(self) -> Columns:
        """The columns as they stand."""
        return Columns(self._means, self._covariances, self._relevances)

    @property
    def settled_entries(self) -> float:
        """How many entries of W the data settled in the last sweep."""
        return float(self._support[1:].sum())

    def propose(self) -> None:
        """Add columns along which the tasks' residuals vary more than chance explains."""
        n_tasks, dimension = self._scores.shape
        room = min(MAX_RANK, n_tasks - 1, dimension - 1) + 1 - len(self._means)
        if room <= 0:
            return
        residuals = self._scores - (self._coefficients[:, None] @ self._pulls)[:, 0]
        expected = self._marginal.gram.sum(0) * self._noise
        padded = expected + 0.01 * np.trace(expected) / dimension * np.eye(dimension)
        excess, directions = eigh(residuals.T @ residuals, padded)
        explored = np.vdot(directions, expected @ directions)
        chance = (1 + np.sqrt(explored / n_tasks)) ** 2  # The edge of the Marchenko-Pastur law.
        count = min(room, max(_MAX_NEW, len(self._means)), np.sum(excess > _EDGE_SHARE * chance))
        if not count:
            return
        directions = directions.T[-count:]
        pulls = self._pull(directions)
        reach = np.sum(pulls * directions, axis=2)
        floor = self._noise * reach.sum(0)
        surplus = np.maximum(np.sum((residuals @ directions.T) ** 2, axis=0) - floor, 0.1 * floor)
        lengths = np.sqrt(surplus / np.sum(reach**2, axis=0))[:, None]
        self._means = np.vstack([self._means, lengths * directions])
        self._pulls = np.hstack([self._pulls, lengths * pulls])
        self._covariances = np.vstack([self._covariances, np.zeros((count, dimension, dimension))])
        self._relevances = np.append(self._relevances, np.mean(self._means[-count:] ** 2, axis=1))
        self._update_coefficients()

    def sweep(self) -> float:
        """Update everything once. Returns how far the centres moved, in standard errors a column entry."""
        before = self._fitted()
        self._regauge()
        support = self._support = self._update_columns()
        self._relevances = np.sum(self._means**2, axis=1) / np.maximum(support, _LEAST_SUPPORT / 20)
        kept = (support >= _LEAST_SUPPORT) | (np.arange(len(support)) == 0)
        if not kept.all():
            self._means, self._covariances, self._relevances = (part[kept] for part in self.columns)
            self._pulls = self._pulls[:, kept]
        self._update_coefficients()
        means, pulls = (new - old for new, old in zip(self._fitted(), before, strict=True))
        return float(np.sqrt(abs(np.vdot(means, pulls)) / (self._noise * self._means.size)))

    def centres(self, mean_variance: float) -> Centres:
        """The tasks' centres w_0 + W a_p, with their uncertainty.

        The shared mean can often stand in for an offset. `mean_variance` is its prior variance in that role.
        """
        gram, free_pulls, (means, pulls) = self._marginal.gram, self._pulls[:, 1:], self._fitted()
        squares = np.einsum("pjj->jp", self._moments())
        ridge, reach = self._noise / mean_variance, self._marginal.cross[:, 1].sum(0)
        stand_in = np.linalg.solve(gram.sum(0) + ridge * np.eye(len(reach)), reach)
        return Centres(
            means,
            pulls,
            doubt=np.vdot(self._spreads, free_pulls @ self._means[1:].T)
            + np.vdot(self._covariances, squares @ self._flat_gram),
            pull_doubt=np.vdot(self._spreads, free_pulls @ free_pulls.mT)
            + np.vdot(self._covariances, squares @ (gram @ gram).reshape(len(gram), -1)),
            offset_overlap=stand_in @ reach,
            pull_overlap=stand_in @ ((self._scores - pulls).sum(0) - ridge * self._means[0]),
        )

    def _fitted(self) -> tuple[Floats, Floats]:
        return self._coefficients @ self._means, (self._coefficients[:, None] @ self._pulls)[:, 0]

    def _moments(self) -> Floats:
        """E[a_p a_p'] for each task, with the shared mean's coefficient."""
        moments = self._coefficients[:, :, None] * self._coefficients[:, None]
        moments[:, 1:, 1:] += self._spreads
        return moments

    def _pull(self, vectors: Floats) -> Floats:
        """H_p v for each task and each row v, shape (tasks, rows, d)."""
        return vectors @ self._marginal.gram

    def _update_coefficients(self) -> None:
        """a_p ~ N(V_p (W'h_p - W'H_p w_0) / s^2, V_p), where V_p^-1 = I + E[W'H_p W] / s^2."""
        n_columns = len(self._means)
        energy = self._pulls @ self._means.T / self._noise
        doubt = self._flat_gram @ self._covariances.reshape(n_columns, -1).T / self._noise
        self._spreads = np.linalg.inv(energy[:, 1:, 1:] + (1 + doubt[:, 1:, None]) * np.eye(n_columns - 1))
        drive = self._scores @ self._means[1:].T / self._noise - energy[:, 1:, 0]
        self._coefficients = np.ones((len(drive), n_columns))
        self._coefficients[:, 1:] = (self._spreads @ drive[:, :, None])[:, :, 0]

    def _regauge(self) -> None:
        """Mix the free columns so that they are orthogonal and their coefficients white.

        No prediction changes, but coordinate ascent would take hundreds of sweeps to make this move.
        """
        free, means = self._coefficients[:, 1:], self._means[1:]
        root = np.linalg.cholesky(free.T @ free / len(free) + self._spreads.mean(0))
        mixing = root @ np.linalg.eigh(root.T @ means @ means.T @ root)[1][:, ::-1]
        inverse = np.linalg.inv(mixing)
        self._coefficients[:, 1:] = free @ inverse.T
        self._spreads = inverse @ self._spreads @ inverse.T
        self._means[1:] = mixing.T @ means
        self._pulls[:, 1:] = mixing.T @ self._pulls[:, 1:]
        self._relevances[1:] = mixing.T**2 @ self._relevances[1:]

    def _update_columns(self) -> Floats:
        """Solve for one column at a time. Returns how many of each column's entries the data settle."""
        n_columns, dimension = self._means.shape
        moments = self._moments()
        loads = (np.einsum("pjj->jp", moments) @ self._flat_gram).reshape(-1, dimension, dimension)
        scale = np.minimum(self._relevances / self._noise, self._widest)[:, None, None]
        factors, _ = inverse_factors(loads * scale, np.eye(dimension))
        gains = factors.mT @ factors * scale
        drives = self._coefficients.T @ self._scores
        for j in range(n_columns):
            explained = moments[:, j].ravel() @ self._pulls.reshape(-1, dimension)
            self._means[j] = gains[j] @ (drives[j] - explained + loads[j] @ self._means[j])
            self._pulls[:, j] = self._marginal.gram @ self._means[j]
        self._covariances = gains * self._noise
        return np.asarray(np.einsum("jab,jab->j", gains, loads))
