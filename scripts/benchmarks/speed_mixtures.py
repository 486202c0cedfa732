"""Speed of the mixture estimators and the mixture agent. The agent's times include the env's steps."""

import pickle
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from harness import Job, SpeedCase
from latent_agents import MarkovMixture, MixtureAgent, PlainEM, SubspaceClustering
from latent_gym import Trajectories
from latent_gym.experiment.loop import play
from targets_mixtures import grid, rand

warnings.simplefilter("ignore", ConvergenceWarning)

ENV = "MixtureWind-v0"
SIZE, COPIES = 5, 16
PLAIN_EM = "ten starts of PlainEM"


@cache
def chains(count: int, length: int = 20) -> Trajectories:
    return rand(SIZE, 100, count, length).draw(1000)[0]


@cache
def gridworld(count: int) -> Trajectories:
    return grid(count, 100).draw(1000)[0]


def as_text(count: int) -> list[list[str]]:
    return chains(count, 50).states.reshape(count, -1).astype(str).tolist()


def fitting(estimator: Any, data_of: Callable[[int], Any]) -> Callable[[int], Job]:
    return lambda count: partial(estimator.fit, data_of(count))


def plain_em_by_bic(count: int) -> Job:
    data = chains(count, 50)
    return lambda: min(PlainEM(size, random_state=0).fit(data).bic(data) for size in range(1, SIZE + 2))


@cache
def fitted(count: int = 5000) -> MarkovMixture:
    return MarkovMixture(SIZE, random_state=0).fit(chains(count, 50))


def dense_model() -> tuple[Any, Any]:
    parts = [fitted().component(k) for k in range(SIZE)]
    return np.array([part.start for part in parts]), np.array([part.transitions for part in parts])


def dense_classifying(count: int) -> Job:
    starts, transitions = (np.moveaxis(np.log(part), 0, -1).copy() for part in dense_model())
    priors, states = starts + np.log(fitted().weights_), chains(count).states.reshape(count, -1)
    return lambda: softmax(priors[states[:, 0]] + transitions[states[:, :-1], states[:, 1:]].sum(1), axis=1)


def dense_sampling(count: int) -> Job:
    starts, transitions = (part.cumsum(-1)[..., :-1] for part in dense_model())

    def job() -> None:
        rng = np.random.default_rng(0)
        labels = rng.choice(SIZE, count, p=fitted().weights_)
        states = [(starts[labels] < rng.random((count, 1))).sum(1)]
        for _ in range(20):
            states.append((transitions[labels, states[-1]] < rng.random((count, 1))).sum(1))

    return job


def round_trip(learner: Any, pickled: bool = False) -> Job:
    def job() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "saved")
            if pickled:
                path.write_bytes(pickle.dumps(learner))
                return pickle.loads(path.read_bytes())
            learner.save(path)
            return type(learner).load(path)

    return job


def learned(steps: int) -> MixtureAgent:
    env = gym.make(ENV)
    env.reset(seed=0)
    agent = MixtureAgent(env.observation_space, env.action_space, seed=0)
    list(play(env, agent, [steps]))
    return agent


trained = cache(learned)


def learn_from_batches(steps: int) -> None:
    envs = gym.make_vec(ENV, COPIES)
    agent = MixtureAgent(envs.single_observation_space, envs.single_action_space, seed=0)
    obs, _ = envs.reset(seed=0)
    for _ in range(steps // COPIES):
        actions = agent.act(obs)
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
        obs = next_obs


def ppo(copies: int = 1) -> Any:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env(partial(gym.make, ENV), copies)
    return PPO("MlpPolicy", envs, n_steps=2048 // copies, seed=0, device="cpu")


def predicting(agent: Any, calls: int) -> Job:
    obs, starts = np.array([12]), np.arange(calls)[:, None] % 50 == 0
    return lambda: [agent.predict(obs, episode_start=start, deterministic=True) for start in starts]


def classifying(classifier: Callable[[Trajectories], Any], count: int) -> Job:
    return partial(classifier, gym.make(ENV).unwrapped.generate(count, 50, 0))


def estimator_of_env() -> MarkovMixture:
    return MarkovMixture(3, random_state=0).fit(gym.make(ENV).unwrapped.generate(500, 50, 1))


CASES = [
    SpeedCase(
        "MarkovMixture.fit, told K",
        "trajectories",
        (10_000, 100_000, 1_000_000),
        fitting(MarkovMixture(SIZE, random_state=0), chains),
        {PLAIN_EM: fitting(PlainEM(SIZE, random_state=0), chains)},
        {PLAIN_EM: 2},
        growth=10,
        peer_size_limit=100_000,
    ),
    SpeedCase(
        "MarkovMixture.fit, choosing K",
        "trajectories",
        (200, 2000, 20_000),
        fitting(MarkovMixture(random_state=0), partial(chains, length=50)),
        {"PlainEM for K = 1 to 6, by BIC": plain_em_by_bic},
    ),
    SpeedCase(
        "MarkovMixture.fit, lists of text",
        "trajectories",
        (200, 2000, 20_000),
        fitting(MarkovMixture(SIZE, random_state=0), as_text),
        {PLAIN_EM: fitting(PlainEM(SIZE, random_state=0), as_text)},
    ),
    SpeedCase(
        "SubspaceClustering.fit",
        "trajectories",
        (100, 1000, 10_000),
        fitting(SubspaceClustering(random_state=0), gridworld),
        {PLAIN_EM: fitting(PlainEM(2, random_state=0), gridworld)},
    ),
    SpeedCase(
        "MarkovMixture.predict_proba",
        "trajectories",
        (100, 100_000, 1_000_000),
        lambda count: partial(fitted().predict_proba, chains(count)),
        {"NumPy on dense K x S x S arrays": dense_classifying},
        peer_size_limit=100_000,
    ),
    SpeedCase(
        "MarkovMixture.sample",
        "trajectories",
        (100, 10_000, 100_000),
        lambda count: partial(fitted().sample, count, 20),
        {"NumPy on dense K x S x S arrays": dense_sampling},
        peer_size_limit=10_000,
    ),
    SpeedCase(
        "MarkovMixture.save and load",
        "trajectories fitted",
        (500, 5000, 50_000),
        lambda count: round_trip(fitted(count)),
        {"pickle": lambda count: round_trip(fitted(count), pickled=True)},
    ),
    SpeedCase(
        "MixtureAgent, single steps",
        "steps",
        (2048, 100_000, 1_000_000),
        lambda steps: partial(learned, steps),
        {"PPO": lambda steps: partial(ppo().learn, steps)},
        {"PPO": 2},
        peer_size_limit=2048,
    ),
    SpeedCase(
        f"MixtureAgent, batches of {COPIES}",
        "steps",
        (2048, 50_000, 500_000),
        lambda steps: partial(learn_from_batches, steps),
        {"PPO": lambda steps: partial(ppo(COPIES).learn, steps)},
        {"PPO": 2},
        peer_size_limit=2048,
    ),
    SpeedCase(
        "MixtureAgent.predict",
        "calls",
        (100, 10_000, 100_000),
        lambda calls: predicting(trained(10_000), calls),
        {"PPO": lambda calls: predicting(ppo(), calls)},
        {"PPO": 2},
        peer_size_limit=1000,
    ),
    SpeedCase(
        "MixtureAgent.classify",
        "trajectories",
        (30, 3000, 30_000),
        lambda count: classifying(trained(10_000).classify, count),
        {"MarkovMixture.predict": lambda count: classifying(estimator_of_env().predict, count)},
    ),
    SpeedCase(
        "MixtureAgent.save and load",
        "steps learned",
        (1000, 10_000, 100_000),
        lambda steps: round_trip(trained(steps)),
        {"pickle": lambda steps: round_trip(trained(steps), pickled=True)},
    ),
]
