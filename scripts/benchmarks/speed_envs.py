"""Speed of the rich-observation and mixture envs, the wrapper, the generator and exact planning."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from harness import Job, SpeedCase
from latent_gym import RichObservation, mdp

LAKE = "FrozenLake-v1"
STEP_COUNTS = 2_000, 50_000, 500_000


def stepping(make: Callable[[], gym.Env[Any, Any]], steps: int, render: bool = False) -> Job:
    env = make()
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)

    def job() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
            if render:
                env.render()

    return job


def steps_of(env_id: str, render: bool = False, **arguments: Any) -> Callable[[int], Job]:
    return partial(stepping, partial(gym.make, env_id, **arguments), render=render)


def vector_stepping(env_id: str, copies: int) -> Job:
    envs = gym.make_vec(env_id, copies)
    batches = np.random.default_rng(0).integers(envs.single_action_space.n, size=(100, copies))
    envs.reset(seed=0)
    envs.step(batches[0])
    return lambda: [envs.step(actions)[1] for actions in batches]


def generating(steps: int) -> Job:
    return partial(gym.make("MixtureGrid-v0").unwrapped.generate, steps // 20, 20, 0)


def classifying(steps: int) -> Job:
    return partial(mdp.bayes_labels, gym.make("MixtureGrid-v0").unwrapped.model, generating(steps)())


def grid_model(states: int) -> mdp.FiniteMDP:
    return gym.make("RichObsGrid-v0", size=round(states**0.5)).unwrapped.model


def value_iteration(states: int) -> Job:
    model = grid_model(states)

    def job() -> None:
        transitions, values, change = model.transitions, np.zeros(model.n_states), np.array([0, 1])
        while np.ptp(change) > 1e-10:
            change = (model.rewards + transitions @ values).max(1) - values
            values += 0.9 * change

    return job


def step_case(name: str, ours: Callable[[int], Job], speedup: float | None = None) -> SpeedCase:
    targets = {LAKE: speedup} if speedup else {}
    return SpeedCase(name, "steps", STEP_COUNTS, ours, {LAKE: steps_of(LAKE)}, targets, 12, 50_000)


def vector_case(env_id: str, speedup: float | None = None) -> SpeedCase:
    ours, peers = partial(vector_stepping, env_id), {LAKE: partial(vector_stepping, LAKE)}
    targets = {LAKE: speedup} if speedup else {}
    return SpeedCase(f"{env_id}, 100 vector steps", "copies", (16, 256, 2_560), ours, peers, targets, 12, 256)


CASES = [
    step_case("RichObsGrid-v0 step", steps_of("RichObsGrid-v0"), 6),
    step_case("RichObsGrid-v0 step, 50,000 ids", steps_of("RichObsGrid-v0", ids_per_state=2_000)),
    step_case("MixtureWind-v0 step", steps_of("MixtureWind-v0")),
    step_case("RichObsGridVector-v0 step", steps_of("RichObsGridVector-v0")),
    step_case("RichObsLock-v0 step", steps_of("RichObsLock-v0")),
    SpeedCase(
        "RichObsGridImage-v0 step",
        "steps",
        (200, 5_000, 50_000),
        steps_of("RichObsGridImage-v0"),
        {LAKE: steps_of(LAKE)},
        growth=12,
    ),
    SpeedCase(
        "RichObservation over FrozenLake-v1",
        "steps",
        (1_000, 10_000, 100_000),
        partial(stepping, lambda: RichObservation(gym.make(LAKE))),
        {LAKE: steps_of(LAKE)},
        growth=12,
    ),
    vector_case("RichObsGrid-v0", 30),
    vector_case("MixtureWind-v0"),
    vector_case("RichObsGridVector-v0"),
    SpeedCase(
        "RichObsGrid-v0 step and text frame",
        "steps",
        (100, 1_000, 10_000),
        steps_of("RichObsGrid-v0", True, render_mode="ansi"),
        {LAKE: steps_of(LAKE, True, render_mode="ansi")},
    ),
    SpeedCase(
        "MixtureGrid-v0 generate",
        "steps",
        (20_000, 2_000_000, 20_000_000),
        generating,
        {LAKE: steps_of(LAKE)},
        {LAKE: 50},
        12,
        50_000,
    ),
    SpeedCase("Bayes labels", "steps", (20_000, 400_000, 4_000_000), classifying, {}, growth=12),
    SpeedCase(
        "solve_average_reward on a grid",
        "states",
        (25, 400, 4_000),
        lambda states: partial(mdp.solve_average_reward, grid_model(states)),
        {"dense value iteration": value_iteration},
        peer_size_limit=400,
    ),
]
