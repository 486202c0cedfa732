import gymnasium as gym
import numpy as np
import pytest

from latent_agents import MarkovMixture
from latent_gym import Trajectories
from latent_gym.data.trajectories import as_trajectories

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def as_dict(env):
    space = gym.spaces.Dict(cell=gym.spaces.MultiDiscrete([4, 4]), odd=gym.spaces.Discrete(2))
    return gym.wrappers.TransformObservation(
        env, lambda s: {"cell": np.array(divmod(s, 4)), "odd": s % 2}, space
    )


@pytest.mark.parametrize(
    ("make_env", "as_state"),
    [
        (lambda: gym.make("FrozenLake-v1", max_episode_steps=6), int),
        (lambda: gym.make("Blackjack-v1"), tuple),
        (lambda: as_dict(gym.make("FrozenLake-v1")), lambda obs: (tuple(obs["cell"]), obs["odd"])),
    ],
)
def test_a_dataset_on_disk_gives_the_episodes_played(tmp_path, monkeypatch, make_env, as_state):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, rng, played, buffers = make_env(), np.random.default_rng(0), [], []
    for seed in range(8):
        observations, steps = [env.reset(seed=seed)[0]], []
        while not (steps and any(steps[-1][2:])):
            action = int(rng.integers(env.action_space.n))
            obs, reward, terminated, truncated, _ = env.step(action)
            observations.append(obs)
            steps.append((action, reward, terminated, truncated))
        actions, rewards, terminations, truncations = map(list, zip(*steps, strict=True))
        batch = gym.vector.utils.create_empty_array(env.observation_space, len(observations))
        stored = gym.vector.utils.concatenate(env.observation_space, observations, batch)
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=stored,
                actions=actions,
                rewards=rewards,
                terminations=terminations,
                truncations=truncations,
            )
        )
        played.append((list(map(as_state, observations)), actions, rewards, terminations[-1]))
    minari.create_dataset_from_buffers(
        "played-v0", buffers, observation_space=env.observation_space, action_space=env.action_space
    )

    dataset = minari.load_dataset("played-v0")
    for source in dataset, dataset.iterate_episodes(), list(dataset):
        data = as_trajectories(source)
        assert list(data.ids) == list(range(8))
        for n, expected in enumerate(played):
            one = data.take([n])
            actions = [one.action_labels[code] for code in one.actions]
            assert (one.sequence(0), actions, one.rewards.tolist(), one.terminated[0]) == expected

    *sequences, terminated = zip(*played, strict=True)
    by_hand = Trajectories.from_sequences(*sequences, terminated=terminated)
    scores = [MarkovMixture(1).fit(each).score_samples(each) for each in (dataset, by_hand)]
    np.testing.assert_allclose(*scores)
