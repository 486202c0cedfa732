"""Speed cases of the bandit agents and envs: d=50 and 20 arms, choosing plus updating, refits included."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from contextualbandits.linreg import LinearRegression
from mabwiser.mab import MAB, LearningPolicy
from sklearn.linear_model import Ridge
from vowpalwabbit import Workspace

from harness import Job, SpeedCase
from latent_agents import LinTS, LinUCB, MetaETC, ProjectedLinUCB
from latent_gym.envs.bandit.linear_tasks import LinearTasks

DIMENSION, ARMS, NOISE, ROUNDS = 50, 20, 0.1, 1000
RIDGE = DIMENSION * NOISE**2
BANK = 4000
FOLDER = tempfile.TemporaryDirectory()


@cache
def arm_bank() -> np.ndarray:
    """Offers drawn ahead, so that no timing includes drawing them."""
    return LinearTasks(0).deal(np.arange(BANK), np.random.default_rng(0)).arms


def rounds_of(n_tasks: int, rounds: int) -> Iterator[tuple[np.ndarray, Callable[..., Any]]]:
    """For each round: every task's arms, and the function from tasks and chosen features to rewards."""
    parameters, rng = LinearTasks(0, n_tasks).parameters, np.random.default_rng(1)
    for start in range(rounds):
        noise = NOISE * rng.standard_normal(n_tasks)
        yield (
            arm_bank()[start % (BANK - n_tasks) :][:n_tasks],
            lambda tasks, features, noise=noise: np.vecdot(features, parameters[tasks]) + noise[tasks],
        )


def batched(kind: Any, rounds: int, n_tasks: int) -> Job:
    spaces, tasks = LinearTasks(0, n_tasks).spaces(), np.arange(n_tasks)

    def job() -> Any:
        agent = kind(*spaces, seed=0)
        for arms, pay in rounds_of(n_tasks, rounds):
            actions = agent.act(obs := {"task": tasks, "arms": arms})
            agent.observe(obs, actions, pay(tasks, arms[tasks, actions]))
        return agent

    return job


def regression() -> LinearRegression:
    model = LinearRegression(lambda_=RIDGE, fit_intercept=False, method="sm", use_float=True)
    return model.fit(arm_bank()[0, :1], np.zeros(1, np.float32))


def contextualbandits_by_task(rounds: int, n_tasks: int) -> Job:
    """One model a task, with parameters shared by the arms. It has no call that serves many models."""

    def job() -> None:
        models, tasks = [regression() for _ in range(n_tasks)], np.arange(n_tasks)
        for arms, pay in rounds_of(n_tasks, rounds):
            actions = [
                model.predict_ucb(offer, NOISE).argmax() for model, offer in zip(models, arms, strict=True)
            ]
            rewards = pay(tasks, chosen := arms[tasks, actions]).astype(np.float32)
            for task, model in enumerate(models):
                model.partial_fit(chosen[task : task + 1], rewards[task : task + 1])

    return job


def contextualbandits_pooled(n_tasks: int) -> Job:
    """A smaller job: one model for all tasks, which cannot tell them apart."""

    def job() -> None:
        model, tasks = regression(), np.arange(n_tasks)
        for arms, pay in rounds_of(n_tasks, ROUNDS):
            actions = model.predict_ucb(arms.reshape(-1, DIMENSION), NOISE).reshape(-1, ARMS).argmax(axis=1)
            model.partial_fit(chosen := arms[tasks, actions], pay(tasks, chosen))

    return job


def singly(make_player: Callable[[int], Callable[..., None]], rounds: int) -> Job:
    """Ten tasks, one decision at a time."""

    def job() -> None:
        decide = make_player(10)
        for arms, pay in rounds_of(10, rounds):
            for task, offer in enumerate(arms):
                decide(task, offer, pay)

    return job


def our_player(n_tasks: int) -> Callable[..., None]:
    agent = ProjectedLinUCB(*LinearTasks(0, n_tasks).spaces(), seed=0)

    def decide(task: int, arms: np.ndarray, pay: Any) -> None:
        action = agent.act(obs := {"task": task, "arms": arms})
        agent.observe(obs, action, pay(task, arms[action]))

    return decide


def mabwiser_player(n_tasks: int) -> Callable[..., None]:
    """Its fastest form for this job: one dummy arm that scores all rows."""
    models = [MAB([0], LearningPolicy.LinUCB(NOISE, RIDGE)) for _ in range(n_tasks)]
    for model in models:
        model.fit([0], [0.0], arm_bank()[0, :1])

    def decide(task: int, arms: np.ndarray, pay: Any) -> None:
        action = np.argmax([row[0] for row in models[task].predict_expectations(arms)])
        models[task].partial_fit([0], [pay(task, arms[action])], arms[action : action + 1])

    return decide


@cache
def vowpal_text(offer: bytes) -> list[str]:
    """Kept between runs, so that the best run leaves out formatting."""
    rows = np.frombuffer(offer, np.float32).reshape(ARMS, DIMENSION).tolist()
    return ["| " + " ".join(f"{place}:{value:.4f}" for place, value in enumerate(row)) for row in rows]


def vowpal_player(n_tasks: int) -> Callable[..., None]:
    models = [Workspace("--cb_explore_adf --quiet -b 10") for _ in range(n_tasks)]

    def decide(task: int, arms: np.ndarray, pay: Any) -> None:
        lines = vowpal_text(arms.tobytes()).copy()
        chances = models[task].predict(lines)
        action = int(np.argmax(chances))
        lines[action] = f"0:{-pay(task, arms[action]):.4f}:{chances[action]:.4f} {lines[action]}"
        models[task].learn(lines)

    return decide


def vowpal(rounds: int) -> Job:
    for offer in arm_bank()[: rounds + 10]:
        vowpal_text(offer.tobytes())
    return singly(vowpal_player, rounds)


def from_logs(ours: bool, n_tasks: int) -> Job:
    model, rng, tasks = LinearTasks(0, n_tasks), np.random.default_rng(0), np.arange(n_tasks).repeat(50)
    features = rng.normal(0, DIMENSION**-0.5, (len(tasks), DIMENSION))
    rewards = np.vecdot(features, model.parameters[tasks]) + rng.normal(0, NOISE, len(tasks))
    if ours:
        return lambda: ProjectedLinUCB(*model.spaces()).fit(tasks, features, rewards)
    parts = list(zip(np.split(features, n_tasks), np.split(rewards, n_tasks), strict=True))
    return lambda: [Ridge(RIDGE, fit_intercept=False).fit(*part) for part in parts]


def save_and_load(ours: bool, n_tasks: int) -> Job:
    path = Path(FOLDER.name, "agent.npz")
    if ours:
        agent = batched(ProjectedLinUCB, 1, n_tasks)()
        return lambda: (agent.save(path), ProjectedLinUCB.load(path))
    matrices = np.ones((2, n_tasks, DIMENSION, DIMENSION))
    return lambda: (np.savez(path, matrices), dict(np.load(path)))


def env_steps(copies: int | None, steps: int) -> Job:
    make = partial(gym.make_vec, num_envs=copies) if copies else gym.make
    env, action = (
        make("MultiTaskLinearBandit-v0", max_episode_steps=-1),
        np.zeros(copies, int) if copies else 0,
    )
    env.reset(seed=0)
    return lambda: all(env.step(action) for _ in range(steps // (copies or 1)))


def drawing_arms(steps: int) -> Job:
    rng = np.random.default_rng(0)
    return lambda: all(len(rng.standard_normal((ARMS, DIMENSION))) for _ in range(steps))


def ratings(ours: bool, n_users: int) -> Job:
    path = Path(FOLDER.name, f"ratings{n_users}.csv")
    if not path.exists():
        pd.DataFrame(np.random.default_rng(0).integers(1, 6, (n_users, 100))).rename_axis("user").to_csv(path)
    return partial(gym.make, "RatingsBandit-v0", ratings=path) if ours else partial(pd.read_csv, path)


BY_TASK = "contextualbandits, a model a task"
CASES = [
    SpeedCase(
        "ProjectedLinUCB, batches, 1,000 rounds",
        "tasks",
        (20, 200, 2000),
        partial(batched, ProjectedLinUCB, ROUNDS),
        {
            BY_TASK: partial(contextualbandits_by_task, ROUNDS),
            "contextualbandits, one model for all": contextualbandits_pooled,
        },
        speedup={BY_TASK: 2},
        growth=10,
        peer_size_limit=200,
    ),
    SpeedCase(
        "ProjectedLinUCB, single decisions, 10 tasks",
        "rounds",
        (100, 1000, 10_000),
        partial(singly, our_player),
        {"MABWiser": partial(singly, mabwiser_player), "Vowpal Wabbit": vowpal},
        speedup={"MABWiser": 5, "Vowpal Wabbit": 5},
        peer_size_limit=1000,
    ),
    *(
        SpeedCase(
            f"{kind.__name__}, batches, 300 rounds",
            "tasks",
            (5, 50, 500),
            partial(batched, kind, 300),
            {BY_TASK: partial(contextualbandits_by_task, 300)},
            peer_size_limit=50,
        )
        for kind in (LinUCB, LinTS, MetaETC)
    ),
    *(
        SpeedCase(name, unit, sizes, partial(job, True), {peer: partial(job, False)})
        for name, unit, sizes, job, peer in [
            (
                "ProjectedLinUCB.fit, 50 rows a task",
                "tasks",
                (20, 200, 2000),
                from_logs,
                "Ridge for each task",
            ),
            ("ProjectedLinUCB, save and load", "tasks", (20, 200, 2000), save_and_load, "numpy.savez"),
            ("RatingsBandit, reading and features", "users", (500, 5000, 50_000), ratings, "read_csv alone"),
        ]
    ),
    *(
        SpeedCase(
            f"MultiTaskLinearBandit, {form}",
            "steps",
            (1000, 10_000, 100_000),
            partial(env_steps, copies),
            {"drawing the arms alone": drawing_arms},
        )
        for form, copies in (("single", None), ("50 copies", 50))
    ),
]
