"""A user's module of small envs and agents. The fixture `toys` puts a copy in the working folder."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Coins(gym.Env):
    """The first action pays 0.25 on average and the last 0.75, times `scale`."""

    def __init__(self, scale=1.0, start=0, continuing=False, model_seed=0, reward=None):
        self.observation_space = gym.spaces.Discrete(3, start=start)
        self.action_space = gym.spaces.Discrete(3, start=start)
        self.metadata = {"continuing": continuing, "render_modes": []}
        self.scale, self.start, self.model_seed, self.reward = scale, start, model_seed, reward
        self.steps = self.resets = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        return self.start, {}

    def step(self, action):
        self.steps += 1
        mean = (0.25, 0.5, 0.75)[action - self.start]
        reward = self.scale * (self.np_random.random() < mean) if self.reward is None else self.reward
        return self.start + self.steps % 3, reward, False, False, {"regret": self.scale * (0.75 - mean)}

    def diagnostics(self, agent):
        facts = {"steps": self.steps, "resets": self.resets, "model": self.model_seed, "process": os.getpid()}
        return facts if hasattr(agent, "examined") else {}


class Fixed:
    def __init__(self, observation_space, action_space, *, seed=None, action=0):
        self.action = action

    def act(self, obs):
        return self.action

    def observe(self, obs, action, reward, next_obs, terminated, truncated):
        pass


class Examined(Fixed):
    examined = True


class Dice(Fixed):
    """Draws from NumPy's global generator and from its action space, as quick scripts do."""

    def __init__(self, observation_space, action_space, *, seed=None):
        self.action_space = action_space

    def act(self, obs):
        return self.action_space.sample() if np.random.random() < 0.5 else 0  # noqa: NPY002


class Broken(Fixed):
    def act(self, obs):
        raise RuntimeError("<b>lost my marbles</b>")


class Fatal(Fixed):
    def act(self, obs):
        os._exit(1)


class Waiting(Dice):
    """Says where it runs in the file `waiting`, and holds its run up while the file `hold` exists."""

    def __init__(self, observation_space, action_space, *, seed=None, folder="."):
        super().__init__(observation_space, action_space)
        self.folder = Path(folder)

    def act(self, obs):
        while (self.folder / "hold").exists():
            (self.folder / f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
        return super().act(obs)
