import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch

from latent_gym import compare
from latent_gym.experiment.lookup import find_agent, find_env
from latent_gym.experiment.loop import Run, prepared

QUICK = {"n_steps": 32, "batch_size": 32, "n_epochs": 1}


def test_every_curve_stops_at_the_horizon(toys):
    results = compare(
        toys.Coins, "random,ppo,dqn,a2c,recurrent-ppo,sb3_contrib:RecurrentPPO", steps=100, seeds=1
    )
    assert results.failures.empty
    assert results.curves.groupby("agent").step.max().tolist() == [100] * 6


def test_the_result_is_that_of_plain_stable_baselines3():
    run = Run(find_env("CartPole-v1"), sb3.DQN, {}, 400, seed=0)
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
    model = sb3.DQN("MlpPolicy", env, seed=run.seed_for("agent"))
    model.env.seed(run.seed_for("env"))
    model.learn(400)
    (totals,) = (
        each.totals for each in compare("CartPole-v1", "dqn", steps=400, seeds=1).measurements.values()
    )
    assert (totals["episodes"][-1], totals["episode_reward"][-1]) == (
        env.episode_count,
        sum(env.return_queue),
    )


def test_it_learns_in_spaces_that_start_below_zero(toys):
    options = {"a2c": {"learning_rate": 0.005}}
    curves = compare(
        toys.Coins, "a2c", steps=1000, seeds=1, env_args={"start": -1}, agent_args=options
    ).curves
    regret = curves.set_index("step").regret
    assert regret[1000] - regret[500] < 0.5 * 500 * 0.25  # Half of what random actions lose.


def test_classes_partials_and_factories_all_join(toys):
    class Passing(sb3.PPO):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options, **QUICK)

    class Choosing(sb3.PPO):
        def __init__(self, env, seed):
            super().__init__("MlpPolicy", env, seed=seed, **QUICK)

    agents = {
        "passing": Passing,
        "choosing": Choosing,
        "named": "ppo",
        "imported": "stable_baselines3:PPO",
        "partial": partial(sb3.PPO, **QUICK),
        "factory": lambda env, seed: sb3.PPO("MlpPolicy", env, seed=seed, **QUICK),
    }
    state = torch.get_rng_state()
    results = compare(toys.Coins, agents, steps=100, seeds=1, agent_args={"named": QUICK, "imported": QUICK})
    regret = results.curves.pivot(index="step", columns="agent", values="regret")
    assert regret.shape[1] == 6
    assert (regret.nunique(axis=1) == 1).all()
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("space", "extractor"),
    [
        (
            gym.spaces.Dict(task=gym.spaces.Discrete(2), arms=gym.spaces.Box(-1, 1, (20, 50))),
            "CombinedExtractor",
        ),
        (gym.spaces.Box(0, 255, (40, 40, 1), np.uint8), "NatureCNN"),
        (gym.spaces.Box(0, 255, (7, 7, 3), np.uint8), "FlattenExtractor"),
        (gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2), "FlattenExtractor"),
    ],
)
def test_the_policy_and_the_buffer_suit_the_problem(toys, space, extractor):
    def env():
        return gym.wrappers.TransformObservation(toys.Coins(), lambda obs: space.sample(), space)

    with prepared(Run(find_env(env), sb3.DQN, {}, 50, 0)) as (_, model):
        assert type(model.q_net.features_extractor).__name__ == extractor
        assert model.buffer_size == 51


def test_an_unsupported_action_space_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"dqn cannot run on Pendulum-v1: .*only supports"):
        compare("Pendulum-v1", "random,dqn", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_missing_library_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[sb3\]'"):
        find_agent("ppo")


def test_recurrent_ppo_sees_its_last_action_and_reward(toys):
    spec = find_env(partial(toys.Coins, start=-1, reward=0.5))
    with prepared(Run(spec, find_agent("recurrent-ppo"), {}, 50, 0)) as (_, model):
        assert model.env.reset()["last_step"].tolist() == [[0, 0, 0, 0]]
        assert model.env.step(np.array([2]))[0]["last_step"].tolist() == [[0, 0, 1, 0.5]]
