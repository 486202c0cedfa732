from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import chisquare

import latent_gym
from latent_gym.envs.rich.learned_states import plot_learned_states


def hidden(env_id="RichObsGrid-v0", **arguments):
    return gym.make(env_id, **arguments).unwrapped


@pytest.mark.parametrize(
    ("env_id", "arguments", "gain"),
    [
        ("RichObsGrid-v0", {}, 0.092530),
        ("RichObsGrid-v0", {"size": 20, "slip": 0}, 1 / 39),
        ("RichObsGrid-v0", {"size": [5, 3], "slip": 0, "walls": [[1, 0], [1, 1], [3, 1], [3, 2]]}, 1 / 11),
        ("RichObsRiverSwim-v0", {}, 0.428622),
        ("RichObsRiverSwim-v0", {"n_states": 100}, 3 / 7),
        ("RichObsTrap-v0", {}, 0.9 * 0.5 + 0.1 * 0.95),
    ],
)
def test_optimal_gain(env_id, arguments, gain):
    assert hidden(env_id, **arguments).optimum.gain == pytest.approx(gain, abs=1e-6)


def single_steps(env_id, arguments, actions):
    env = hidden(env_id, **arguments)
    obs, _ = env.reset(seed=0)
    rows = []
    for action in actions.ravel().tolist():
        next_obs, reward, _, _, info = env.step(action)
        assert type(next_obs) is int
        rows.append((obs, action, next_obs, reward, info["regret"]))
        obs = next_obs
    return map(np.array, zip(*rows, strict=True))


def vector_steps(env_id, arguments, actions):
    envs = gym.make_vec(env_id, actions.shape[1], max_episode_steps=-1, **arguments)
    obs, _ = envs.reset(seed=0)
    rows = []
    for action in actions:
        next_obs, reward, _, _, info = envs.step(action)
        rows.append((obs, action, next_obs, reward, info["regret"]))
        obs = next_obs
    return map(np.concatenate, zip(*rows, strict=True))


@pytest.mark.parametrize("run", [single_steps, vector_steps])
def test_steps_follow_the_model(run):
    arguments = {"n_states": 4, "n_actions": 3, "ids_per_state": [1, 5, 2, 3], "model_seed": 2}
    env = hidden("RichObsRandom-v0", **arguments)
    actions = np.random.default_rng(0).integers(3, size=(200, 200))
    obs, actions, next_obs, rewards, regrets = run("RichObsRandom-v0", arguments, actions)
    owners = env.emission.owners
    assert np.bincount(owners).tolist() == [1, 5, 2, 3]
    counts = np.zeros((4, 3, 11, 2))
    np.add.at(counts, (owners[obs], actions, next_obs, rewards.astype(int)), 1)
    payouts = np.stack([1 - env.model.rewards, env.model.rewards], -1)[:, :, None]
    chances = (env.model.transitions[..., owners] * env.emission.probabilities)[..., None] * payouts
    assert chisquare(counts.ravel(), (chances * counts.sum((2, 3), keepdims=True)).ravel(), 11).pvalue > 0.001
    assert regrets.mean() == pytest.approx(env.optimum.gain[0] - rewards.mean(), abs=0.01)


def test_only_the_model_seed_picks_the_hidden_map():
    def seen_map(model_seed, seed):
        env = hidden("RichObsRandom-v0", ids_per_state=2, model_seed=model_seed)
        env.reset(seed=seed)
        return {env.step(0)[0]: env.state for _ in range(2_000)}

    assert seen_map(0, 1) == seen_map(0, 2) != seen_map(1, 1)


def test_own_arrays_are_paid_as_given_and_can_terminate():
    arrays = {"transitions": np.eye(3)[[[1], [2], [2]]], "rewards": [[-2.5], [7], [0]], "terminal": [2]}
    env = gym.make("RichObsRandom-v0", **arrays)
    assert not env.metadata["continuing"]
    assert gym.make("RichObsRandom-v0").metadata["continuing"]
    env.reset(seed=0)
    assert [env.step(np.array(0))[1:3] for _ in range(2)] == [(-2.5, False), (7, True)]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    envs = gym.make_vec("RichObsRandom-v0", 1, **arrays)
    envs.reset(seed=[0])
    steps = [envs.step([0]) for _ in range(4)]
    assert [(step[1][0], step[2][0]) for step in steps] == [
        (-2.5, False),
        (7, True),
        (0, False),
        (-2.5, False),
    ]


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("RichObsGrid-v0", {"sise": 4}, "unknown argument 'sise'; this env takes size"),
        ("RichObsGrid-v0", {"size": 0}, "size"),
        ("RichObsGrid-v0", {"size": 10**6}, "size"),
        ("RichObsGrid-v0", {"slip": 1.5}, "slip"),
        ("RichObsGrid-v0", {"walls": [1, 2]}, "pairs"),
        ("RichObsGrid-v0", {"walls": [[5, 0]]}, "row"),
        ("RichObsGrid-v0", {"walls": [[0, 0]]}, "cannot cover"),
        ("RichObsGrid-v0", {"walls": [[0, 1], [1, 0]]}, "cut the goal off"),
        ("RichObsGrid-v0", {"ids_per_state": 10**9}, "too large"),
        ("RichObsGrid-v0", {"ids_per_state": 2.5}, "ids_per_state"),
        ("RichObsGrid-v0", {"model_seed": -1}, "seed"),
        ("RichObsRandom-v0", {"n_states": 10**6}, "too large"),
        ("RichObsTrap-v0", {"n_states": 7}, "even"),
        ("RichObsGridVector-v0", {"variant": "fast"}, "one of independent"),
        ("RichObsGridVector-v0", {"size": 100}, "too large"),
        ("RichObsGridImage-v0", {"size": 100}, "too large"),
    ],
)
def test_bad_arguments_are_named(env_id, arguments, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **arguments)


def test_text_and_pixels_show_the_hidden_state():
    frames = []
    for mode in "ansi", "rgb_array":
        env = gym.make("RichObsGrid-v0", size=[2, 3], slip=0, walls=[[1, 0]], render_mode=mode)
        env.reset(seed=0)
        env.step(1)
        frames.append(env.render())
    assert frames[0] == "S @ .\n# . G\n"
    centres = frames[1][24::48, 24::48].reshape(6, 3)
    assert len(np.unique(centres, axis=0)) == 5
    assert np.array_equal(centres[2], centres[4])


def test_diagnostics_and_plot_read_the_agents_decoder():
    env = gym.make("RichObsGrid-v0", size=[2, 3], walls=[[1, 0]])
    owners, diagnostics = env.unwrapped.emission.owners, env.unwrapped.diagnostics
    right = SimpleNamespace(decode=lambda ids: np.where(ids % 7, 4 - owners[ids], -1))
    assert diagnostics(right) == {"ari": 1.0}
    assert diagnostics(SimpleNamespace(decode=np.zeros_like)) == {"ari": 0.0}
    assert diagnostics(object()) == {}
    (axes,) = plot_learned_states(env, right).axes
    assert [text.get_text() for text in axes.texts] == list("43210")


def test_the_wrapper_hides_states_and_leaves_the_run_unchanged():
    plain = gym.make("Taxi-v4")
    env = latent_gym.RichObservation(gym.make("Taxi-v4"), ids_per_state=3, model_seed=4)
    assert env.observation_space == gym.spaces.Discrete(1_500)
    runs = []
    for each in plain, env, env, gym.make(env.spec):
        runs.append([each.reset(seed=3)[0]] + [each.step(action % 4)[0] for action in range(100)])
    assert env.emission.owners[runs[1]].tolist() == runs[0]
    assert runs[1] == runs[2] == runs[3]
    assert len(set(runs[1])) > len(set(runs[0]))
    assert {type(obs) for obs in runs[1]} == {int}
    assert env.diagnostics(SimpleNamespace(decode=env.emission.owners.take)) == {"ari": 1.0}


def test_the_wrapper_follows_the_start_of_the_space_and_refuses_other_spaces():
    def shifted(shift):
        space = gym.spaces.Discrete(16, start=-1)
        inner = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), lambda obs: obs + shift, space)
        return latent_gym.RichObservation(inner)

    assert shifted(-1).emission.owners[shifted(-1).reset()[0]] == 0
    with pytest.raises(ValueError, match="outside"):
        shifted(-2).reset()
    with pytest.raises(ValueError, match="needs a Discrete"):
        latent_gym.RichObservation(gym.make("CartPole-v1"))
