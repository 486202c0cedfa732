"""Speed of the tabular agents and the three-view decomposition."""

import pickle
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tensorly.decomposition import parafac

from harness import Job, SpeedCase
from latent_agents import PSRL, SLUCRL, UCRL, UCRL2, SpectralPSRL, SpectralUCRL, decompose_three_views, sb3
from latent_gym import Trajectories
from latent_gym.experiment.loop import play
from statistical_rl import StatisticalRL

STEPS = 10_000, 100_000, 1_000_000
PPO_STEPS = 8192


def grid(ids: int = 500) -> gym.Env[Any, Any]:
    env = gym.make("RichObsGrid-v0", ids_per_state=ids // 25, model_seed=1000)
    env.reset(seed=1000)
    return env


def loop(kind: Any, steps: int, make: Callable[[], gym.Env[Any, Any]] = grid) -> Job:
    env = make()
    return lambda: list(play(env, kind(env.observation_space, env.action_space, seed=1000), [steps]))


def ppo_loop(steps: int, make: Callable[[], gym.Env[Any, Any]] = grid) -> Job:
    return partial(sb3.PPO("MlpPolicy", make(), seed=1000, device="cpu").learn, steps)


def their_loop(name: str) -> Callable[[int], Job]:
    return partial(loop, partial(StatisticalRL, name), make=partial(grid, 25))


def batched(steps: int) -> Job:
    envs = gym.make_vec("RichObsGrid-v0", 64, model_seed=1000)

    def job() -> None:
        agent = SpectralUCRL(envs.single_observation_space, envs.single_action_space, seed=1000)
        obs, _ = envs.reset(seed=1000)
        for _ in range(steps // 64):
            actions = agent.act(obs)
            next_obs, rewards, terminated, truncated, _ = envs.step(actions)
            agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
            obs = next_obs

    return job


@cache
def trained(ids: int) -> SpectralUCRL:
    env = grid(ids)
    agent = SpectralUCRL(env.observation_space, env.action_space, seed=1000)
    list(play(env, agent, [40 * ids]))
    return agent


def predicting(ours: bool, batch: bool, count: int) -> Job:
    agent = trained(500) if ours else sb3.PPO("MlpPolicy", grid(), device="cpu")
    observations = np.random.default_rng(0).integers(500, size=count)
    return lambda: [agent.predict(obs) for obs in ([observations] if batch else observations.tolist())]


def fitting(steps: int) -> Job:
    env = grid().unwrapped
    actions = np.random.default_rng(0).integers(4, size=steps).tolist()
    first = env.reset(seed=0)[0]
    states, rewards = zip(*(env.step(action)[:2] for action in actions), strict=True)
    logs = Trajectories.from_sequences([[first, *states]], [actions], [rewards])
    return lambda: SpectralUCRL(env.observation_space, env.action_space, seed=0).fit(logs)


def storing(ours: bool, ids: int) -> Job:
    agent = trained(ids)

    def job() -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "agent")
            if ours:
                agent.save(path)
                SpectralUCRL.load(path)
            else:
                path.write_bytes(pickle.dumps(agent))
                pickle.loads(path.read_bytes())

    return job


@cache
def word_triples(count: int) -> Any:
    """Five topics, each with its own 20 of 100 words, and noise."""
    rng = np.random.default_rng(1000)
    words = 20 * rng.integers(5, size=count) + rng.integers(20, size=(3, count))
    return np.where(rng.random(words.shape) < 0.2, rng.integers(100, size=words.shape), words)


def whole_tensor(count: int) -> Job:
    words = word_triples(count)

    def job() -> None:
        tensor = np.bincount(np.ravel_multi_index(words, (100,) * 3), minlength=100**3).reshape((100,) * 3)
        parafac(tensor / count, 5, random_state=0)

    return job


def taxi() -> gym.Env[Any, Any]:
    return gym.make("Taxi-v4")


CASES = [
    SpeedCase(
        "SpectralUCRL loop",
        "steps",
        STEPS,
        partial(loop, SpectralUCRL),
        {"PPO": ppo_loop},
        {"PPO": 100},
        growth=10,
        peer_size_limit=PPO_STEPS,
    ),
    SpeedCase(
        "SpectralUCRL on 500 ids, statisticalRL on 25 states",
        "steps",
        STEPS,
        partial(loop, SpectralUCRL),
        {name: their_loop(name) for name in ("UCRL2", "UCRL3", "PSRL")},
        dict.fromkeys(("UCRL2", "UCRL3", "PSRL"), 2),
        peer_size_limit=100_000,
    ),
    SpeedCase(
        "SpectralUCRL loop on Taxi",
        "steps",
        (2_000, 20_000, 200_000),
        partial(loop, SpectralUCRL, make=taxi),
        {"PPO": partial(ppo_loop, make=taxi)},
        growth=10,
        peer_size_limit=2048,
    ),
    SpeedCase(
        "SpectralUCRL, batches of 64",
        "steps",
        STEPS,
        batched,
        {"single steps": partial(loop, SpectralUCRL)},
        growth=10,
    ),
    *(
        SpeedCase(
            f"{kind.__name__} loop on 25 states",
            "steps",
            STEPS,
            partial(loop, kind, make=partial(grid, 25)),
            {f"statisticalRL's {peer}": their_loop(peer)},
            growth=10,
            peer_size_limit=100_000,
        )
        for kind, peer in [
            (UCRL, "UCRL2"),
            (UCRL2, "UCRL2"),
            (SLUCRL, "UCRL2"),
            (PSRL, "PSRL"),
            (SpectralPSRL, "PSRL"),
        ]
    ),
    SpeedCase(
        "SpectralUCRL.fit",
        "steps",
        STEPS,
        fitting,
        {"learning online": partial(loop, SpectralUCRL)},
        growth=10,
    ),
    *(
        SpeedCase(
            f"SpectralUCRL.predict, {name}",
            "observations",
            sizes,
            partial(predicting, True, batch),
            {"PPO.predict": partial(predicting, False, batch)},
            peer_size_limit=sizes[1],
        )
        for name, batch, sizes in [
            ("singly", False, (100, 1000, 10_000)),
            ("a batch", True, (100, 10_000, 100_000)),
        ]
    ),
    SpeedCase(
        "SpectralUCRL save and load",
        "ids",
        (50, 500, 5000),
        partial(storing, True),
        {"pickle": partial(storing, False)},
    ),
    SpeedCase(
        "decompose_three_views",
        "samples",
        STEPS,
        lambda count: partial(decompose_three_views, *word_triples(count), 5, seed=0),
        {"TensorLy on the whole tensor": whole_tensor},
    ),
]
