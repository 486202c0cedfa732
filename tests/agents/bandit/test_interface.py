"""Spaces, masks, batches, late feedback, bad input and files."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from latent_agents import LinUCB, ProjectedLinUCB
from latent_gym import UnsupportedSpaceError, check_agent
from latent_gym.envs.bandit.linear_tasks import LinearTasks

SIZES = {"n_tasks": 3, "dimension": 5, "rank": 2, "n_arms": 7}
MODEL = LinearTasks(0, **SIZES)
ARMS = np.random.default_rng(0).normal(size=(7, 5))
OBS = {"task": 1, "arms": ARMS}


def test_the_public_checker_passes(agent_class):
    check_agent(agent_class, lambda: gym.make("MultiTaskLinearBandit-v0", **SIZES), steps=120)


def test_the_best_arm_is_found_when_it_comes_last(play, agent_class):
    play(MODEL, agent := agent_class(*MODEL.spaces(), seed=0), 100)
    arms = np.stack([ARMS[np.argsort(ARMS @ theta)] for theta in MODEL.parameters])
    arms[:, -1] += MODEL.parameters
    assert agent.predict({"task": np.arange(3), "arms": arms})[0].tolist() == [6, 6, 6]


def test_zero_and_duplicate_arms_of_an_unseen_task_have_finite_scores(play, agent_class):
    play(MODEL, agent := agent_class(*MODEL.spaces(), seed=0), 20, tasks=[0, 1])
    scores = np.array(agent.scores({"task": 2, "arms": [np.zeros(5), ARMS[0], ARMS[0]]}))
    assert np.isfinite(scores).all()
    np.testing.assert_allclose(scores[:, 1], scores[:, 2])


def test_masks_and_arm_sets_of_any_size(agent_class):
    agent, rng = agent_class(*MODEL.spaces(), seed=0), np.random.default_rng(1)
    for size in rng.integers(1, 12, 60):
        arms, mask = rng.normal(size=(size, 5)), rng.permutation(size) <= size // 3
        arms[~mask] = np.nan  # Padding may hold anything.
        obs = {"task": int(size % 3), "arms": arms, "mask": mask}
        action = agent.act(obs)
        assert mask[action]
        assert (np.isneginf(agent.scores(obs).score) == ~mask).all()
        agent.observe(obs, action, arms[action, 0])


def test_late_shuffled_feedback_and_logs_teach_the_same():
    rng = np.random.default_rng(2)
    tasks, arms, rewards = rng.integers(3, size=50), rng.normal(size=(50, 7, 5)), rng.normal(size=50)
    actions, late, logged = rng.integers(7, size=50), *(LinUCB(*MODEL.spaces(), ridge=1) for _ in range(2))
    for rows in np.split(rng.permutation(50), [1, 1, 20, 23]):
        late.observe({"task": tasks[rows], "arms": arms[rows]}, actions[rows], rewards[rows])
    logged.fit(tasks, arms[np.arange(50), actions], rewards)
    np.testing.assert_allclose(late.parameters, logged.parameters, atol=1e-12)


def test_relabelling_tasks_and_rotating_features_change_nothing():
    rng, model = np.random.default_rng(3), LinearTasks(0, n_tasks=12, dimension=6, rank=2)
    tasks, features = rng.integers(12, size=400), rng.normal(size=(400, 6))
    rewards = np.sum(features * model.parameters[tasks], axis=1) + 0.3 * rng.normal(size=400)
    labels, rotation = rng.permutation(12), np.linalg.qr(rng.normal(size=(6, 6)))[0]
    plain = ProjectedLinUCB(*model.spaces()).fit(tasks, features, rewards)
    changed = ProjectedLinUCB(*model.spaces()).fit(labels[tasks], features @ rotation, rewards)
    np.testing.assert_allclose(changed.parameters[labels], plain.parameters @ rotation, atol=1e-6)


def test_reset_steps_of_a_vector_env_are_not_learned():
    envs = gym.make_vec("MultiTaskLinearBandit-v0", 3, max_episode_steps=3, noise=0, **SIZES)
    agent, obs = LinUCB(*MODEL.spaces(), ridge=1e-9, alpha=1), envs.reset(seed=0)[0]
    for _ in range(60):
        next_obs, *outcome, _ = envs.step(actions := agent.act(obs))
        agent.observe(obs, actions, outcome[0], next_obs, *outcome[1:])
        obs = next_obs
    np.testing.assert_allclose(agent.parameters, MODEL.parameters, atol=1e-5)


def test_shifted_spaces_and_a_bare_box():
    box, actions = MODEL.spaces()[0]["arms"], spaces.Discrete(7, start=-1)
    shifted = ProjectedLinUCB(spaces.Dict(task=spaces.Discrete(3, start=-1), arms=box), actions)
    for agent, obs in (shifted, {"task": -1, "arms": ARMS}), (ProjectedLinUCB(box, actions), ARMS):
        for _ in range(40):
            action = agent.act(obs)
            agent.observe(obs, action, ARMS[action + 1, 0])
        assert agent.predict(obs)[0] == ARMS[:, 0].argmax() - 1


def test_bad_input_is_named_and_changes_nothing(play, agent_class):
    play(MODEL, agent := agent_class(*MODEL.spaces(), seed=0), 10)
    twin, batch = copy.deepcopy(agent), {"task": [0, 1], "arms": [ARMS, ARMS]}
    faults = [
        ("task 3", lambda: agent.act(OBS | {"task": 3})),
        ("integer task", lambda: agent.act(OBS | {"task": 0.5})),
        ("shape", lambda: agent.act(OBS | {"arms": ARMS.T})),
        ("finite", lambda: agent.act(OBS | {"arms": ARMS * np.nan})),
        ("no arm", lambda: agent.act(OBS | {"mask": np.zeros(7)})),
        ("mask", lambda: agent.act(OBS | {"mask": np.ones(6)})),
        ("action_mask", lambda: agent.act(OBS | {"action_mask": np.ones(7)})),
        ("forbids", lambda: agent.observe(OBS | {"mask": np.arange(7) > 0}, 0, 1.0)),
        ("action 7", lambda: agent.observe(OBS, 7, 1.0)),
        ("action -1", lambda: agent.observe(batch, [0, -1], [1.0, 1.0])),
        ("finite", lambda: agent.observe(batch, [0, 0], [1.0, 1e200], batch, True, False)),
        ("reward", lambda: agent.observe(batch, [0, 0], [1.0])),
        ("rewards", lambda: agent.fit([0, 1], ARMS[:2], [1.0, np.nan])),
        ("finite", lambda: agent.fit([0, 1], [ARMS[0], ARMS[1] * np.inf], [1.0, 1.0])),
        ("GB", lambda: agent.add_tasks(10**12)),
    ]
    for message, fault in faults:
        with pytest.raises(ValueError, match=message):
            fault()
    np.testing.assert_array_equal(play(MODEL, agent, 30), play(MODEL, twin, 30))


def test_unfit_spaces_and_sizes_are_refused(agent_class):
    with pytest.raises(UnsupportedSpaceError, match="arms"):
        agent_class(spaces.Discrete(4), spaces.Discrete(2))
    huge = spaces.Dict(task=spaces.Discrete(10**7), arms=spaces.Box(-1, 1, (2, 1000)))
    with pytest.raises(ValueError, match=r"need about [\d,.]+ GB"):
        agent_class(huge, spaces.Discrete(2))


@pytest.mark.parametrize("rounds", [0, 3, 40])
def test_a_loaded_agent_goes_on_exactly(play, agent_class, rounds, tmp_path):
    model, units = LinearTasks(0, **SIZES | {"n_tasks": 5}), np.logspace(-2, 2, 5)
    options = {"subspace": ARMS.T[:, :3]} if agent_class is LinUCB else {"horizon": 90}
    agent = agent_class(*MODEL.spaces(), seed=0, **options)
    play(MODEL, agent, rounds, features=units)
    agent.add_tasks(2)
    agent.save(tmp_path / "agent.npz")
    both = agent, agent_class.load(tmp_path / "agent.npz")
    np.testing.assert_array_equal(*(play(model, each, 30, seed=1, features=units) for each in both))
    np.testing.assert_array_equal(*(each.parameters for each in both))
