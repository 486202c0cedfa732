import gymnasium as gym
import pytest

import latent_gym  # noqa: F401


@pytest.fixture(scope="session")
def draw():
    """Labelled trajectories and the true mixture, from MixtureRandom-v0 with these arguments."""

    def draw(count, length, seed=0, **arguments):
        env = gym.make("MixtureRandom-v0", model_seed=seed, **arguments).unwrapped
        return env.generate(count, length, seed), env.model

    return draw
