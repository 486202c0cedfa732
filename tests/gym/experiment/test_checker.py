from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from latent_agents import RandomAgent
from latent_gym import check_agent
from latent_gym.experiment.lookup import installed_agents


class Unseeded(RandomAgent):
    def __init__(self, *spaces, seed=None):
        super().__init__(*spaces, seed=int(np.random.randint(1000)))  # noqa: NPY002


class OneAtATime(RandomAgent):
    def act(self, obs):
        return super().act(int(np.ravel(obs)[0]))


class Disturbed(RandomAgent):
    def _predict(self, obs, deterministic):
        return self.act(obs)


class Forgetful(RandomAgent):
    def _set_state(self, state):
        pass


class Credulous(RandomAgent):
    def observe(self, *step):
        pass


@pytest.mark.parametrize(
    ("agent", "check"),
    [
        (Unseeded, "seeding"),
        (OneAtATime, "batches"),
        (Disturbed, "predict"),
        (Forgetful, "save"),
        (Credulous, "bad-reward"),
    ],
)
def test_each_fault_fails_its_own_check(agent, check):
    with pytest.raises(AssertionError, match=f"- {check}: "):
        check_agent(agent, "FrozenLake-v1", steps=100)
    assert len(check_agent(agent, "FrozenLake-v1", steps=100, skip=[check])) == 4


@pytest.mark.parametrize(
    "name", [name for name, entry in installed_agents().items() if entry.dist.name == "latent-gym"]
)
def test_our_agents_pass(name):
    deep = {
        "ppo": {"n_steps": 64},
        "recurrent-ppo": {"n_steps": 64, "batch_size": 64, "n_epochs": 1},
        "dqn": {},
        "a2c": {},
    }
    env = None
    if name == "mixture-agent":
        env = "MixturePermuted-v0"
    elif ".bandit." in installed_agents()[name].value:
        env = replace(gym.spec("MultiTaskLinearBandit-v0"), kwargs={"n_tasks": 6, "dimension": 5, "rank": 2})
    passed = check_agent(name, env, options=deep.get(name), steps=128 if name in deep else 1000)
    assert len(passed) == (1 if name in deep else 5)
