"""Files that earlier releases saved must keep opening. Never write one of them again.

`python tests/test_saved_files.py` adds the files of any kind and version that has none yet.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import latent_agents
import latent_gym
from latent_gym.experiment.loop import play
from latent_gym.experiment.store import load_manifest, load_runs

SAVED = Path(__file__).with_name("saved")
TABULAR = "RichObsRiverSwim-v0", {"ids_per_state": 2}
BANDIT = "MultiTaskLinearBandit-v0", {"n_tasks": 4, "dimension": 4, "rank": 1, "n_arms": 3}
AGENTS = {
    **dict.fromkeys(
        ["SpectralUCRL", "SpectralPSRL", "UCRL", "PSRL", "UCRL2", "SLUCRL", "RandomAgent"], TABULAR
    ),
    **dict.fromkeys(["ProjectedLinUCB", "MetaETC", "LinUCB", "LinTS"], BANDIT),
    "SpectralUCRL.box": ("RichObsGridVector-v0", {"size": 2, "n_distractors": 1}),
    "MixtureAgent": ("MixturePermuted-v0", {}),
}
ESTIMATORS = "MarkovMixture", "SubspaceClustering", "PlainEM"
VISITS = [["home", "item", "cart"] * 8] * 15 + [["home", "cart", "item"] * 8] * 15


def kind_of(name):
    return getattr(latent_agents, name.split(".")[0])


def env_of(name):
    env = gym.make(AGENTS[name][0], **AGENTS[name][1])
    env.reset(seed=0)
    return env


def newest(name):
    return SAVED / f"{name}-v{kind_of(name).format_version}.npz"


def answers(name, agent):
    """What the agent knows, as the greedy actions on some fixed observations."""
    env = env_of(name)
    return [int(agent.predict(env.step(step % 2)[0])[0]) for step in range(30)]


@pytest.mark.parametrize("name", AGENTS)
def test_saved_agents_open_and_go_on(name):
    assert newest(name).exists()
    for path in SAVED.glob(f"{name}-v*.npz"):
        agent = kind_of(name).load(path)
        assert answers(name, agent) == np.loadtxt(path.with_suffix(".txt")).tolist()
        assert list(play(env_of(name), agent, [300])) == [300]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_saved_estimators_open(name):
    assert newest(name).exists()
    for path in SAVED.glob(f"{name}-v*.npz"):
        assert latent_gym.clustering_error([0] * 15 + [1] * 15, kind_of(name).load(path).predict(VISITS)) == 0


def test_a_saved_study_opens():
    folder = SAVED / "study-v1"
    runs = load_runs(folder, load_manifest(folder / "study.json").slots)
    assert [run.steps[-1] for run in runs.values()] == [50]


if __name__ == "__main__":
    for name in [name for name in AGENTS if not newest(name).exists()]:
        env = env_of(name)
        agent = kind_of(name)(env.observation_space, env.action_space, seed=0)
        list(play(env, agent, [600]))
        agent.save(newest(name))
        np.savetxt(newest(name).with_suffix(".txt"), [answers(name, agent)], "%d")
    for name in [name for name in ESTIMATORS if not newest(name).exists()]:
        kind_of(name)(n_components=2, random_state=0).fit(VISITS).save(newest(name))
