"""Multi-task linear bandits: regret beside tuned LinUCB, MetaETC as tasks grow, Jester, and memory.

python scripts/benchmarks/targets_bandits.py PART [--only TEXT] [--data FOLDER]
"""

import argparse
import copy
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from harness import Figure, report
from latent_agents import LinTS, LinUCB, MetaETC, ProjectedLinUCB
from latent_gym.envs.bandit.linear_tasks import LinearTasks

ROUNDS, FIRST_SEED = 1000, 2000
NOISES = 0.1, 0.5
# By name: the env's arguments, the number of seeds, and the target at each noise.
CASES: dict[str, tuple[dict[str, Any], int, tuple[float, float]]] = {
    "P=10": ({"n_tasks": 10}, 10, (0.60, 0.80)),
    "P=50": ({}, 5, (0.26, 0.39)),
    "correlated arms": ({"arms": "correlated"}, 5, (0.35, 0.62)),
    "fixed arms": ({"arms": "fixed"}, 10, (0.50, 0.80)),
    "full rank": ({"rank": 50}, 5, (1.05, 1.05)),
    "outlier": ({"n_outliers": 1}, 20, (1.15, 1.15)),
    "P=200": ({"n_tasks": 200}, 5, (0.15, 0.24)),
}
NEW_TASK_TARGETS, NEW_TASKS = (1.3, 1.75), 20
JESTER_DRAWS = 10


def play(model: LinearTasks, agents: Sequence[tuple[Any, Any]], seed: int) -> list[float]:
    """Each agent's mean regret on its own range of tasks. All meet the same arms and noise."""
    rng, regrets = np.random.default_rng(seed), np.zeros(len(agents))
    first = min(tasks.start for _, tasks in agents)
    turns = np.arange(first, max(tasks.stop for _, tasks in agents))
    for _ in range(ROUNDS):
        offers = model.deal(turns, rng)
        for place, (agent, tasks) in enumerate(agents):
            rows = slice(tasks.start - first, tasks.stop - first)
            obs = {"task": offers.tasks[rows], "arms": offers.arms[rows]}
            actions = agent.act(obs)
            chosen = np.arange(rows.start, rows.stop), actions
            agent.observe(obs, actions, offers.rewards[chosen])
            regrets[place] += offers.regrets[chosen][-model.n_outliers :].mean()  # All tasks, if no outlier.
    return regrets.tolist()


def told(model: LinearTasks, oracle: bool = False) -> list[LinUCB]:
    """LinUCB told the noise and the scale, once for each bonus weight that hindsight may pick."""
    weights = (0.5, 1.0) if model.fixed_arms is None else (1.5, 2.0, 2.5, 3.0, 4.0)
    ridge = (model.rank if oracle else model.dimension) * model.noise**2
    subspace = model.subspace if oracle else None
    return [
        LinUCB(*model.spaces(), ridge=ridge, alpha=each * model.noise, subspace=subspace) for each in weights
    ]


def shares(name: str, runs: list[list[float]], target: float | None) -> Iterator[Figure]:
    """Each run holds our regret, then the baselines'. The best baseline on average is the yardstick."""
    ours, *baselines = np.transpose(runs)
    best = min(baselines, key=np.mean)
    share = ours.mean() / best.mean()
    error = np.std(ours - share * best, ddof=1) / best.mean() / np.sqrt(len(runs))
    yield Figure(f"{name} ({ours.mean():.3g} / {best.mean():.3g}, s.e. {error:.3f})", share, at_most=target)


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def regret(options: argparse.Namespace) -> Iterator[Figure]:
    for name, (arguments, n_seeds, targets) in CASES.items():
        for noise, target in zip(NOISES, targets, strict=True) if options.only in name else ():
            runs = []
            for seed in seeds(n_seeds):
                model = LinearTasks(seed, noise=noise, **arguments)
                everyone = range(model.n_tasks)
                baselines = [(agent, everyone[-model.n_outliers :]) for agent in told(model)]
                ours = ProjectedLinUCB(*model.spaces(), seed=seed)
                runs.append(play(model, [(ours, everyone), *baselines], seed))
            yield from shares(f"{name}, sd {noise}", runs, target)


def new_task(options: argparse.Namespace) -> Iterator[Figure]:
    """Each new task joins its own copy of the agent, so that new tasks do not help one another."""
    for noise, target in zip(NOISES, NEW_TASK_TARGETS, strict=True):
        runs = []
        for seed in seeds(5):
            model = LinearTasks(seed, n_tasks=50 + NEW_TASKS, noise=noise)
            trained, newcomers = ProjectedLinUCB(*model.spaces(), seed=seed), range(50, model.n_tasks)
            play(model, [(trained, range(50))], seed)
            ours = [(copy.deepcopy(trained), range(task, task + 1)) for task in newcomers]
            regrets = play(model, [*ours, *((agent, newcomers) for agent in told(model, True))], 2 * seed)
            runs.append([float(np.mean(regrets[:NEW_TASKS])), *regrets[NEW_TASKS:]])
        yield from shares(f"new task beside the oracle, sd {noise}", runs, target)


def mean_regrets(title: str, makers: dict[str, Callable[..., Any]], **arguments: Any) -> Iterator[Figure]:
    """The maker called "oracle" is given the true subspace."""
    runs = []
    for seed in seeds(3):
        model = LinearTasks(seed, **arguments)
        agents = [
            make(*model.spaces(), seed=seed, **({"subspace": model.subspace} if name == "oracle" else {}))
            for name, make in makers.items()
        ]
        runs.append(play(model, [(agent, range(model.n_tasks)) for agent in agents], seed))
    for name, value in zip(makers, np.mean(runs, axis=0), strict=True):
        yield Figure(f"{title}: {name}", value)


def defaults(options: argparse.Namespace) -> Iterator[Figure]:
    makers = {
        "ProjectedLinUCB": ProjectedLinUCB,
        "with Thompson sampling": partial(ProjectedLinUCB, thompson=True),
        "LinUCB": LinUCB,
        "LinTS": LinTS,
    }
    yield from mean_regrets("sd 0.1", makers)
    yield from mean_regrets("fixed arms", makers, arms="fixed")
    yield from mean_regrets("clicks", makers, click_rate=0.1)


def meta_etc(options: argparse.Namespace) -> Iterator[Figure]:
    makers = {
        "MetaETC": MetaETC,
        "with cross moments": partial(MetaETC, cross_moments=True),
        "oracle": LinUCB,
    }
    for n_tasks in 10, 100, 1000:
        yield from mean_regrets(f"d=20, r=2, P={n_tasks}", makers, n_tasks=n_tasks, dimension=20, rank=2)


def mean_rating(envs: Any, agent: Any, seed: int) -> float:
    """Of one replay. With no agent, each user is served the item with the best mean."""
    obs, total = envs.reset(seed=seed)[0], 0.0
    for _ in range(envs.model.rounds):
        actions = agent.act(obs) if agent else obs["arms"][:, :, 1].argmax(axis=1)
        next_obs, rewards, *_ = envs.step(actions)
        if agent:
            agent.observe(obs, actions, rewards)
        obs, total = next_obs, total + rewards.mean()
    return float(envs.model.rating_mean + envs.model.rating_scale * total / envs.model.rounds)


def jester(options: argparse.Namespace) -> Iterator[Figure]:
    table, runs, warm = Path(options.data, "jester5k.csv.gz"), [], None
    for seed in seeds(JESTER_DRAWS):
        envs: Any = gym.make_vec("RatingsBandit-v0", 500, ratings=table, model_seed=seed)
        spaces = envs.single_observation_space, envs.single_action_space
        if warm is None:  # The users with gaps supply the features in every draw.
            tasks, features, rewards = envs.model.feature_logs()
            warm = ProjectedLinUCB(*spaces)
            warm.fit(warm.add_tasks(tasks.max() + 1)[tasks], features, rewards)
        agents = None, LinUCB(*spaces), ProjectedLinUCB(*spaces), copy.deepcopy(warm)
        runs.append([mean_rating(envs, agent, seed) for agent in agents])
    targets = {"best item": None, "LinUCB": None, "cold": 2.70, "fitted on the feature users": 2.92}
    for (name, target), ratings in zip(targets.items(), np.transpose(runs), strict=True):
        error = ratings.std(ddof=1) / np.sqrt(JESTER_DRAWS)
        yield Figure(f"Jester, {name} (s.e. {error:.3f}): mean rating", ratings.mean(), at_least=target)


def peak_megabytes(n_tasks: int) -> float:
    """Of the agent's arrays and one batch of offers, over the first rounds, where fits use the most tasks."""
    model, rng, tasks = LinearTasks(FIRST_SEED, n_tasks), np.random.default_rng(0), np.arange(n_tasks)
    tracemalloc.start()
    agent = ProjectedLinUCB(*model.spaces())
    for _ in range(30):
        obs = {"task": tasks, "arms": (offers := model.deal(tasks, rng)).arms}
        actions = agent.act(obs)
        agent.observe(obs, actions, offers.rewards[tasks, actions])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def memory(options: argparse.Namespace) -> Iterator[Figure]:
    _, usual, tenfold = map(peak_megabytes, (2, 200, 2000))  # The first run loads the compiled code.
    yield Figure("peak MB, P=200", usual)
    yield Figure("peak MB, P=2,000", tenfold)
    yield Figure("growth of memory", tenfold / usual, at_most=10)
    start = time.process_time()
    try:
        ProjectedLinUCB(*LinearTasks(0, n_tasks=20_000, dimension=2000).spaces())
    except ValueError as refusal:
        print(refusal)
        yield Figure("CPU seconds to build the tasks and refuse them", time.process_time() - start)


PARTS = {
    part.__name__.replace("_", "-"): part for part in (regret, new_task, defaults, meta_etc, jester, memory)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--only", default="", help="of the regret cases, those whose name holds this text")
    parser.add_argument("--data", default=".", help="the folder that holds jester5k.csv.gz")
    options = parser.parse_args()
    with threadpool_limits(1):
        return report(PARTS[options.part](options))


if __name__ == "__main__":
    sys.exit(main())
