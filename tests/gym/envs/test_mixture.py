from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare

import latent_gym  # noqa: F401
from latent_gym import mdp


def hidden(env_id="MixtureRandom-v0", **arguments):
    return gym.make(env_id, **arguments).unwrapped


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    return {
        "transitions": rng.dirichlet(np.full(4, 3), (3, 4, 2)),
        "rewards": rng.normal(size=(3, 4, 2, 4)),
        "start": rng.dirichlet(np.full(4, 3), 3),
        "weights": np.array([0.2, 0.3, 0.5]),
        "policies": rng.dirichlet([3, 3], (3, 4)),
    }


@pytest.mark.parametrize(("env_id", "value"), [("MixturePermuted-v0", 4.68), ("MixtureWind-v0", 7.23)])
def test_optimal_return(env_id, value):
    assert hidden(env_id).optimal_return == pytest.approx(value, abs=0.005)


def test_the_papers_gridworld_is_pushed_to_the_best_or_the_worst_move():
    model = hidden("MixtureGrid-v0").model
    # From cell 62 the best move is right, to the goal, and the worst is left. Down is blocked.
    assert model.transitions[0, 62, 0, [61, 63, 54, 62]] == pytest.approx([0.376, 0.544, 0.04, 0.04])
    assert model.transitions[1, 62, 2, [61, 63, 54, 62]] == pytest.approx([0.544, 0.04, 0.376, 0.04])
    assert model.rewards[0, 62, 0] == pytest.approx(-0.376 * 0.005 + 0.544 - 0.04 * 0.5 - 0.04 * 0.01)
    assert model.transitions[:, 63, :, 63] == pytest.approx(1)
    assert not model.rewards[:, 63].any()
    assert np.array_equal(*hidden("MixtureGrid-v0", equal_policies=True).model.policies)


def test_random_components_share_their_successors_and_differ_by_the_separation():
    def transitions(separation):
        sizes = {"n_components": 2, "n_states": 30, "n_actions": 3, "branching": 5}
        return hidden(**sizes, separation=separation).model.transitions

    assert (np.count_nonzero(transitions(0.5).sum(0), -1) == 5).all()
    assert np.array_equal(*transitions(0))
    assert transitions(0.8) == pytest.approx(0.2 * transitions(0) + 0.8 * transitions(1))


def test_bump_chains():
    rows = hidden(model="bump").model.transitions[:, 8, 0]
    assert rows == pytest.approx(
        np.array([[0.1] * 10, [0.1] * 8 + [0.19, 0.01], [0.01] + [0.1] * 8 + [0.19]])
    )


def test_regrets_of_an_episode_sum_to_the_shortfall_in_both_forms(arrays):
    env = hidden(**arrays, horizon=4)
    expected = env.optimal_return - env.model.joint.start @ mdp.evaluate_finite_horizon(
        env.model.joint, [1] * 12, 4
    )
    env.reset(seed=0)
    totals = []
    for _ in range(3_000):
        env.reset()
        steps = [env.step(1) for _ in range(4)]
        totals.append(sum(step[4]["regret"] for step in steps))
    assert [step[3] for step in steps] == [False, False, False, True]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    assert np.mean(totals) == pytest.approx(expected, rel=0.05)
    envs = gym.make_vec("MixtureRandom-v0", 5_000, horizon=4, **arrays)
    envs.reset(seed=0)
    two_episodes = sum(envs.step(np.ones(5_000, int))[4]["regret"].mean() for _ in range(10))
    assert two_episodes == pytest.approx(2 * expected, rel=0.03)


def test_the_label_holds_for_an_episode_and_follows_the_weights():
    env = hidden("MixturePermuted-v0", slip=0, weights=[0.1, 0.6, 0.3])
    env.reset(seed=0)
    labels = []
    for _ in range(1_000):
        env.reset()
        labels.append(env.label)
        assert [env.step(1)[0] for _ in range(2)] == [[1, 2], [5, 10], [0, 0]][labels[-1]]
    assert np.bincount(labels) / 1_000 == pytest.approx([0.1, 0.6, 0.3], abs=0.05)


def test_generated_steps_follow_the_model(arrays):
    lengths = np.random.default_rng(0).integers(6, size=20_000)
    data = hidden(**arrays).generate(20_000, lengths, seed=1)
    assert np.array_equal(data.lengths, lengths)
    starts = np.bincount(4 * data.labels + data.states[data.offsets[:-1]])
    assert chisquare(starts, 20_000 * (arrays["weights"][:, None] * arrays["start"]).ravel()).pvalue > 0.001
    states, next_states = (
        np.delete(data.states, data.offsets[1:] - 1),
        np.delete(data.states, data.offsets[:-1]),
    )
    steps = data.labels.repeat(lengths), states, data.actions, next_states
    assert np.array_equal(data.rewards, arrays["rewards"][steps])
    counts = np.zeros((3, 4, 2, 4))
    np.add.at(counts, steps, 1)
    expected = arrays["policies"][..., None] * arrays["transitions"] * counts.sum((2, 3), keepdims=True)
    assert chisquare(counts.ravel(), expected.ravel(), 11).pvalue > 0.001


def test_generated_chains_stop_at_terminal_states():
    env = hidden(transitions=[np.roll(np.eye(4), 1, 1)], terminal=[3])
    data = env.generate(10_000, 2, seed=0)
    assert data.actions is None
    assert data.rewards is None
    found = {(tuple(data.sequence(n)), bool(data.terminated[n])) for n in range(10_000)}
    assert found == {((0, 1, 2), False), ((1, 2, 3), True), ((2, 3), True)}


def test_generating_is_seeded_and_leaves_the_env_alone():
    env, twin = hidden(), hidden()
    assert env.reset(seed=0) == twin.reset(seed=0)
    first, second, other = (env.generate(50, 9, seed).states.tolist() for seed in (3, 3, 4))
    assert first == second != other
    assert [env.step(0) for _ in range(20)] == [twin.step(0) for _ in range(20)]


@pytest.mark.parametrize(
    ("count", "length", "message"),
    [
        (0, 5, "n_trajectories"),
        (2, -1, "length"),
        (2, [1, 2, 3], "length"),
        (2, 1.5, "length"),
        (10**6, 10**6, "too large"),
    ],
)
def test_bad_sizes_are_refused(count, length, message):
    with pytest.raises(ValueError, match=message):
        hidden().generate(count, length)


def test_diagnostics_score_the_agents_classifier():
    env = hidden("MixturePermuted-v0")
    bayes = SimpleNamespace(classify=lambda data: 2 - mdp.bayes_labels(env.model, data))
    assert env.diagnostics(bayes) == {"clustering_error": 0}
    assert (
        env.diagnostics(SimpleNamespace(classify=lambda data: np.zeros(len(data))))["clustering_error"] > 0.55
    )
    assert env.diagnostics(object()) == {}
