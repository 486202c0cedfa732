import random
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from latent_agents import PSRL, SLUCRL, UCRL, UCRL2, SpectralPSRL, SpectralUCRL, TabularAgent
from latent_agents.tabular.planners.optimism import optimism
from latent_gym import RichObservation


def mean_return(agent, env, episodes):
    env = Monitor(env)
    env.reset(seed=1)
    return evaluate_policy(agent, env, n_eval_episodes=episodes)[0]


@pytest.mark.parametrize(("pooling", "plain"), [(SpectralUCRL, UCRL), (SpectralPSRL, PSRL)])
def test_pooling_finds_the_grid_and_cuts_regret(trained, pooling, plain):
    env, agent, regret = trained(pooling, "RichObsGrid-v0", 20_000)
    assert agent.n_states == 25
    assert env.unwrapped.diagnostics(agent)["ari"] > 0.99
    assert regret < trained(plain, "RichObsGrid-v0", 20_000)[2] / 3


def test_many_ids_over_dense_dynamics_are_not_over_split(trained):
    env, agent, _ = trained(SpectralUCRL, "RichObsRandom-v0", 30_000, ids_per_state=200)
    assert agent.n_states == 5
    assert env.unwrapped.diagnostics(agent)["ari"] > 0.9


def test_without_hidden_structure_nothing_stays_pooled(trained):
    arguments = {"ids_per_state": 1, "n_states": 25}
    _, agent, regret = trained(SpectralUCRL, "RichObsRandom-v0", 30_000, **arguments)
    assert agent.n_states == 25
    assert regret < 1.4 * trained(UCRL, "RichObsRandom-v0", 30_000, **arguments)[2]


def test_the_audit_escapes_the_trap(trained):
    def mean_regret(kind):
        return np.mean([trained(kind, "RichObsTrap-v0", 40_000, seed)[2] for seed in range(4)])

    assert mean_regret(SpectralUCRL) < 500
    assert mean_regret(partial(SpectralUCRL, audit=False)) > 800


@pytest.mark.parametrize(
    "change", [lambda r, rng: 50 * r - 7, lambda r, rng: 1e-6 * r, lambda r, rng: r + rng.gauss(0, 0.3)]
)
def test_rewards_may_be_shifted_scaled_or_noisy(trained, change):
    rng = random.Random(0)
    env = gym.wrappers.TransformReward(
        gym.make("RichObsGrid-v0", max_episode_steps=-1), lambda r: change(r, rng)
    )
    assert trained(SpectralUCRL, env, 30_000)[2] < 1.4 * trained(SpectralUCRL, "RichObsGrid-v0", 30_000)[2]


def test_ucrl2_regret_slows_and_the_tensor_method_beats_it(trained):
    arguments = {"ids_per_state": 1, "n_states": 3}
    early, late = (trained(UCRL2, "RichObsRandom-v0", steps, **arguments)[2] for steps in (20_000, 200_000))
    assert late < 5 * early
    ours, plain = (trained(kind, "RichObsRandom-v0", 400_000, ids_per_state=6)[2] for kind in (SLUCRL, UCRL2))
    assert ours < 0.9 * plain


@pytest.mark.parametrize("ids", [1, 10])
def test_frozen_lake_under_sb3s_evaluation(trained, ids):
    env = gym.make("FrozenLake-v1") if ids == 1 else RichObservation(gym.make("FrozenLake-v1"), ids)
    _, agent, _ = trained(SpectralUCRL, env, 60_000)
    assert agent.n_states == 11
    assert mean_return(agent, env, 600) > 0.68  # The best policy gives 0.744, with sd 0.02 here.


@pytest.mark.parametrize("kind", [SpectralUCRL, SpectralPSRL])
def test_cliff_walking_where_every_step_costs(trained, kind):
    env, agent, _ = trained(kind, RichObservation(gym.make("CliffWalking-v1"), 10), 25_000)
    assert mean_return(agent, gym.wrappers.TimeLimit(env, 200), 5) == -13


def test_taxi_with_masks_plays_only_allowed_actions():
    env = gym.make("Taxi-v4")
    agent = SpectralUCRL(env.observation_space, env.action_space, seed=0)
    obs, info = env.reset(seed=0)
    for _ in range(40_000):
        action = agent.act(obs, action_mask=info["action_mask"])
        assert info["action_mask"][action]
        next_obs, reward, terminated, truncated, info = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        obs, info = env.reset() if terminated or truncated else (next_obs, info)
    assert mean_return(agent, env, 200) > 7


def test_blackjack_beats_sticking_at_once(trained):
    env, agent, _ = trained(SpectralUCRL, "Blackjack-v1", 30_000)
    total = 0.0
    for _ in range(4000):
        obs, done = env.reset()[0], False
        while not done:
            obs, reward, done, _, _ = env.step(agent.predict(obs)[0])
        total += reward
    assert total / 4000 > -0.09  # Always sticking gives -0.18, and the best policy -0.04.


def test_users_can_pair_their_own_decoder(trained):
    class OneState(TabularAgent):
        planner = optimism

        def decoder(experience, states, rng):
            return np.zeros_like(states)

    assert trained(OneState, "RichObsRandom-v0", 3000)[1].n_states == 1
