from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from latent_agents import MarkovMixture, MixtureAgent
from latent_agents.mixture.online.plan import Plan
from latent_agents.mixture.online.tallies import Tallies, WeightedSteps, move_key, move_parts
from latent_gym import UnsupportedSpaceError, check_agent, clustering_error
from latent_gym.mdp import solve_finite_horizon

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def agent_for(env, **options):
    return MixtureAgent(env.observation_space, env.action_space, seed=0, **options)


def returns(env, agent, episodes):
    totals = np.zeros(episodes)
    for episode in range(episodes):
        (obs, _), over = env.reset(seed=None if episode else 0), False
        while not over:
            action = agent.act(obs)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            agent.observe(obs, action, reward, next_obs, terminated, truncated)
            obs, over = next_obs, terminated or truncated
            totals[episode] += reward
    return totals


def play_batches(envs, steps):
    agent = MixtureAgent(envs.single_observation_space, envs.single_action_space, seed=0)
    obs, _ = envs.reset(seed=0)
    rewards = []
    for _ in range(steps):
        actions = agent.act(obs)
        next_obs, reward, terminated, truncated, _ = envs.step(actions)
        agent.observe(obs, actions, reward, next_obs, terminated, truncated)
        obs = next_obs
        rewards.append(reward.mean())
    return agent, np.array(rewards)


@pytest.fixture(scope="module")
def trained():
    env = gym.make("MixturePermuted-v0")
    agent = agent_for(env)
    return env, agent, returns(env, agent, 250)


@pytest.fixture(scope="module")
def true_plan():
    """A plan from a million visits to each state and action of a known mixture."""
    model = gym.make("MixtureRandom-v0", n_states=4, n_actions=3, n_components=2).unwrapped.model
    s, a, after, paid = np.indices((4, 3, 4, 2)).reshape(4, -1)
    chances = model.transitions[:, s, a, after] * np.abs(1 - paid - model.rewards[:, s, a])
    steps = WeightedSteps(move_key(s + 1, a, after + 1), paid * 1.0, 1e6 * chances.T)
    shrinkage = dict.fromkeys(["start", "transition", "reward"], 1.0)
    return model, Plan(Tallies.of(steps, np.array([0.5])), shrinkage, 3, 6, np.zeros(5, np.int64))


def test_a_sure_belief_gives_the_optimal_action_at_each_time(true_plan):
    model, plan = true_plan
    for belief, component in zip(np.eye(2), model.components, strict=True):
        chosen = [[plan.choose(s + 1, belief, t, 0, greedy=True) for s in range(4)] for t in range(6)]
        np.testing.assert_array_equal(chosen, solve_finite_horizon(component, 6).argmax(axis=-1))


def test_the_belief_follows_bayes_rule(true_plan):
    model, plan = true_plan
    belief, expected = np.array([0.3, 0.7]), np.array([0.3, 0.7])
    for s, a, after in (0, 2, 3), (3, 1, 1), (1, 0, 1):
        plan.update(belief, move_key(s + 1, a, after + 1), 1.0)
        expected *= model.transitions[:, s, a, after]
    np.testing.assert_allclose(belief, expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("env", ["MixtureWind-v0", "FrozenLake-v1", "Blackjack-v1"])
def test_passes_the_checker(env):
    assert len(check_agent("mixture-agent", env, steps=600 if env.startswith("Mixture") else 120)) == 5


def test_learns_the_permuted_grid(trained):
    env, agent, totals = trained
    assert totals[-100:].mean() > 4.4  # A policy blind to the label gets about 3.
    assert agent.n_components == 3
    np.testing.assert_allclose(agent.weights, 1 / 3, atol=0.1)
    data = env.unwrapped.generate(200, 50, 0)
    assert clustering_error(data.labels, agent.classify(data)) < 0.03


def test_learns_which_corner_pays():
    env = gym.make("MixtureWind-v0")
    assert returns(env, agent_for(env), 400)[-200:].mean() > 5.8  # Blind to the label: about 2.4.


def test_predict_keeps_a_belief_when_told_where_episodes_start(trained):
    env, agent, _ = trained
    total = 0.0
    for episode in range(40):
        obs, _ = env.reset(seed=episode)
        for step in range(50):
            action, state = agent.predict(np.array([obs]), episode_start=np.array([step == 0]))
            obs, reward, *_ = env.step(action[0])
            total += reward
    assert state is None
    assert total / 40 > 4.3


@pytest.mark.parametrize(("scale", "shift", "noise"), [(1e-3, 0, 0), (1e3, -2e3, 0), (1, 10, 0), (1, 0, 0.1)])
def test_needs_no_reward_range(scale, shift, noise):
    rng = np.random.default_rng(0)
    env = gym.wrappers.TransformReward(
        gym.make("MixturePermuted-v0"), lambda reward: scale * reward + shift + noise * rng.normal()
    )
    assert (returns(env, agent_for(env), 200)[-80:].mean() - 50 * shift) / scale > 4


def test_spaces_that_start_below_zero():
    env = gym.wrappers.TransformAction(
        gym.make("MixturePermuted-v0"), lambda a: a + 1, spaces.Discrete(4, start=-1)
    )
    env = gym.wrappers.TransformObservation(env, lambda obs: obs - 7, spaces.Discrete(25, start=-7))
    assert returns(env, agent_for(env), 120)[-60:].mean() > 4.2


def test_episodes_of_one_mdp_that_only_terminate():
    env = gym.make("CliffWalking-v1")
    agent = agent_for(env)
    assert np.median(returns(env, agent, 150)[-20:]) == -13
    assert agent.n_components == 1


def test_learns_within_an_episode_that_never_ends():
    agent, state, rewards = MixtureAgent(spaces.Discrete(6), spaces.Discrete(2), seed=0), 0, []
    for _ in range(600):
        action = agent.act(state)
        after = min(state + 1, 5) * action
        rewards.append(float(after == 5))
        agent.observe(state, action, rewards[-1], after, False, False)
        state = after
    assert np.mean(rewards[-200:]) > 0.9


def test_learns_from_a_vector_env():
    agent, rewards = play_batches(gym.make_vec("MixturePermuted-v0", 16), 51 * 20)
    assert agent.n_components == 3
    assert rewards[-51 * 8 :].sum() / 8 > 4.3


class Cycle(gym.Env):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = (self.state + 1) % 4
        return self.state, 0.0, False, False, {}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_only_true_edges_are_counted(mode):
    envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Cycle(), 3)] * 2, autoreset_mode=mode)
    agent, _ = play_batches(envs, 100)
    before, _, after = move_parts(agent._memory.tallies([]).moves)
    edges = set(zip(before[before > 0] - 1, after[before > 0] - 1, strict=True))
    assert edges == {(0, 1), (1, 2)} | ({(2, 3)} if mode == AutoresetMode.NEXT_STEP else set())


@pytest.mark.parametrize("from_file", [False, True])
def test_starts_from_a_fitted_mixture(from_file, tmp_path):
    env = gym.make("MixturePermuted-v0")
    logs = env.unwrapped.generate(600, 50, 0)
    mixture = MarkovMixture(random_state=0).fit(replace(logs, state_labels=[str(s) for s in range(25)]))
    mixture.save(tmp_path / "model.npz")
    agent = agent_for(env, mixture=tmp_path / "model.npz" if from_file else mixture)
    assert agent.n_components == 3
    np.testing.assert_array_equal(agent.classify(logs), mixture.labels_)
    assert returns(env, agent, 10).mean() > 4 > returns(env, agent_for(env), 10).mean()


def test_outgrows_a_mixture_that_lacks_components_and_rewards():
    logs = gym.make("MixturePermuted-v0", n_components=1).unwrapped.generate(20, 50, 0)
    env = gym.make("MixturePermuted-v0")
    agent = agent_for(env, mixture=MarkovMixture(1).fit(replace(logs, rewards=None)))
    assert returns(env, agent, 250)[-80:].mean() > 4.2
    assert agent.n_components == 3


def test_inherits_terminations():
    # Action 0 pays 1 and ends the episode; action 1 pays 0.4 and goes on.
    transitions = [[[[0, 1], [1, 0]], [[0, 1], [0, 1]]]]
    env = gym.make(
        "MixtureRandom-v0", transitions=transitions, rewards=[[1, 0.4], [0, 0]], terminal=[1], horizon=5
    )
    agent = agent_for(env, mixture=MarkovMixture(1).fit(env.unwrapped.generate(200, 5, 0)))
    assert returns(env, agent, 2).tolist() == pytest.approx([5 * 0.4, 4 * 0.4 + 1])  # The horizon is learned.


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((25, 0, 0.0, 0), "outside"),
        ((0, 0, 0.0, -1), "outside"),
        ((0, 4, 0.0, 0), "action 4 is not in"),
        ((0, 0, float("inf"), 0), "finite"),
        (([0, 1], [0], [0.0, 0.0], [1, 2]), "1 actions"),
    ],
)
def test_a_bad_step_changes_nothing(trained, tmp_path, step, message):
    agent = trained[1]
    agent.save(tmp_path / "before")
    with pytest.raises(ValueError, match=message):
        agent.observe(*step, False, False)
    agent.save(tmp_path / "after")
    np.testing.assert_equal(dict(np.load(tmp_path / "before")), dict(np.load(tmp_path / "after")))


def test_what_does_not_fit_is_refused():
    few, box = spaces.Discrete(2), spaces.Box(0, 1)
    for pair in (box, few), (few, box), (few, spaces.Discrete(10**6)):
        with pytest.raises(UnsupportedSpaceError):
            MixtureAgent(*pair)
    chain = MarkovMixture(1).fit([[0, 1, 5]])
    with pytest.raises(ValueError, match="without actions"):
        MixtureAgent(few, few, mixture=chain)
    with pytest.raises(ValueError, match="does not fit the spaces: observation 5"):
        MixtureAgent(few, spaces.Discrete(1), mixture=chain)
