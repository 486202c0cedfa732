"""Posterior sampling: plan in one model drawn from those that fit the data."""

import numpy as np

from latent_agents.tabular.counts import END, Floats
from latent_agents.tabular.model import Model
from latent_agents.tabular.planners.denoising import denoised
from latent_agents.tabular.planners.value_iteration import iterate_values


def posterior_sampling(model: Model, values: Floats, sweeps: int, rng: np.random.Generator) -> Floats:
    """Draw each pair's outcome law from a Dirichlet with prior mass 1.

    The prior's mass goes to one random successor with one random reward, which keeps the draw sparse.
    """
    model = denoised(model)
    visits = model.visits.ravel()
    pairs = np.concatenate([model.pairs, np.arange(len(visits))])
    weights = rng.standard_gamma(
        np.concatenate([model.probabilities * visits[model.pairs], np.ones(len(visits))])
    )
    errors = rng.standard_normal(len(visits)) * np.sqrt(model.noise.ravel() / (visits + 1))
    guessed_targets = rng.integers(END if model.episodic else 0, len(model.visits), len(visits))
    guessed_rewards = rng.uniform(model.least_reward, model.best_reward, len(visits))
    drawn = model._replace(
        pairs=pairs,
        targets=np.concatenate([model.targets, guessed_targets]),
        probabilities=weights / np.bincount(pairs, weights)[pairs],
        rewards=np.concatenate([model.rewards + errors[model.pairs], guessed_rewards]),
    )
    return iterate_values(drawn, values, sweeps)
