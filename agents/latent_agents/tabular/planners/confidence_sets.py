"""UCRL2's planner (Jaksch, Ortner and Auer, 2010): the best model within textbook confidence sets."""

import numpy as np

from latent_agents.tabular.counts import END, Floats
from latent_agents.tabular.model import Model
from latent_agents.tabular.planners.value_iteration import iterate_values

_DELTA = 0.05
_ROUNDS = 8


def extended_value_iteration(model: Model, values: Floats, sweeps: int, rng: np.random.Generator) -> Floats:
    """Alternate between the most hopeful model for the current ranking of states, and that model's values.

    For a pair tried n times in t steps, the L1 radius is sqrt(14 K ln(2 A t / 0.05) / n), and the reward
    radius is sqrt(3.5 ln(2 K A t / 0.05) / n) of the reward range.
    """
    n_states, n_actions = model.visits.shape
    visits = np.maximum(model.visits.ravel(), 1)
    confidence = 2 * n_actions * max(1, model.visits.sum()) / _DELTA
    shift = np.minimum(1, np.sqrt(14 * n_states * np.log(confidence) / visits) / 2)
    bonus = np.sqrt(3.5 * np.log(n_states * confidence) / visits) * (model.best_reward - model.least_reward)
    rewards = np.minimum(model.best_reward, model.mean_rewards.ravel() + bonus)
    rewards[model.visits.ravel() == 0] = model.best_reward
    for _ in range(_ROUNDS):
        ranking = np.argsort(values[: n_states + model.episodic])
        index = iterate_values(_shifted(model, values, shift, rewards), values, sweeps)
        if (np.diff(values[ranking]) >= 0).all():
            break
    return index


def _shifted(model: Model, values: Floats, shift: Floats, rewards: Floats) -> Model:
    """Move `shift` of each pair's probability from its worst successors to the best state."""
    order = np.lexsort((values[model.targets], model.pairs))
    pairs, probabilities = model.pairs[order], model.probabilities[order]
    up_to_here = np.cumsum(probabilities) - (np.cumsum(model.visits.ravel() > 0) - 1)[pairs]
    best = int(values[: len(model.visits) + model.episodic].argmax())
    all_pairs = np.concatenate([pairs, np.arange(len(shift))])
    return model._replace(
        pairs=all_pairs,
        targets=np.concatenate(
            [model.targets[order], np.full(len(shift), END if best == len(model.visits) else best)]
        ),
        probabilities=np.concatenate([np.clip(up_to_here - shift[pairs], 0, probabilities), shift]),
        rewards=rewards[all_pairs],
    )
