"""The tabular agents on Box observations, from the outside."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import FlattenObservation, TransformObservation
from sklearn.metrics import adjusted_rand_score

import latent_gym
from latent_agents import SpectralPSRL, SpectralUCRL
from latent_agents.tabular.vector import sample

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

VECTOR = "RichObsGridVector-v0"


def agent_for(env, kind=SpectralUCRL):
    return kind(env.observation_space, env.action_space, seed=0)


def train(env, agent, steps, seed=0):
    """The actions, and each step's regret."""
    obs, _ = env.reset(seed=seed)
    actions, regrets = [], []
    for _ in range(steps):
        actions.append(agent.act(obs))
        next_obs, reward, terminated, truncated, info = env.step(actions[-1])
        agent.observe(obs, actions[-1], reward, next_obs, terminated, truncated)
        regrets.append(info.get("regret", 0))
        obs = env.reset()[0] if terminated or truncated else next_obs
    return actions, np.array(regrets)


def greedy_return(env, agent, episodes=20):
    total = 0
    for episode in range(episodes):
        (obs, _), ended = env.reset(seed=episode), False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(agent.predict(obs)[0])
            total, ended = total + reward, terminated or truncated
    return total / episodes


def grid_shown_as(show, size, dtype=np.float64):
    """The 5x5 grid, where `show(state, rng)` makes the observation."""
    env, rng = gym.make("RichObsGrid-v0", max_episode_steps=-1), np.random.default_rng(0)
    space = Box(-np.inf, np.inf, (size,), dtype)
    return TransformObservation(env, lambda _: show(env.unwrapped.state, rng).astype(dtype), space)


@pytest.mark.parametrize(
    ("env_id", "arguments", "kind"),
    [
        (VECTOR, {}, SpectralUCRL),
        (VECTOR, {}, SpectralPSRL),
        (VECTOR, {"variant": "autoregressive"}, SpectralUCRL),
        (VECTOR, {"variant": "slow"}, SpectralUCRL),
        (VECTOR, {"variant": "two-looks"}, SpectralUCRL),
        (VECTOR, {"noise": 0}, SpectralUCRL),
        ("RichObsGridImage-v0", {}, SpectralUCRL),
    ],
)
def test_finds_the_cells_and_the_way(env_id, arguments, kind):
    env = gym.make(env_id, max_episode_steps=-1, model_seed=1, **arguments)
    agent = agent_for(env, kind)
    _, regrets = train(env, agent, 6_000)
    assert agent.n_states == 25
    assert env.unwrapped.diagnostics(agent)["ari"] > 0.99
    assert regrets[-2_000:].mean() < 0.02  # Uniform play loses 0.083 a step.


@pytest.mark.parametrize(
    ("show", "size", "dtype"),
    [
        (lambda state, rng: np.array(divmod(state, 5)) + rng.normal(0, 0.1, 2), 2, np.float16),
        (lambda state, rng: 1e9 + np.array(divmod(state, 5)) + rng.normal(0, 0.1, 2), 2, np.float64),
        (lambda state, rng: [1e-9, 1e9, 0] * rng.normal([*divmod(state, 5), 0], 0.1), 3, np.float32),
        (lambda state, rng: np.append(np.eye(25)[state], rng.integers(2, size=20)), 45, np.float32),
        (lambda state, rng: np.eye(25)[state] + rng.normal(0, 0.02 + state / 200, 25), 25, np.float32),
    ],
    ids=["half precision", "far from 0", "unlike units", "random bits", "noise by state"],
)
def test_other_ways_of_showing_the_grid(show, size, dtype):
    env = grid_shown_as(show, size, dtype)
    agent = agent_for(env)
    train(env, agent, 5_000)
    states, rng = np.arange(25).repeat(40), np.random.default_rng(1)
    assert adjusted_rand_score(states, agent.decode([show(state, rng) for state in states])) > 0.95


def test_opens_the_lock():
    env = gym.make("RichObsLock-v0", horizon=6)
    agent = agent_for(env)
    train(env, agent, 20_000)
    assert greedy_return(env, agent) == 1


def test_balances_the_pole_far_longer_than_chance():
    env = gym.make("CartPole-v1")
    agent = agent_for(env)
    train(env, agent, 15_000)
    assert greedy_return(env, agent) > 80  # Uniform play lasts 22 steps.


def test_repeating_observations_are_told_apart_exactly():
    env = FlattenObservation(gym.make("CliffWalking-v1", max_episode_steps=100))
    agent = agent_for(env)
    train(env, agent, 8_000)
    assert greedy_return(env, agent, 1) == -13
    assert agent.decode(np.eye(48)[40]) == -1  # The cliff is never stood on.


def test_observations_that_stop_repeating_get_a_codebook(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 2_000)
    noise = [0.0]
    env = grid_shown_as(lambda state, rng: np.eye(25)[state] + rng.normal(0, noise[0], 25), 25)
    agent = agent_for(env)
    train(env, agent, 600)
    noise[0] = 0.05
    train(env, agent, 8_000)
    assert len(set(agent.decode(np.eye(25) + 0.01))) == 25


@pytest.mark.parametrize("stay", [0.5, 0.95])
def test_keeps_a_slow_context_that_affects_only_the_reward(stay):
    rng, agent = np.random.default_rng(0), SpectralUCRL(Box(-9, 9, (9,)), Discrete(3), seed=0)
    context, obs = 0, np.eye(9)[0]
    for _ in range(3_000):
        action = agent.act(obs)
        reward = (action == context) + rng.normal(0, 0.5)
        context = context if rng.random() < stay else rng.integers(3)
        next_obs = np.eye(9)[context] + rng.normal(0, [0.1] * 3 + [1] * 6)
        agent.observe(obs, action, reward, next_obs, False, False)
        obs = next_obs
    assert agent.predict(np.eye(9)[:3])[0].tolist() == [0, 1, 2]


def test_learns_from_one_step_episodes():
    rng, agent = np.random.default_rng(0), SpectralUCRL(Box(-9, 9, (3,)), Discrete(3, start=-1), seed=0)
    for context in rng.integers(3, size=1_500):
        obs = np.eye(3)[context] + rng.normal(0, 0.1, 3)
        action = agent.act(obs)
        agent.observe(obs, action, action == context - 1, np.zeros(3), True, False)
    assert agent.predict(np.eye(3))[0].tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("space", "draw"),
    [
        (Box(0, 1, (4,)), lambda rng: np.ones(4)),
        (Box(-9, 9, (6,)), lambda rng: rng.normal(size=6)),
        (Box(-9, 9, ()), lambda rng: rng.normal()),
        (Box(0, 1, (30, 30), np.bool_), lambda rng: rng.random((30, 30)) < 0.5),
    ],
    ids=["constant", "noise", "scalar", "bits"],
)
def test_observations_that_tell_nothing_make_one_state(space, draw):
    rng, agent = np.random.default_rng(0), SpectralUCRL(space, Discrete(2), seed=0)
    obs = draw(rng)
    for _ in range(1_500):
        action, next_obs = agent.act(obs), draw(rng)
        agent.observe(obs, action, action, next_obs, False, False)
        obs = next_obs
    assert agent.n_states == 1
    assert agent.predict(obs)[0] == 1


def test_takes_the_batches_of_a_vector_env(train_on_batches):
    envs = gym.make_vec(VECTOR, 8, max_episode_steps=200)
    agent = SpectralUCRL(envs.single_observation_space, envs.single_action_space, seed=0)
    obs = train_on_batches(envs, agent, 700)
    assert envs.unwrapped.diagnostics(agent)["ari"] > 0.99
    assert agent.decode(obs).tolist() == [agent.decode(each) for each in obs]
    assert agent.predict(obs)[0].tolist() == [agent.predict(each)[0] for each in obs]


@pytest.mark.parametrize("steps", [0, 300, 1_500])
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("RichObsLock-v0"),
        lambda: gym.make("CartPole-v1"),
        lambda: FlattenObservation(gym.make("FrozenLake-v1")),
    ],
    ids=["clusters", "cells", "exact"],
)
def test_a_loaded_agent_goes_on_like_the_saved_one(make, steps, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 1_200)
    env = make()
    agent = agent_for(env)
    train(env, agent, steps)
    agent.save(tmp_path / "agent")
    loaded = SpectralUCRL.load(tmp_path / "agent")
    loaded.predict(np.array([env.reset(seed=seed)[0] for seed in range(9)]))
    assert train(env, loaded, 1_600, 1)[0] == train(env, agent, 1_600, 1)[0]


def test_a_full_sample_stops_growing_and_loses_no_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 2_000)
    env = gym.make(VECTOR, max_episode_steps=-1)
    agent = agent_for(env)
    train(env, agent, 12_000)
    agent.save(tmp_path / "agent")
    assert (tmp_path / "agent").stat().st_size < 2 * 2_000 * 64 * 4 + 300_000
    assert agent.model.visits.sum() == 12_000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda obs: obs * np.nan, "holds nan"),
        (lambda obs: np.append(obs[1:], np.float32(np.inf)), "holds inf"),
        (lambda obs: obs * 1e30, "within 1e\\+15"),
        (lambda obs: np.stack([obs, obs * np.nan]), "holds nan"),
        (lambda obs: obs[1:], "shape"),
        (lambda obs: obs.astype(str), "numbers"),
        (lambda obs: None, "numbers"),
    ],
)
def test_a_bad_observation_is_refused_and_changes_nothing(spoil, message):
    env = gym.make("RichObsLock-v0")
    agent, twin = agent_for(env), agent_for(env)
    for each in agent, twin:
        train(env, each, 600)
    good = env.reset()[0] + 50  # Were it admitted, it would open a code.
    for call in agent.act, agent.predict, agent.decode, lambda bad: agent.observe(good, 0, 0, bad, 0, 0):
        with pytest.raises(ValueError, match=message):
            call(spoil(good))
    assert train(env, agent, 500)[0] == train(env, twin, 500)[0]


@pytest.mark.parametrize(
    ("space", "obs", "message"),
    [
        (Box(0, 255, (2,), np.uint8), [0.5, 1], "no uint8"),
        (Box(0, 255, (2,), np.uint8), [256, 1], "no uint8"),
        (Box(0, 255, (2,), np.uint8), [1e12, 1], "no uint8"),
        (Box(0, 1, (2,), np.float16), np.array([np.inf, 0], np.float16), "holds inf"),
        (Box(0, 1, (2,), np.float16), [1e6, 0], "within 65504"),
    ],
)
def test_values_that_the_dtype_cannot_hold_are_refused(space, obs, message):
    with pytest.raises(ValueError, match=message):
        SpectralUCRL(space, Discrete(2)).act(obs)


def test_a_huge_box_is_refused():
    with pytest.raises(latent_gym.UnsupportedSpaceError, match="262,144 bytes"):
        SpectralUCRL(Box(0, 255, (1080, 1920, 3), np.uint8), Discrete(2))
