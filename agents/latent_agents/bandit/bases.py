"""Choosing the coordinates in which the tasks' parameters are taken to be isotropic."""

import numpy as np

from latent_agents.bandit.kernels import Floats
from latent_agents.bandit.statistics import Statistics
from latent_agents.bandit.variances import fit_unshared, is_informative, marginalise, noise_alone
from latent_gym.mdp.checks import finite_array

_REWARDS_A_FEATURE, _LEAST_TASKS = 60, 12  # Enough to compare two bases.
_UNEVEN = 5.0  # Features whose sizes differ by less than this factor are left alone.
_LEAST_REWARDS = 30
_CLEAR_GAIN = 3.0  # In log evidence.


def log_evidence(statistics: Statistics, basis: Floats | None) -> float:
    """How well independent tasks with an isotropic prior on the features x @ basis explain the rewards."""
    enough = _REWARDS_A_FEATURE * statistics.dimension
    some = statistics.take(statistics.thinned(np.arange(len(statistics.gram)), enough, _LEAST_TASKS))
    statistics = (some if is_informative(some) else statistics).transformed(basis)
    variances = fit_unshared(statistics, None)
    marginal = marginalise(statistics, variances.ratio)
    noise = noise_alone(statistics, marginal, variances)
    return float(-(statistics.counts.sum() * np.log(noise) + marginal.log_det) / 2)


def better_units(statistics: Statistics, units: Floats | None) -> Floats | None:
    """The diagonal basis that evens out the features' sizes, or none, or else `units` itself.

    One feature in thousands beside others in fractions would otherwise take up the whole prior.
    """
    sizes = np.sqrt(np.einsum("pii->i", statistics.gram))
    seen = sizes > 0
    evened = (sizes if units is None else sizes * units.diagonal())[seen]
    is_even = evened.max() < _UNEVEN * evened.min()
    if statistics.counts.sum() < _LEAST_REWARDS or (is_even and units is None):
        return units
    others: list[Floats | None] = [] if units is None else [None]
    if not is_even:
        typical = np.median(sizes[seen])
        others.append(np.diag(typical / np.where(seen, sizes, typical)))
    gains = np.array([log_evidence(statistics, other) for other in others]) - log_evidence(statistics, units)
    return others[gains.argmax()] if gains.max() > _CLEAR_GAIN else units


def orthonormal(subspace: Floats, dimension: int) -> Floats:
    """Orthonormal columns with the span of a user's `subspace`."""
    columns = finite_array("subspace", subspace)
    if columns.ndim != 2 or len(columns) != dimension or not columns.any():
        raise ValueError(f"subspace must be a non-zero matrix of shape ({dimension}, r), got {columns.shape}")
    axes, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.ascontiguousarray(axes[:, sizes > 1e-10 * sizes[0]])
