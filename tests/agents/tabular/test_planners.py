import numpy as np
import pytest
from scipy.optimize import linprog

from latent_agents.tabular.counts import END
from latent_agents.tabular.experience import Experience
from latent_agents.tabular.model import estimate_model
from latent_agents.tabular.planners.confidence_sets import extended_value_iteration
from latent_agents.tabular.planners.denoising import denoised
from latent_agents.tabular.planners.optimism import optimism
from latent_agents.tabular.planners.sampling import posterior_sampling
from latent_agents.tabular.planners.value_iteration import iterate_values


def model_of(steps, n_states, n_actions):
    experience = Experience(n_actions)
    experience.add(np.array(steps, float), n_states)
    return estimate_model(experience.counts, np.ones((n_states, n_actions), bool), experience.reward_range)


def random_model(seed, n_steps, first_target=0):
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(5, size=n_steps), rng.integers(3, size=n_steps)
    laws = rng.dirichlet(np.ones(5 - first_target), (5, 3)).cumsum(axis=2)[states, actions]
    targets = (rng.random((n_steps, 1)) > laws).sum(axis=1) + first_target
    rewards = rng.random(n_steps) < rng.random((5, 3))[states, actions]
    return model_of(np.column_stack([states, actions, targets, rewards]), 5, 3)


@pytest.mark.parametrize("seed", range(3))
def test_episodic_values_solve_the_linear_program(seed):
    model, values = random_model(seed, 2000, END), np.zeros(6)
    iterate_values(model, values, 10_000)
    moves = 0.99 * model.transitions.toarray()[:, :, :5] - np.eye(5)[:, None]
    exact = linprog(np.ones(5), moves.reshape(15, 5), -model.mean_rewards.ravel(), bounds=(None, None)).x
    assert values[:5] == pytest.approx(exact, abs=0.01)


def test_a_periodic_chain_has_gain_one_half():
    model, values = model_of([(0, 0, 1, 1), (1, 0, 0, 0)], 2, 1), np.zeros(3)
    index = iterate_values(model, values, 1000)
    assert index[:, 0] - values[:2] == pytest.approx([0.5, 0.5], abs=1e-3)


@pytest.mark.parametrize("planner", [optimism, posterior_sampling, extended_value_iteration])
def test_planners_end_among_absorbing_states(planner):
    model = model_of(
        [(0, 0, 1, 0), (0, 1, 2, 0), *[(1, a, 1, 0) for a in (0, 1)], (2, 0, 2, 1), (2, 1, 2, 1)] * 9999, 3, 2
    )
    index = planner(model, np.zeros(4), 1000, np.random.default_rng(0))
    assert np.isfinite(index).all()
    assert index[0].argmax() == 1


def test_optimism_lies_above_the_estimate_and_fades():
    def excess(n_steps):
        model = random_model(0, n_steps, END)
        return optimism(model, np.zeros(6), 5000, None) - iterate_values(model, np.zeros(6), 5000)

    few, many = excess(1000), excess(100_000)
    assert many.min() > 0
    assert many.mean() < few.mean() / 5


@pytest.mark.parametrize("seed", range(3))
def test_ucrl2_takes_the_best_law_in_each_l1_ball(seed):
    model, values = random_model(seed, 300_000), np.zeros(6)
    index = extended_value_iteration(model, values, 1000, None)
    radius = np.sqrt(14 * 5 * np.log(2 * 3 * 300_000 / 0.05) / model.visits)
    rewards = np.minimum(
        1, model.mean_rewards + np.sqrt(3.5 * np.log(2 * 15 * 300_000 / 0.05) / model.visits)
    )
    for pair in np.ndindex(5, 3):
        law = model.transitions.toarray()[pair][:5]
        # The variables are the mass added to each successor, then the mass taken from it.
        bounds = [(0, None)] * 5 + [(0, share) for share in law]
        costs = np.r_[-values[:5], values[:5]]
        best = linprog(costs, [np.ones(10)], [radius[pair]], [[1] * 5 + [-1] * 5], [0], bounds)
        assert index[pair] == pytest.approx(rewards[pair] + law @ values[:5] - best.fun, abs=2e-3)


def test_denoising_cleans_common_rewards_and_spares_the_rest():
    rng = np.random.default_rng(0)
    states = np.arange(60).repeat(30)
    truth = np.where(np.arange(60) < 3, 1.0, -0.2)
    model = model_of(np.column_stack([states, 0 * states, states, rng.normal(truth[states], 0.3)]), 60, 1)
    raw, clean = (np.abs(each.mean_rewards[:, 0] - truth) for each in (model, denoised(model)))
    assert clean[3:].mean() < raw[3:].mean() / 3
    assert clean[:3] == pytest.approx(raw[:3])
    varied = random_model(0, 20_000)
    assert denoised(varied) is varied
