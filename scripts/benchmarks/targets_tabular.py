"""The rich-observation agents against their targets, on seeds that development did not use.

python scripts/benchmarks/targets_tabular.py [PART ...] [--jobs N]
"""

import argparse
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed, parallel_config

import latent_gym
from harness import Figure, report, with_peak_memory
from latent_agents import PSRL, SLUCRL, UCRL, UCRL2, SpectralPSRL, SpectralUCRL, sb3
from latent_agents.tabular.decoders.search import EvidenceSearch
from statistical_rl import StatisticalRL

SHORT, LONG = 100_000, 1_000_000
Case = tuple[str, dict[str, Any]]
CASES: dict[str, Case] = {
    "grid": ("RichObsGrid-v0", {}),
    "river": ("RichObsRiverSwim-v0", {}),
    "random, Y=30": ("RichObsRandom-v0", {"ids_per_state": 6}),
    "random, Y=100": ("RichObsRandom-v0", {"ids_per_state": 20}),
    "random, Y=1000": ("RichObsRandom-v0", {"ids_per_state": 200}),
    "trap": ("RichObsTrap-v0", {}),
    "true grid": ("RichObsGrid-v0", {"ids_per_state": 1}),
    "true river": ("RichObsRiverSwim-v0", {"ids_per_state": 1}),
    "true random, X=5": ("RichObsRandom-v0", {"ids_per_state": 1}),
    "true random, X=25": ("RichObsRandom-v0", {"ids_per_state": 1, "n_states": 25}),
    "true random, X=100": ("RichObsRandom-v0", {"ids_per_state": 1, "n_states": 100}),
    "grid, Y=5000": ("RichObsGrid-v0", {"ids_per_state": 200}),
    "grid, Y=50000": ("RichObsGrid-v0", {"ids_per_state": 2000}),
    "20x20 grid": ("RichObsGrid-v0", {"ids_per_state": 10, "size": 20}),
}


def seeds(count: int) -> range:
    return range(1000, 1000 + count)


def across(count: int, job: Callable[[int], Any]) -> Any:
    return np.array(Parallel()(delayed(job)(seed) for seed in seeds(count)))


def make(case: str, seed: int) -> gym.Env[Any, Any]:
    env_id, arguments = CASES[case]
    return gym.make(f"latent_gym:{env_id}", model_seed=seed, max_episode_steps=-1, **arguments)


def train(env: gym.Env[Any, Any], agent: Any, steps: int, seed: int) -> Any:
    """Each step's regret, or 0 where the env reports none."""
    regrets = np.zeros(steps)
    obs, _ = env.reset(seed=seed)
    for step in range(steps):
        action = agent.act(obs)
        next_obs, reward, terminated, truncated, info = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        regrets[step] = info.get("regret", 0)
        obs = env.reset()[0] if terminated or truncated else next_obs
    return regrets


def run(case: str, kind: Any, steps: int, seed: int, change: Any = None) -> tuple[float, float, float, float]:
    """Regret at 1e5 steps and at the end, the final ARI, and CPU seconds."""
    env = make(case, seed)
    hidden: Any = env.unwrapped
    if change:
        env = gym.wrappers.TransformReward(env, partial(change, random.Random(seed)))
    agent = kind(env.observation_space, env.action_space, seed=seed)
    start = time.process_time()
    regrets = train(env, agent, steps, seed)
    seconds = time.process_time() - start
    return regrets[:SHORT].sum(), regrets.sum(), hidden.diagnostics(agent).get("ari", np.nan), seconds


@cache
def runs(case: str, kind: Any, steps: int, count: int = 10, change: Any = None) -> Any:
    return across(count, partial(run, case, kind, steps, change=change))


def regret(*arguments: Any) -> float:
    return float(runs(*arguments)[:, 1].mean())


def main_targets() -> Iterator[Figure]:
    for case, early, late in [
        ("grid", 360, 520),
        ("river", 150, 180),
        ("random, Y=100", 400, 720),
        ("random, Y=1000", 1600, 2200),
        ("trap", None, 900),
    ]:
        results = runs(case, SpectralUCRL, LONG, 30 if case == "trap" else 10)
        yield Figure(f"{case}: regret at 1e5", results[:, 0].mean(), at_most=early)
        yield Figure(f"{case}: regret at 1e6", results[:, 1].mean(), at_most=late)
        yield Figure(
            f"{case}: worst seed at 1e6", results[:, 1].max(), at_most=2500 if case == "trap" else None
        )
    grid = runs("grid", SpectralUCRL, LONG, 10).mean(axis=0)
    for case in "true grid", "true random, X=25", "true random, X=100":
        ours, plain = (runs(case, kind, LONG).mean(axis=0) for kind in (SpectralUCRL, UCRL))
        for column, steps in enumerate(("1e5", "1e6")):
            yield Figure(
                f"{case}: share of UCRL's regret at {steps}", ours[column] / plain[column], at_most=1.25
            )
            if case == "true grid":
                yield Figure(
                    f"grid: share of UCRL's on true states, {steps}", grid[column] / plain[column], 1.2
                )
    yield Figure("grid: UCRL on raw ids, times ours, 1e5", regret("grid", UCRL, SHORT) / grid[0], at_least=9)
    yield Figure("grid: ARI at 10,000 steps", runs("grid", SpectralUCRL, 10_000)[:, 2].mean(), at_least=0.99)
    for name, change in ("50 r - 7", rescaled), ("noise of sd 0.3", noisy):
        ratio = regret("grid", SpectralUCRL, SHORT, 10, change) / grid[0]
        yield Figure(f"grid with {name}: share of the plain regret", ratio, at_most=1.25)


def rescaled(rng: random.Random, reward: float) -> float:
    return 50 * reward - 7


def noisy(rng: random.Random, reward: float) -> float:
    return reward + rng.gauss(0, 0.3)


def baselines() -> Iterator[Figure]:
    for kind in SpectralPSRL, UCRL, PSRL, UCRL2:
        for case in "grid", "river", "random, Y=100", "random, Y=1000", "trap":
            yield Figure(f"{kind.__name__}, {case}: regret at 1e5", regret(case, kind, SHORT))


def deep() -> Iterator[Figure]:
    ours = regret("grid", SpectralUCRL, SHORT)
    for name in "ppo", "dqn":
        theirs = across(3, partial(deep_regret, name)).mean()
        yield Figure(f"grid: {name}'s regret at 1e5, 3 seeds", theirs)
        yield Figure(f"grid: {name}, times ours", theirs / ours, at_least=5)


def deep_regret(name: str, seed: int) -> float:
    results = latent_gym.compare("RichObsGrid-v0", [name], steps=SHORT, seeds=[seed], progress=False)
    return float(results.summary["regret"].iloc[0])


def variant(**options: bool) -> Any:
    return type("Variant", (SpectralUCRL,), {"decoder": EvidenceSearch(**options)})


def ablation() -> Iterator[Figure]:
    for name, kind in {
        "whole": SpectralUCRL,
        "no spectral start": variant(spectral_start=False),
        "no splits": variant(splits=False),
        "neither": variant(spectral_start=False, splits=False),
        "no singleton start": variant(singleton_start=False),
        "no audit": partial(SpectralUCRL, audit=False),
    }.items():
        for case in "grid", "river", "random, Y=1000", "trap", "true random, X=100":
            yield Figure(f"{name}, {case}: regret at 1e5", regret(case, kind, SHORT))


def published() -> Iterator[Figure]:
    yield Figure(
        "SLUCRL: ARI after 1e5 random steps", across(10, well_conditioned_ari).mean(), at_least=0.995
    )
    for case, count, target in ("random, Y=30", 10, 0.8), ("grid", 3, None):
        ours, plain = (runs(case, kind, LONG, count).mean(axis=0) for kind in (SLUCRL, UCRL2))
        yield Figure(f"SLUCRL, {case}: regret at 1e6", ours[1])
        yield Figure(f"SLUCRL, {case}: ARI", ours[2])
        yield Figure(f"SLUCRL, {case}: share of UCRL2's regret", ours[1] / plain[1], at_most=target)
    yield Figure("SpectralUCRL, random, Y=30: regret at 1e6", regret("random, Y=30", SpectralUCRL, LONG))


def well_conditioned_ari(seed: int) -> float:
    """Each action is 0.7 of a cyclic shift plus uniform noise."""
    rng = np.random.default_rng(seed)
    shifts = np.stack([0.7 * np.roll(np.eye(5), action + 1, axis=1) + 0.06 for action in range(4)], axis=1)
    arrays = {"transitions": shifts, "rewards": rng.random((5, 4)), "ids_per_state": 6}
    env: Any = gym.make("latent_gym:RichObsRandom-v0", model_seed=seed, **arrays).unwrapped
    actions = rng.integers(4, size=SHORT).tolist()
    first = env.reset(seed=seed)[0]
    states, rewards = zip(*(env.step(action)[:2] for action in actions), strict=True)
    agent = SLUCRL(env.observation_space, env.action_space, seed=seed)
    agent.fit(latent_gym.Trajectories.from_sequences([[first, *states]], [actions], [rewards]))
    return float(env.diagnostics(agent)["ari"])


def peers() -> Iterator[Figure]:
    for case in "true grid", "true river", "true random, X=5":
        ours, theirs = (runs(case, kind, SHORT)[:, 1] for kind in (UCRL2, partial(StatisticalRL, "UCRL2")))
        yield Figure(f"{case}: our UCRL2's regret", ours.mean())
        yield Figure(f"{case}: statisticalRL's", theirs.mean())
        noise = np.hypot(ours.std(ddof=1), theirs.std(ddof=1)) / np.sqrt(2)
        yield Figure("  gap, in sd's of one seed", abs(ours.mean() - theirs.mean()) / noise, at_most=2)
    for name in "UCRL3", "PSRL":
        yield Figure(
            f"true grid: statisticalRL's {name}", regret("true grid", partial(StatisticalRL, name), SHORT, 3)
        )


def scale() -> Iterator[Figure]:
    small, large = (runs(case, SpectralUCRL, LONG, 10).mean(axis=0) for case in ("grid", "grid, Y=5000"))
    yield Figure("grid, Y=5000: regret at 1e6", large[1])
    yield Figure("Y=500 to 5,000: growth of regret", large[1] / small[1], at_most=2)
    yield Figure("Y=500 to 5,000: growth of CPU time", large[3] / small[3], at_most=5)
    for case in "grid, Y=50000", "20x20 grid":
        (_, total, ari, seconds), megabytes = with_peak_memory(run, case, SpectralUCRL, LONG, 1000)
        yield Figure(f"{case}: regret at 1e6", total)
        yield Figure(f"{case}: ARI", ari)
        yield Figure(f"{case}: CPU seconds", seconds)
        yield Figure(f"{case}: peak MB", megabytes, at_most=1000)


TOY_TEXT = [
    ("FrozenLake-v1", 10, SHORT, 0.72),
    ("FrozenLake8x8-v1", 10, 3 * SHORT, 0.82),
    ("CliffWalking-v1", 10, SHORT, -13),
    ("Taxi-v4", 3, 2 * SHORT, 7.8),
]


def exact_return(env: Any, policy: Any = None) -> float:
    """The expected return within the time limit, or 200 steps: of a policy (states, actions), or the best."""
    table = env.unwrapped.P
    rows = [
        (state, action, *row) for state in table for action in table[state] for row in table[state][action]
    ]
    state, action, probability, following, reward, done = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(table))
    for _ in range(gym.spec(env.spec.id).max_episode_steps or 200):
        worth = np.zeros((len(table), env.action_space.n))
        np.add.at(worth, (state, action), probability * (reward + values[following] * ~done))
        values = worth.max(axis=1) if policy is None else (worth * policy).sum(axis=1)
    return float(env.unwrapped.initial_state_distrib @ values)


def toy_text_run(name: str, ids: int, kind: Any, steps: int, seed: int) -> tuple[float, float]:
    """The greedy policy's return, and the shortfall from the optimal return summed over training episodes."""
    plain: Any = gym.make(name)
    recorded = gym.wrappers.RecordEpisodeStatistics(plain, buffer_length=steps)
    env: Any = latent_gym.RichObservation(recorded, ids, seed) if ids > 1 else recorded
    if hasattr(kind, "learn"):
        agent = kind("MlpPolicy", env, seed=seed, device="cpu").learn(steps)
    else:
        agent = kind(env.observation_space, env.action_space, seed=seed)
        train(env, agent, steps, seed)
    observations = np.arange(env.observation_space.n)
    owners, shares = (env.emission.owners, env.emission.probabilities) if ids > 1 else (observations, 1)
    policy = np.zeros((plain.observation_space.n, plain.action_space.n))
    np.add.at(policy, (owners, agent.predict(observations, deterministic=True)[0]), shares)
    return exact_return(plain, policy), float(np.sum(exact_return(plain) - np.array(recorded.return_queue)))


def toy_text() -> Iterator[Figure]:
    for name, hidden, steps, target in TOY_TEXT:
        for ids in 1, hidden:
            ours = across(10, partial(toy_text_run, name, ids, SpectralUCRL, steps)).mean(axis=0)
            yield Figure(f"{name}, {ids} ids a state: greedy return", round(ours[0], 9), at_least=target)
            if name == "Taxi-v4":
                plain = across(10, partial(toy_text_run, name, ids, UCRL, steps)).mean(axis=0)
                yield Figure("  share of UCRL's shortfall", ours[1] / plain[1], at_most=1.25)


def toy_text_deep() -> Iterator[Figure]:
    jobs = [
        (name, ids, kind, steps, 1000)
        for name, hidden, steps, _ in TOY_TEXT
        for ids in (1, hidden)
        for kind in (sb3.PPO, sb3.DQN)
    ]
    results = Parallel(return_as="generator")(delayed(toy_text_run)(*job) for job in jobs)
    for (name, ids, kind, *_), (greedy, _) in zip(jobs, results, strict=True):
        yield Figure(f"{name}, {ids} ids a state: {kind.__name__}'s greedy return, 1 seed", greedy)


PARTS: dict[str, Callable[[], Iterable[Figure]]] = {
    "main": main_targets,
    "baselines": baselines,
    "deep": deep,
    "ablation": ablation,
    "published": published,
    "peers": peers,
    "scale": scale,
    "toy-text": toy_text,
    "toy-text-deep": toy_text_deep,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with parallel_config(n_jobs=arguments.jobs):
        sys.exit(report(figure for part in arguments.parts or PARTS for figure in PARTS[part]()))
