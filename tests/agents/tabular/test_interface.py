import copy
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from latent_agents import PSRL, SLUCRL, UCRL, UCRL2, SpectralPSRL, SpectralUCRL
from latent_agents.tabular import agent as agent_module
from latent_gym import RichObservation, Trajectories, read_trajectories

AGENTS = [SpectralUCRL, SpectralPSRL, UCRL, PSRL, UCRL2, SLUCRL]


class Cycle(gym.Env):
    """0, 1, 2, 3 and round again, whatever the action. `end` terminates."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def __init__(self, end=None):
        self.end = end

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = (self.place + 1) % 4
        return self.place, 1.0, self.place == self.end, False, {}


def edges_of(agent):
    """The model's transitions between observations; None is termination."""
    names = {agent.decode(obs): obs for obs in range(4)} | {agent.n_states: None}
    return {
        (names[source], names[target]) for source, _, target in np.transpose(agent.model.transitions.coords)
    }


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize("end", [None, 3])
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_batches_count_only_true_edges(mode, end, told):
    envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Cycle(end), 3)] * 3, autoreset_mode=mode)
    agent = UCRL(Cycle.observation_space, Cycle.action_space, seed=0, autoreset_mode=mode if told else None)
    obs, _ = envs.reset(seed=0)
    for _ in range(100):
        actions = agent.act(obs)
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
        obs, ended = next_obs, terminated | truncated
        if mode == AutoresetMode.DISABLED and ended.any():
            obs, _ = envs.reset(options={"reset_mask": ended})
    last = {(2, None)} if end else set() if mode == AutoresetMode.SAME_STEP else {(2, 3)}
    assert edges_of(agent) == {(0, 1), (1, 2)} | last
    assert (agent.model.rewards == 1).all()


def test_learns_from_a_native_vector_env(train_on_batches):
    envs = gym.make_vec("RichObsGrid-v0", 16)
    agent = SpectralUCRL(envs.single_observation_space, envs.single_action_space, seed=0)
    train_on_batches(envs, agent, 1500)
    assert envs.unwrapped.diagnostics(agent)["ari"] > 0.99


def test_terminal_observations_in_batches_become_no_states(train_on_batches):
    envs = gym.make_vec("FrozenLake-v1", 4, "sync")
    agent = UCRL(envs.single_observation_space, envs.single_action_space, seed=0)
    train_on_batches(envs, agent, 2500)
    assert np.flatnonzero(agent.decode(np.arange(16)) < 0).tolist() == [5, 7, 11, 12, 15]


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(3, start=-1), lambda n: n - 1),
        (spaces.MultiDiscrete([2, 3], start=[5, -2]), lambda n: np.array([5 + n % 2, n - 2])),
        (spaces.MultiBinary(2), lambda n: np.array([n % 2, n // 2], np.int8)),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), lambda n: (n % 2, n // 2)),
        (
            spaces.Dict(a=spaces.Discrete(2), b=spaces.Tuple([spaces.MultiDiscrete([2])])),
            lambda n: {"b": (np.array([n // 2]),), "a": n % 2},
        ),
    ],
)
def test_every_discrete_space_and_any_first_action(space, show):
    agent = SpectralUCRL(space, spaces.Discrete(3, start=-1), seed=0)
    for step in range(1500):
        action = agent.act(show(step % 3))
        assert action in (-1, 0, 1)
        agent.observe(show(step % 3), action, action == step % 3 - 1, show((step + 1) % 3), False, False)
    assert [agent.predict(show(n))[0] for n in range(3)] == [-1, 0, 1]
    batch = gym.vector.utils.concatenate(
        space, [*map(show, range(3))], gym.vector.utils.create_empty_array(space, 3)
    )
    assert agent.predict(batch)[0].tolist() == agent.policy[agent.decode(batch)].tolist() == [-1, 0, 1]


def test_memory_follows_the_ids_seen():
    def learn():
        agent = SpectralUCRL(spaces.Discrete(10**15), spaces.Discrete(2), seed=0)
        for step in range(600):
            obs, next_obs = (10**14 * (n % 5) for n in (step, step + 1))
            agent.observe(obs, agent.act(obs), 0.0, next_obs, False, False)

    learn()
    tracemalloc.start()
    learn()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize("pause", [50, 500, 2500])
@pytest.mark.parametrize("task", ["trap", "noisy lake"])
def test_saving_and_loading_changes_nothing(train, tmp_path, kind, pause, task):
    def start():
        env, noise = gym.make("RichObsTrap-v0"), np.random.default_rng(0)
        if task == "noisy lake":
            env = gym.wrappers.TransformReward(RichObservation(gym.make("FrozenLake-v1"), 5), noise.normal)
        return env, kind(env.observation_space, env.action_space, seed=3)

    env, straight = start()
    expected = train(env, straight, pause + 1000)[0]
    env, agent = start()
    first, _, obs = train(env, agent, pause)
    agent.save(tmp_path / "agent.npz")
    loaded = kind.load(tmp_path / "agent.npz")
    assert first + train(env, loaded, 1000, obs)[0] == expected
    assert np.array_equal(loaded.model.rewards, straight.model.rewards)


def test_masks_survive_saving_and_bind_predict(tmp_path):
    agent, rng = SpectralUCRL(spaces.Discrete(6), spaces.Discrete(4), seed=0), np.random.default_rng(0)

    def play(agent, rng):
        actions = []
        for obs, next_obs in rng.integers(6, size=(500, 2)).tolist():
            mask = np.array([1, *rng.integers(2, size=2), 0])
            actions.append(agent.act(obs, action_mask=mask))
            assert mask[actions[-1]]
            agent.observe(obs, actions[-1], float(actions[-1]), next_obs, False, False)
        return actions

    play(agent, rng)
    agent.save(tmp_path / "agent.npz")
    assert play(SpectralUCRL.load(tmp_path / "agent.npz"), copy.deepcopy(rng)) == play(agent, rng)
    assert agent.predict(0)[0] == 2
    assert agent.predict([0, 1], action_mask=[[1, 1, 0, 0], [0, 0, 0, 1]])[0].tolist() == [1, 3]


def test_relabelling_ids_changes_no_action(trained, train):
    env = gym.make("RichObsGrid-v0")
    names = np.random.default_rng(0).permutation(500).tolist()
    renamed = gym.wrappers.TransformObservation(gym.make("RichObsGrid-v0"), names.__getitem__, None)
    one, other = (train(each, trained(SpectralUCRL, each, 0)[1], 4000)[0] for each in (env, renamed))
    assert one == other


def test_the_model_is_near_the_truth_and_sums_to_one(trained):
    env, agent, _ = trained(SpectralUCRL, "RichObsRandom-v0", 50_000)
    model, hidden = agent.model, env.unwrapped
    states = agent.decode(np.unique(hidden.emission.owners, return_index=True)[1])
    learned = model.transitions.toarray()
    assert learned.sum(axis=2) == pytest.approx(1)
    truth = hidden.model.matrix.toarray().reshape(5, 4, 5)
    errors = np.abs(learned[states][:, :, states] - truth).max(axis=2)
    assert (errors < 2.5 / np.sqrt(model.visits[states])).all()


def test_an_untrained_agent_answers(tmp_path):
    agent = SpectralUCRL(spaces.Discrete(3), spaces.Discrete(2, start=4))
    assert (agent.decode(1), agent.predict(1), agent.n_states, len(agent.policy)) == (-1, (4, None), 0, 0)
    agent.save(tmp_path / "agent.npz")
    assert SpectralUCRL.load(tmp_path / "agent.npz").act(1) in (4, 5)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((500, 0, 0.0, 1), "observation 500 is outside"),
        ((1, 0, 0.0, -1), "observation -1 is outside"),
        ((1.5, 0, 0.0, 1), "observation 1.5 is outside"),
        (("a", 0, 0.0, 1), "does not fit"),
        ((1, 4, 0.0, 1), "action 4 is outside"),
        ((1, None, 0.0, 1), "action None is outside"),
        ((1, 0, np.nan, 1), "finite"),
        ((1, 0, None, 1), "finite"),
        ((1, 0, -np.inf, 1), "finite"),
        ((1, 0, 1e200, 1), "smaller than"),
        (([1, 2], [0, 0], [0.0, np.nan], [1, 2]), "finite"),
        (([1, 2], [0, 0], [0.0, 0.0], [1, 777]), "observation 777 is outside"),
        (([1, 2], [0], [0.0, 0.0], [1, 2]), "2 observations, 1 actions"),
    ],
)
@pytest.mark.parametrize("steps", [0, 3000])
def test_bad_steps_are_refused_and_change_nothing(trained, tmp_path, step, message, steps):
    _, agent, _ = trained(SpectralUCRL, "RichObsGrid-v0", steps)

    def saved():
        agent.save(tmp_path / "agent.npz")
        with np.load(tmp_path / "agent.npz") as arrays:
            return [array.tobytes() for array in arrays.values()]

    before = saved()
    with pytest.raises(ValueError, match=message):
        agent.observe(*step, False, False)
    assert saved() == before


@pytest.mark.parametrize(
    ("mask", "message"), [([0, 0], "allows no action"), ([1, 1, 1], "must hold 2 flags")]
)
def test_bad_masks(mask, message):
    with pytest.raises(ValueError, match=message):
        UCRL(spaces.Discrete(3), spaces.Discrete(2)).act(0, action_mask=mask)


def test_unfit_spaces_and_sizes_are_refused(monkeypatch):
    with pytest.raises(ValueError, match="actions must be Discrete"):
        UCRL(spaces.Discrete(3), spaces.Box(0, 1))
    with pytest.raises(ValueError, match="10,000 at most"):
        UCRL(spaces.Discrete(3), spaces.Discrete(10**9))
    with pytest.raises(ValueError, match="observations must be"):
        UCRL(spaces.Text(3), spaces.Discrete(2))
    monkeypatch.setattr(agent_module, "MAX_PAIRS", 20)
    agent = UCRL(spaces.Discrete(100), spaces.Discrete(2))
    with pytest.raises(ValueError, match="limit of 20 pairs"):
        agent.observe(np.arange(11), [0] * 11, [0] * 11, np.arange(11), False, False)
    assert agent.n_states == 0
    assert len(agent.act(np.zeros(50, int))) == 50


def random_logs(env, episodes, length):
    rng, logs = np.random.default_rng(0), ([], [], [], [])
    for episode in range(episodes):
        states, actions, rewards, terminated = [env.reset(seed=episode)[0]], [], [], False
        while len(actions) < length and not terminated:
            actions.append(int(rng.integers(env.action_space.n)))
            state, reward, terminated, _, _ = env.step(actions[-1])
            states.append(state)
            rewards.append(reward)
        for column, value in zip(logs, (states, actions, rewards, terminated), strict=True):
            column.append(value)
    return logs


@pytest.mark.parametrize("kind", [SpectralUCRL, SpectralPSRL])
def test_logs_give_a_head_start(train, trained, kind):
    env, agent, _ = trained(kind, "RichObsGrid-v0", 0)
    agent.fit(Trajectories.from_sequences(*random_logs(env, 30, 1000)[:3]))
    assert env.unwrapped.diagnostics(agent)["ari"] == 1
    assert train(env, agent, 3000)[1] < trained(kind, "RichObsGrid-v0", 3000)[2] / 4


@pytest.mark.parametrize("flags", [True, False])
def test_logs_of_episodes_with_and_without_their_end_flags(flags):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    *columns, terminated = random_logs(env, 2000, 100)
    agent = UCRL(env.observation_space, env.action_space, seed=0)
    agent.fit(Trajectories.from_sequences(*columns, terminated=terminated if flags else None))
    obs, _ = env.reset()
    for _ in range(6):
        obs, reward, *_ = env.step(agent.predict(obs)[0])
    assert (agent.n_states, reward) == (11, 1)


def test_logs_from_a_file_and_bad_logs(tmp_path):
    (tmp_path / "log.csv").write_text(
        "id,time,state,action,reward\n1,0,0,1,5\n1,1,1,0,0\n1,2,0,0,1\n1,3,1,,\n"
    )
    agent = UCRL(spaces.Discrete(2), spaces.Discrete(2)).fit(read_trajectories(tmp_path / "log.csv"))
    assert agent.predict(0)[0] == 1
    for logs, message in [
        (([[0, 1]],), "actions and rewards"),
        (([["home", "cart"]], [[0]], [[0]]), "the logs hold"),
        (([[0, 2]], [[0]], [[0]]), "observation 2 is outside"),
        (([[0, 1]], [[2]], [[0]]), "action 2 is outside"),
    ]:
        with pytest.raises(ValueError, match=message):
            agent.fit(Trajectories.from_sequences(*logs))
    assert agent.model.visits.sum() == 3


def test_slucrl_finds_a_well_conditioned_model_from_random_steps():
    shifts = np.stack([0.7 * np.roll(np.eye(5), action + 1, axis=1) + 0.06 for action in range(4)], axis=1)
    env = gym.make(
        "RichObsRandom-v0", transitions=shifts, rewards=np.zeros((5, 4)), ids_per_state=6
    ).unwrapped
    agent = SLUCRL(env.observation_space, env.action_space, seed=0)
    agent.fit(Trajectories.from_sequences(*random_logs(env, 1, 100_000)[:3]))
    assert env.diagnostics(agent)["ari"] == 1
