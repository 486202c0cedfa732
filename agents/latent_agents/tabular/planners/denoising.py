"""Sharing evidence about noisy rewards between outcomes.

In many tasks most steps pay the same, such as nothing or a fixed cost. Under noise it would take thousands
of tries to learn that for each pair alone, but all pairs together show it at once.
"""

import math

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import Floats
from latent_agents.tabular.model import Model

_TELLING_VISITS = 6
_NOISY_SHARE = 0.8
_EM_STEPS = 8
_USUAL_SHARE = 0.8


def denoised(model: Model) -> Model:
    """Shrink rewards and their noise by empirical Bayes, if most outcomes are noisy and pay alike.

    The prior on an outcome's mean reward is a spike at one common value plus a Gaussian around it.
    """
    visits, noise = model.visits.ravel(), model.noise.ravel()
    telling = visits >= _TELLING_VISITS
    if np.count_nonzero(noise[telling]) <= _NOISY_SHARE * np.count_nonzero(telling):
        return model
    counts = model.probabilities * visits[model.pairs]
    variance = noise @ visits / (visits.sum() - len(counts))
    common, usual = _fit_spike(model.rewards, variance / counts, float(np.median(model.rewards)))
    if usual.mean() < _USUAL_SHARE:
        return model
    usual[(telling & (noise == 0))[model.pairs]] = 0
    offsets = model.rewards - common
    doubts = (1 - usual) * (noise[model.pairs] + usual * offsets**2 * counts)
    rewards = model.rewards - usual * offsets
    doubts = np.bincount(model.pairs, model.probabilities * doubts, len(noise)).astype(np.float64)
    return model._replace(
        rewards=rewards,
        noise=doubts.reshape(model.noise.shape),
        best_reward=min(model.best_reward, float(rewards.max()) + math.sqrt(variance) / 2),
    )


def _fit_spike(means: Floats, errors: Floats, start: float) -> tuple[float, Floats]:
    """The common value, and each mean's probability of being that value. `errors` are variances."""
    usual = np.empty(len(means))
    return _expectation_maximisation(means, errors, start, float(means.var()), usual), usual


@lean_kernel
def _expectation_maximisation(
    means: Floats, errors: Floats, common: float, spread: float, usual: Floats
) -> float:
    odds = 1.0  # Of the Gaussian against the spike.
    for _ in range(_EM_STEPS):
        precision = pull = others = squares = 1e-300
        for outcome in range(len(means)):
            error, offset = errors[outcome], means[outcome] - common
            trust = spread / (spread + error)
            against = (
                odds
                * math.sqrt(error / (spread + error))
                * math.exp(min(50.0, trust * offset * offset / error / 2))
            )
            usual[outcome] = share = 1 / (1 + against)
            precision, pull = precision + share / error, pull + share * offset / error
            others += 1 - share
            squares += (1 - share) * ((trust * offset) ** 2 + trust * error)
        common, spread = common + pull / precision, squares / others
        odds = (others + 1) / (len(means) - others + 1)
    return common
