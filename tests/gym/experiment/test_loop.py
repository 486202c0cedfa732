import random
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from latent_gym import compare
from latent_gym.experiment.lookup import find_env
from latent_gym.experiment.loop import Run, measure
from latent_gym.experiment.recorder import checkpoints


def test_regret_is_the_sum_of_the_gaps(toys):
    curves = compare(toys.Coins, toys.Fixed, steps=1234, seeds=1, env_args={"scale": 3}).curves
    assert curves.step.iloc[-1] == 1234
    assert curves.regret.tolist() == pytest.approx((1.5 * curves.step).tolist())


def test_totals_equal_those_of_a_plain_loop():
    run = Run(find_env("FrozenLake-v1"), lambda *spaces, seed: AlwaysDown(), {}, steps=3000, seed=4)
    env = gym.make("FrozenLake-v1")
    env.reset(seed=run.seed_for("env"))
    rewards, ends = [], []
    for _ in range(3000):
        _, reward, terminated, truncated, _ = env.step(1)
        rewards.append(reward)
        ends.append(terminated or truncated)
        if ends[-1]:
            env.reset()
    measured = measure(run)
    assert sum(rewards) > 0
    assert np.array_equal(measured.totals["reward"], np.cumsum(rewards)[measured.steps - 1])
    assert np.array_equal(measured.totals["episodes"], np.cumsum(ends)[measured.steps - 1])


class AlwaysDown:
    def act(self, obs):
        return 1

    def observe(self, *step):
        pass


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 10**12))
def test_checkpoints_are_few_and_end_at_the_last_step(steps):
    points = checkpoints(steps)
    assert points == sorted(set(points))
    assert (points[0], points[-1]) == (1, steps)
    assert len(points) <= 240


def test_memory_does_not_grow_with_the_steps(toys):
    def peak(steps):
        tracemalloc.start()
        measure(Run(find_env(toys.Coins), toys.Fixed, {}, steps, 0))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    peak(10)
    assert peak(30_000) < peak(1000) + 20_000


def test_float32_rewards_are_summed_in_double_precision(toys):
    reward = np.float32(0.1)
    results = compare(toys.Coins, toys.Fixed, steps=20_000, seeds=1, env_args={"reward": reward})
    assert results.runs.reward[0] == pytest.approx(20_000 * float(reward), rel=1e-10)


@pytest.mark.parametrize(
    ("continuing", "limit", "resets"),
    [
        (False, {}, 11),
        (True, {}, 1),
        (True, {"max_episode_steps": 25}, 5),
        (False, {"max_episode_steps": -1}, 1),
    ],
)
def test_only_a_continuing_env_loses_its_time_limit(toys, continuing, limit, resets):
    spec = gym.envs.registration.EnvSpec("Coins-v0", toys.Coins, max_episode_steps=10)
    results = compare(spec, toys.Examined, steps=100, seeds=1, env_args={"continuing": continuing, **limit})
    assert results.summary.resets[0] == resets


def test_the_seed_picks_the_model_unless_the_user_does(toys):
    def models(**env_args):
        agents = {"a": toys.Examined, "b": toys.Examined}
        table = compare(toys.Coins, agents, steps=1, seeds=[3, 8], env_args=env_args).diagnostics
        return table[table.diagnostic == "model"].value.tolist()

    assert models() == [3, 8, 3, 8]
    assert models(model_seed=5) == [5, 5, 5, 5]


def test_agents_meet_the_same_noise_and_seeds_differ(toys):
    def other(*spaces, seed):
        return toys.Fixed(*spaces)

    rewards = (
        compare(toys.Coins, [toys.Fixed, other], steps=500, seeds=2)
        .curves.reward.to_numpy()
        .reshape(2, 2, -1)
    )
    assert np.array_equal(rewards[0], rewards[1])
    assert not np.array_equal(rewards[0, 0], rewards[0, 1])


def test_global_generators_neither_matter_nor_change(toys):
    curves = []
    for global_seed in (1, 2):
        random.seed(global_seed)
        np.random.seed(global_seed)  # noqa: NPY002
        curves.append(compare(toys.Coins, toys.Dice, steps=200, seeds=5).curves)
        assert random.random() == random.Random(global_seed).random()
        assert np.random.random() == np.random.RandomState(global_seed).random()  # noqa: NPY002
    assert curves[0].equals(curves[1])


def test_a_run_has_one_thread_and_gives_the_rest_back(toys):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    def agent(*spaces, seed):
        assert threads() == {1}
        return toys.Fixed(*spaces)

    with threadpool_limits(2):
        before = threads()
        assert measure(Run(find_env(toys.Coins), agent, {}, 1, 0)).totals["regret"] == [0.5]
        assert threads() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent_args": {"Fixed": {"action": -1}}}, "action -1 is not in Discrete(3)"),
        ({"agent_args": {"Fixed": {"action": 0.5}}}, "action 0.5 is not in Discrete(3)"),
        ({"agent_args": {"Fixed": {"action": None}}}, "action None is not in Discrete(3)"),
        ({"env_args": {"reward": float("nan")}}, "NaN or infinite reward"),
    ],
)
def test_a_bad_step_fails_the_run(toys, settings, message):
    results = compare(toys.Coins, toys.Fixed, steps=10, seeds=1, **settings)
    assert message in results.failures.error[0]
    assert results.runs.empty
