"""What holds for every registered env."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import latent_gym  # noqa: F401

IDS = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith("latent_gym")]
VARIANTS = [("RichObsGridVector-v0", {"variant": name}) for name in ("autoregressive", "slow", "two-looks")]

pytestmark = [
    pytest.mark.parametrize(("env_id", "arguments"), [(name, {}) for name in IDS] + VARIANTS, ids=str),
    pytest.mark.filterwarnings(
        "error::UserWarning",
        "error::RuntimeWarning",
        "ignore:Your observation arms has an unconventional shape",  # The bandits' arms are a matrix.
    ),
]


def play(env, steps=120):
    """Steps with a fixed sequence of actions, over episode ends."""
    env.action_space.seed(0)
    history = []
    for _ in range(steps):
        history.append(env.step(env.action_space.sample()))
        if isinstance(env, gym.Env) and any(history[-1][2:4]):
            history.append(env.reset())
    return history


def test_gymnasiums_checker_passes(env_id, arguments):
    check_env(gym.make(env_id, **arguments).unwrapped)


def test_stable_baselines_checker_passes(env_id, arguments):
    checker = pytest.importorskip("stable_baselines3.common.env_checker")
    checker.check_env(gym.make(env_id, **arguments))


@pytest.mark.parametrize("make", [gym.make, lambda *args, **kwargs: gym.make_vec(*args, 3, **kwargs)])
def test_a_seed_fixes_the_whole_run_whatever_came_before(env_id, arguments, make):
    env = make(env_id, **arguments)
    runs = [[env.reset(seed=seed), *play(env)] for seed in (5, 6, 5)]
    assert data_equivalence(runs[0], runs[2], exact=True)
    assert not data_equivalence(runs[0], runs[1], exact=True)
    assert all(step[0] in env.observation_space for step in runs[0])


def test_copies_go_on_like_the_original(env_id, arguments):
    env = gym.make(env_id, **arguments)
    env.reset(seed=1)
    play(env, 7)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = play(env)
    assert all(data_equivalence(play(twin), expected, exact=True) for twin in twins)


def test_infos_hold_a_float_regret(env_id, arguments):
    env = gym.make(env_id, **arguments)
    for *_, info in [env.reset(seed=0), *play(env)]:
        assert type(info["regret"]) is float
        assert info["regret"] >= 0


def test_illegal_steps_are_refused_and_change_nothing(env_id, arguments):
    env, twin = gym.make(env_id, **arguments), gym.make(env_id, **arguments)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    for each in env, twin:
        each.reset(seed=0)
        play(each, 5)
    for action in -1, env.action_space.n, 0.5, np.nan, None, "0", [0], np.zeros(2, int), 10**30:
        with pytest.raises(ValueError, match="action"):
            env.step(action)
    assert data_equivalence(play(env), play(twin), exact=True)


def test_the_vector_form_is_native_and_truncates_by_itself(env_id, arguments):
    envs = gym.make_vec(env_id, 3, max_episode_steps=2, **arguments)
    assert not isinstance(envs, gym.vector.SyncVectorEnv)
    assert envs.single_observation_space == gym.make(env_id, **arguments).observation_space
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(np.zeros(3, int))
    envs.reset(seed=0)
    for actions in [0, 0, -1], [0, 0, envs.single_action_space.n], [0, 0], [0.5, 0, 0]:
        with pytest.raises(ValueError, match="action"):
            envs.step(actions)
    steps = play(envs, 6)
    assert [step[3].tolist() for step in steps] == [[flag] * 3 for flag in [False, True, False] * 2]
    assert not steps[2][1].any()
    assert not steps[2][4]["regret"].any()


@pytest.mark.parametrize("mode", ["ansi", "rgb_array"])
def test_both_forms_render_alike(env_id, arguments, mode):
    env, envs = (
        gym.make(env_id, render_mode=mode, **arguments),
        gym.make_vec(env_id, 2, render_mode=mode, **arguments),
    )
    env.reset(seed=0)
    envs.reset(seed=0)
    assert [(type(frame), np.shape(frame)) for frame in envs.render()] == [
        (type(env.render()), np.shape(env.render()))
    ] * 2
