"""A fitted mixture's counts, as steps that the agent might have taken itself."""

import numpy as np

from latent_agents.mixture.events import Steps
from latent_agents.mixture.laws import Floats, Ints, values_at
from latent_agents.mixture.model import Model
from latent_agents.mixture.online.tallies import BOUNDARY, WeightedSteps, move_key
from latent_gym.data.sequences import ranges


def inherited_steps(model: Model, state_of: Ints, action_of: Ints) -> WeightedSteps:
    """`state_of` and `action_of` turn the model's codes into the agent's."""
    starts, law = model.laws["start"], model.laws["transition"]
    before, action, after = np.unravel_index(law.keys, model.vocabulary.shapes["transition"])
    steps = Steps(before, action, after, 0.0, True)
    ending = np.zeros_like(law.counts)
    if "end" in model.laws:
        ending = values_at(
            model.laws["end"].keys, model.laws["end"].counts, model.vocabulary.keys("end", steps)
        )
    move_of, rewards, chances = _payoffs(model, steps)
    states, actions = state_of[steps.states[move_of]], action_of[steps.actions[move_of]]
    moves = [
        state_of[starts.keys],
        move_key(states, actions, state_of[steps.next_states[move_of]]),
        move_key(states, actions, BOUNDARY),
    ]
    weights = np.vstack([starts.counts, (law.counts - ending)[move_of] * chances, ending[move_of] * chances])
    rewards = np.concatenate([np.full(len(starts.keys), np.nan), rewards, rewards])
    seen = weights.sum(axis=1) > 1e-9
    return WeightedSteps(np.concatenate(moves)[seen], rewards[seen], np.maximum(weights[seen], 0))


def _payoffs(model: Model, steps: Steps) -> tuple[Ints, Floats, Floats]:
    """For each class of reward that a move has had: the move's place, the reward, and its (n, K) chances."""
    count = len(steps.states)
    if "reward" not in model.laws:
        return np.arange(count), np.full(count, np.nan), np.ones((count, 1))
    law, cuts = model.laws["reward"], model.vocabulary.reward_cuts
    rows = law.rows.keys.searchsorted(model.vocabulary.keys("reward", steps) // (law.width + 1))
    sizes = np.bincount(law.rows.of_cell)[rows]
    cells = ranges(law.rows.starts[rows], sizes)
    classes = law.keys[cells] % (law.width + 1)
    # A mean's rounding error must not carry it out of a class that holds one value.
    least, most = np.append(-np.inf, cuts), np.append(np.nextafter(cuts, -np.inf), np.inf)
    rewards = model.reward_values()[cells, 0].clip(least[classes], most[classes])
    chances = law.counts[cells] / np.maximum(law.row_counts[law.rows.of_cell[cells]], 1e-300)
    return np.arange(count).repeat(sizes), rewards, chances
