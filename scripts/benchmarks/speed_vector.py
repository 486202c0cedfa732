"""Speed of `SpectralUCRL` on Box observations, beside Stable-Baselines3's PPO with its defaults."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from harness import Job, SpeedCase
from latent_agents import SpectralUCRL
from latent_gym.experiment.loop import play

VECTOR, IMAGE = "RichObsGridVector-v0", "RichObsGridImage-v0"
ROLLOUT = 2_048  # PPO learns in whole rollouts.

Maker = Callable[[], gym.Env[Any, Any]]


def one_hot_lake() -> gym.Env[Any, Any]:
    return gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1"))


def learn(env: gym.Env[Any, Any], steps: int) -> SpectralUCRL:
    agent = SpectralUCRL(env.observation_space, env.action_space, seed=0)
    env.reset(seed=0)
    list(play(env, agent, [steps]))
    return agent


def learning_case(
    name: str, make: Maker, steps: int, speedup: float | None = None, policy: str = "MlpPolicy"
) -> SpeedCase:
    return SpeedCase(
        f"SpectralUCRL learns {name}",
        "steps",
        (ROLLOUT, steps, 10 * steps),
        lambda size: partial(learn, make(), size),
        {"PPO": lambda size: partial(PPO(policy, make(), seed=0).learn, size)},
        {"PPO": speedup} if speedup else {},
        12,
        ROLLOUT,
    )


def batch_learning(copies: int) -> Job:
    envs = gym.make_vec(VECTOR, copies)
    agent = SpectralUCRL(envs.single_observation_space, envs.single_action_space, seed=0)

    def job() -> None:
        obs, _ = envs.reset(seed=0)
        for _ in range(128):
            actions = agent.act(obs)
            next_obs, rewards, terminated, truncated, _ = envs.step(actions)
            agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
            obs = next_obs

    return job


def ppo_batch_learning(copies: int) -> Job:
    envs = make_vec_env(partial(gym.make, VECTOR), copies)
    return partial(PPO("MlpPolicy", envs, n_steps=128, seed=0).learn, 128 * copies)


@cache
def trained(steps: int) -> SpectralUCRL:
    return learn(gym.make(VECTOR), steps)


def predicting(agent: Any, count: int) -> Job:
    observations = gym.make_vec(VECTOR, count).reset(seed=0)[0]
    return partial(agent.predict, observations, deterministic=True)


def saving_and_loading(agent: Any) -> Job:
    def job() -> None:
        with TemporaryDirectory() as folder:
            agent.save(Path(folder, "agent.zip"))
            type(agent).load(Path(folder, "agent.zip"))

    return job


def untrained_ppo() -> PPO:
    return PPO("MlpPolicy", gym.make(VECTOR))


CASES = [
    learning_case(VECTOR, partial(gym.make, VECTOR), 100_000, 10),
    learning_case(IMAGE, partial(gym.make, IMAGE), 20_000, 10, "CnnPolicy"),
    learning_case("RichObsLock-v0", partial(gym.make, "RichObsLock-v0"), 20_000),
    learning_case("CartPole-v1", partial(gym.make, "CartPole-v1"), 20_000),
    learning_case("one-hot FrozenLake-v1", one_hot_lake, 20_000),
    SpeedCase(
        f"SpectralUCRL learns from 128 batches of {VECTOR}",
        "copies",
        (16, 128, 1_280),
        batch_learning,
        {"PPO": ppo_batch_learning},
        growth=12,
        peer_size_limit=16,
    ),
    SpeedCase(
        "SpectralUCRL predicts for a batch of vectors",
        "observations",
        (16, 10_000, 100_000),
        lambda count: predicting(trained(10_000), count),
        {"PPO": lambda count: predicting(untrained_ppo(), count)},
        growth=12,
    ),
    SpeedCase(
        "SpectralUCRL on vectors: save and load",
        "steps learned",
        (1_000, 10_000, 100_000),
        lambda steps: saving_and_loading(trained(steps)),
        {"PPO": lambda steps: saving_and_loading(untrained_ppo())},
        growth=12,
    ),
]
