import gymnasium as gym
import pytest

import latent_gym  # noqa: F401


def _train(env, agent, steps, obs=None, seed=0):
    """Returns the actions, the regret and the observation to go on from."""
    obs = env.reset(seed=seed)[0] if obs is None else obs
    actions, regret = [], 0.0
    for _ in range(steps):
        actions.append(agent.act(obs))
        next_obs, reward, terminated, truncated, info = env.step(actions[-1])
        agent.observe(obs, actions[-1], reward, next_obs, terminated, truncated)
        regret += info.get("regret", 0)
        obs = env.reset()[0] if terminated or truncated else next_obs
    return actions, regret, obs


@pytest.fixture
def train():
    return _train


@pytest.fixture
def trained():
    """Builds an env and an agent, and trains. Returns both and the regret."""

    def build(kind, env, steps, seed=0, **arguments):
        if isinstance(env, str):
            env = gym.make(
                env, **({"max_episode_steps": -1} if env.startswith("RichObs") else {}), **arguments
            )
        agent = kind(env.observation_space, env.action_space, seed=seed)
        return env, agent, _train(env, agent, steps, seed=seed)[1]

    return build


@pytest.fixture
def train_on_batches():
    """Steps a vector env that resets its own copies. Returns the last batch of observations."""

    def run(envs, agent, steps):
        obs, _ = envs.reset(seed=0)
        for _ in range(steps):
            actions = agent.act(obs)
            next_obs, rewards, terminated, truncated, _ = envs.step(actions)
            agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
            obs = next_obs
        return obs

    return run
