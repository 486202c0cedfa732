from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import latent_gym

ID = "MultiTaskLinearBandit-v0"
SIZES = {"n_tasks": 3, "dimension": 5, "rank": 2, "n_arms": 7}


def deal(count=4000, **arguments):
    model = gym.make(ID, **SIZES | arguments).unwrapped.model
    return model, model.deal(np.arange(count), np.random.default_rng(0))


def test_rewards_and_regret_follow_the_parameters_as_tasks_take_turns():
    env = gym.make(ID, noise=0, max_episode_steps=2, **SIZES)
    obs, _ = env.reset(seed=0)
    for step in range(1000):
        assert obs["task"] == step % 3
        means = obs["arms"] @ env.unwrapped.model.parameters[step % 3]
        obs, reward, _, truncated, info = env.step(step % 7)
        assert (reward, info["regret"]) == pytest.approx((means[step % 7], means.max() - means[step % 7]))
        obs = env.reset()[0] if truncated else obs


def test_copy_i_starts_at_task_i():
    envs = gym.make_vec(ID, 3, noise=0, **SIZES)
    obs, _ = envs.reset(seed=0)
    next_obs, rewards, *_ = envs.step(np.full(3, 6))
    assert [obs["task"].tolist(), next_obs["task"].tolist()] == [[0, 1, 2], [1, 2, 0]]
    np.testing.assert_allclose(rewards, np.sum(obs["arms"][:, 6] * envs.unwrapped.model.parameters, axis=1))


def test_only_the_model_seed_picks_the_tasks():
    first, again, other = (deal(1, model_seed=seed)[0].parameters for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_outliers_and_leak_leave_the_subspace_by_the_stated_share():
    model, _ = deal(1, n_outliers=1, leak=0.1)
    np.testing.assert_allclose(np.sum(model.parameters**2, axis=1), 1)
    np.testing.assert_allclose(np.sum((model.parameters @ model.subspace) ** 2, 1), [0.9, 0.9, 0], atol=1e-12)


@pytest.mark.parametrize(("arms", "correlation"), [("fresh", 0.0), ("correlated", 0.9)])
def test_arms_have_the_stated_covariance(arms, correlation):
    expected = correlation ** np.abs(np.subtract.outer(range(5), range(5))) / 5
    np.testing.assert_allclose(np.cov(deal(arms=arms)[1].arms.reshape(-1, 5).T), expected, atol=0.01)


def test_fixed_arms_noise_arrivals_and_clicks():
    model, offers = deal(arms="fixed", noise=0.5, arrivals=[3, 0, 1])
    assert (offers.arms == model.fixed_arms).all()
    np.testing.assert_allclose(np.bincount(offers.tasks) / 4000, [0.75, 0, 0.25], atol=0.03)
    noise = offers.rewards - model.parameters[offers.tasks] @ model.fixed_arms.T
    assert noise.std() == pytest.approx(0.5, rel=0.05)
    model, offers = deal(arms="fixed", n_tasks=1, click_rate=0.2)
    odds = 0.25 * np.exp(np.sqrt(5) * model.fixed_arms @ model.parameters[0])
    np.testing.assert_allclose(offers.rewards.mean(0), odds / (1 + odds), atol=0.03)


def test_diagnostics_give_the_sine_of_the_widest_angle():
    env = gym.make(ID, **SIZES).unwrapped
    axes = np.linalg.svd(env.model.subspace)[0]
    tilted = np.column_stack([axes[:, 0], 0.8 * axes[:, 1] + 0.6 * axes[:, 2]])
    assert env.diagnostics(SimpleNamespace(subspace=tilted)) == pytest.approx(
        {"rank": 2, "subspace_error": 0.6}
    )
    assert env.diagnostics(object()) == {}


@pytest.mark.parametrize(
    "arguments",
    [{"rank": 6}, {"noise": -1}, {"arms": 7}, {"arrivals": [1, 1]}, {"n_tasks": 10**9}, {"tasks": 3}],
    ids=str,
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gym.make(ID, **SIZES | arguments)


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_deep_baselines_run(agent):
    pytest.importorskip("stable_baselines3")
    assert latent_gym.check_agent(agent, lambda: gym.make(ID, **SIZES), steps=120) == ["seeding"]
