import gymnasium as gym
import numpy as np
import pytest
from scipy.linalg import hadamard

import latent_gym  # noqa: F401


def standing_still(env_id, vector, steps=4_000, **arguments):
    """Observations [steps, ...] of the start cell."""
    env = (
        gym.make_vec(env_id, 2, slip=0, max_episode_steps=-1, **arguments)
        if vector
        else gym.make(env_id, slip=0, **arguments)
    )
    env.reset(seed=0)
    return np.array([env.step([0, 0])[0][1] if vector else env.step(0)[0] for _ in range(steps)], float)


@pytest.mark.parametrize("vector", [False, True])
@pytest.mark.parametrize(
    ("variant", "n_wide", "n_slow", "autocorrelation"),
    [
        ("independent", 39, 0, 0),
        ("autoregressive", 39, 39, 0.9),
        ("slow", 38, 4, 0.9),
        ("two-looks", 15, 0, 0),
    ],
)
def test_variants_have_the_stated_spread_and_memory(vector, variant, n_wide, n_slow, autocorrelation):
    observations = standing_still("RichObsGridVector-v0", vector, variant=variant)
    assert observations.shape[1] == 64
    variances, axes = np.linalg.eigh(np.cov(observations.T))
    assert np.count_nonzero(variances > 0.03) == n_wide
    assert variances[variances < 0.03].mean() == pytest.approx(0.01, rel=0.05)
    white = (observations - observations.mean(0)) @ axes / np.sqrt(variances)
    lagged = white[1:].T @ white[:-1] / len(white)
    memory = np.linalg.eigvalsh(lagged + lagged.T) / 2
    assert np.count_nonzero(memory > 0.5) == n_slow
    assert memory[memory > 0.5].sum() == pytest.approx(n_slow * autocorrelation, rel=0.03)


@pytest.mark.parametrize("vector", [False, True])
def test_the_image_is_a_bright_cell_under_noise(vector):
    images = standing_still("RichObsGridImage-v0", vector, 200)
    assert images.mean(0).reshape(5, 8, 5, 8).mean((1, 3)).ravel() == pytest.approx([170] + [85] * 24, abs=1)
    assert images.var(0).mean() ** 0.5 == pytest.approx(0.3 * 85, rel=0.02)


def test_the_cnn_policy_takes_the_image():
    ppo = pytest.importorskip("stable_baselines3").PPO
    env = gym.make("RichObsGridImage-v0", size=[3, 7])
    assert ppo("CnnPolicy", env, n_steps=64).predict(env.reset(seed=0)[0])[0] in env.action_space


def test_the_lock_shows_kind_and_level_under_a_hadamard_matrix():
    env = gym.make("RichObsLock-v0", horizon=25).unwrapped
    noises = []
    for seed in range(20):
        env.reset(seed=seed)
        for level in range(1, 26):
            obs, reward, terminated, _, info = env.step(env.optimum.policy[env.state])
            assert (reward, terminated, info["regret"]) == (level == 25, level == 25, 0)
            noises.append(hadamard(32) @ obs / 32 - np.eye(32)[[env.state % 3, 3 + level]].sum(0))
    assert np.std(noises, 0) == pytest.approx([0.1] * 29 + [0] * 3, abs=0.015)


def test_a_wrong_action_in_the_lock_is_final_and_pays_the_decoy_half_the_time():
    env = gym.make("RichObsLock-v0").unwrapped
    env.reset(seed=0)
    returns = []
    for _ in range(400):
        env.reset()
        steps = [env.step((env.optimum.policy[env.state] + (level == 3)) % 10) for level in range(10)]
        assert [step[4]["regret"] for step in steps] == pytest.approx([0] * 3 + [0.95] + [0] * 6)
        returns.append(sum(step[1] for step in steps))
    assert set(returns) == {0, 0.1}
    assert np.mean(returns) == pytest.approx(0.05, abs=0.01)
