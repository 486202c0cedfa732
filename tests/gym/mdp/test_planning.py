import itertools

import numpy as np
import pytest

from latent_gym import mdp
from latent_gym.mdp import FiniteMDP


def sparse_model(seed, n_states=4, n_actions=3):
    """Mostly deterministic, so that periodic and multichain cases are common."""
    rng = np.random.default_rng(seed)
    transitions = np.eye(n_states)[rng.integers(n_states, size=(n_states, n_actions))]
    split = rng.random((n_states, n_actions)) < 0.3
    transitions[split] = (
        0.7 * transitions[split] + 0.3 * np.eye(n_states)[rng.integers(n_states, size=split.sum())]
    )
    trapped = rng.random(n_states) < 0.3
    transitions[trapped] = np.eye(n_states)[trapped, None]
    return FiniteMDP(transitions, rng.normal(size=(n_states, n_actions)))


def every_policy(model):
    states = np.arange(model.n_states)
    for policy in itertools.product(range(model.n_actions), repeat=model.n_states):
        yield policy, model.transitions[states, policy], model.rewards[states, policy]


def limit_of(chain):
    return np.linalg.matrix_power((chain + np.eye(len(chain))) / 2, 4096)


def test_a_periodic_chain_has_gain_one_half():
    solution = mdp.solve_average_reward(FiniteMDP([[[0, 1]], [[1, 0]]], [[1], [0]]))
    assert solution.gain == pytest.approx([0.5, 0.5])
    assert solution.bias == pytest.approx([0.25, -0.25])


def test_the_better_of_two_absorbing_states_beats_a_large_reward_on_the_way():
    transitions = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    solution = mdp.solve_average_reward(FiniteMDP(transitions, [[1e9, 0], [0.2, 0.2], [0.7, 0.7]]))
    assert solution.gain == pytest.approx([0.7, 0.2, 0.7])
    assert solution.policy[0] == 1


@pytest.mark.parametrize("seed", range(25))
def test_optimal_values_equal_the_best_over_all_policies(seed):
    model = sparse_model(seed)
    chains = [(chain, rewards) for _, chain, rewards in every_policy(model)]
    gain = np.max([limit_of(chain) @ rewards for chain, rewards in chains], 0)
    values = np.max([np.linalg.solve(np.eye(4) - 0.9 * chain, rewards) for chain, rewards in chains], 0)
    assert mdp.solve_average_reward(model).gain == pytest.approx(gain, abs=1e-8)
    assert mdp.solve_discounted(model, 0.9).max(1) == pytest.approx(values)


@pytest.mark.parametrize("seed", range(10))
def test_evaluation_agrees_with_dense_formulas(seed):
    model = sparse_model(seed, 7, 2)
    rng = np.random.default_rng(seed)
    policy = rng.dirichlet([1, 1], 7) if seed % 2 else np.eye(2)[rng.integers(2, size=7)]
    chain, rewards = np.einsum("sa,sat->st", policy, model.transitions), (policy * model.rewards).sum(1)
    limit = np.linalg.matrix_power(limit_of(chain), 64)
    gain, bias = mdp.evaluate_average_reward(model, policy)
    assert gain == pytest.approx(limit @ rewards, abs=1e-7)
    assert bias == pytest.approx(np.linalg.solve(np.eye(7) - chain + limit, rewards - gain), abs=1e-5)
    three_steps = rewards + chain @ rewards + chain @ chain @ rewards
    assert mdp.evaluate_finite_horizon(model, policy, 3) == pytest.approx(three_steps)


def test_finite_horizon_values_equal_a_search_of_the_tree():
    model = sparse_model(3)

    def value(state, action, steps):
        future = (
            [max(value(s, a, steps - 1) for a in range(3)) for s in range(4)] if steps > 1 else np.zeros(4)
        )
        return model.rewards[state, action] + model.transitions[state, action] @ future

    expected = [[[value(s, a, steps) for a in range(3)] for s in range(4)] for steps in (3, 2, 1)]
    assert mdp.solve_finite_horizon(model, 3) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("seed", range(5))
def test_mean_gap_of_any_policy_is_its_shortfall_in_gain(seed):
    model = sparse_model(seed, 5, 2)
    solution = mdp.solve_average_reward(model)
    for policy, chain, rewards in every_policy(model):
        occupancy = model.start @ limit_of(chain)
        shortfall = model.start @ solution.gain - occupancy @ rewards
        assert occupancy @ solution.gaps[np.arange(5), policy] == pytest.approx(shortfall, abs=1e-7)


def test_relabelling_states_and_rescaling_rewards_carry_over_to_the_gaps():
    rng = np.random.default_rng(0)
    transitions, rewards, order = rng.dirichlet(np.ones(6), (6, 3)), rng.random((6, 3)), rng.permutation(6)
    gaps = mdp.solve_average_reward(FiniteMDP(transitions, rewards)).gaps
    other = FiniteMDP(transitions[order][..., order], 50 * rewards[order] - 7)
    assert mdp.solve_average_reward(other).gaps == pytest.approx(50 * gaps[order])
    assert (gaps.min(1) == 0).all()


def test_with_terminal_states_the_bias_is_the_optimal_return():
    # Action 0 waits for nothing; action 1 moves on, and the last move pays 3 half the time.
    transitions = np.eye(4)[[[0, 1], [1, 2], [0, 0], [0, 0]]]
    transitions[1, 1] = [0, 0, 0.5, 0.5]
    rewards = np.zeros((4, 2, 4))
    rewards[..., 3] = 3
    solution = mdp.solve_average_reward(FiniteMDP(transitions, rewards, terminal=[2, 3]))
    assert solution.bias == pytest.approx([1.5, 1.5, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": [[[0.5, 0.5]], [[0.5, 0.4]]]}, r"transitions\[1, 0\] sums to 0.9"),
        ({"transitions": [[[1.5, -0.5]], [[0, 1]]]}, r"transitions\[0, 0, 1\].*negative"),
        ({"transitions": np.eye(2)}, "shape"),
        ({"transitions": [[[1]], [[0, 1]]]}, "rectangular"),
        ({"rewards": [[0], [np.nan]]}, r"rewards\[1, 0\] is nan"),
        ({"rewards": [0, 1]}, "rewards must have shape"),
        ({"rewards": [[0], [2]], "bernoulli": True}, "Bernoulli"),
        ({"start": [1, 1]}, "start sums to 2"),
        ({"terminal": [2]}, "terminal must list"),
        ({"terminal": [False, True]}, "terminal must list"),
        ({"terminal": [0]}, "cannot start"),
    ],
)
def test_a_faulty_model_is_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        FiniteMDP(**{"transitions": [[[0, 1]], [[1, 0]]], **arguments})


def test_a_model_keeps_its_own_copy_of_the_arrays():
    transitions, rewards = np.full((2, 1, 2), 0.5), np.ones((2, 1))
    model = FiniteMDP(transitions, rewards, terminal=[1])
    assert rewards.min() == 1
    transitions[:], rewards[:] = 0, 9
    assert model.transitions.tolist() == [[[0.5, 0.5]], [[0, 1]]]
    assert model.rewards.tolist() == [[1], [0]]
