"""Box observations: regret on the grids, the combination lock, other people's envs, and memory.

python scripts/benchmarks/targets_vector.py PART [--seeds N] [--only TEXT] [--horizons H ...]
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

import latent_agents
from harness import Figure, report, with_peak_memory
from latent_gym.experiment.loop import Run, measure, play, prepared
from latent_gym.experiment.recorder import OutOfSteps

STEPS = 100_000
VECTOR = "RichObsGridVector-v0"
GRIDS: dict[str, tuple[str, dict[str, Any]]] = {
    "independent": (VECTOR, {}),
    "autoregressive": (VECTOR, {"variant": "autoregressive"}),
    "slow": (VECTOR, {"variant": "slow"}),
    "two looks": (VECTOR, {"variant": "two-looks"}),
    "image": ("RichObsGridImage-v0", {}),
    "noise 0.2": (VECTOR, {"noise": 0.2}),
    "noise 0.3": (VECTOR, {"noise": 0.3}),
}
OPENED = 0.95  # The share of greedy episodes that must open the lock.


def run_of(env_id: str, arguments: dict[str, Any], agent: Any, seed: int, steps: int = STEPS) -> Run:
    spec = gym.spec(env_id)
    if env_id.startswith("RichObs"):
        spec = replace(spec, kwargs={**spec.kwargs, **arguments, "model_seed": seed})
    return Run(spec, agent, {}, steps, seed)


def regret_states_and_ari(run: Run) -> tuple[float, int, float]:
    with prepared(run) as (env, agent):
        list(play(env, agent, [run.steps]))
        ari = env.get_wrapper_attr("diagnostics")(agent)["ari"]
        return float(env.totals()["regret"][-1]), agent.n_states, ari


def grids(options: argparse.Namespace) -> Iterator[Figure]:
    agent = getattr(latent_agents, options.agent)
    has_targets = options.agent == "SpectralUCRL"
    told = [run_of("RichObsGrid-v0", {"ids_per_state": 1}, agent, seed) for seed in options.seeds]
    floor = np.mean([regret_states_and_ari(run)[0] for run in told])
    yield Figure("true states: regret", floor)
    for name, case in GRIDS.items():
        if options.only not in name:
            continue
        regrets, states, aris = np.transpose(
            [regret_states_and_ari(run_of(*case, agent, seed)) for seed in options.seeds]
        )
        clean = has_targets and not name.startswith("noise")
        limit = 400 if clean else 450 if has_targets and name == "noise 0.2" else None
        yield Figure(f"{name}: regret", regrets.mean(), at_most=limit)
        yield Figure(f"{name}: regret, worst seed", regrets.max())
        yield Figure(
            f"{name}: regret over true states'", regrets.mean() / floor, at_most=1.2 if clean else None
        )
        yield Figure(
            f"{name}: share of seeds with 25 states", np.mean(states == 25), at_least=1 if clean else None
        )
        yield Figure(f"{name}: ARI", aris.mean())


def against_ppo(options: argparse.Namespace) -> Iterator[Figure]:
    from stable_baselines3 import PPO

    measure(run_of(VECTOR, {}, latent_agents.SpectralUCRL, 0, 2_000))  # Compiling stays out of the timings.
    for name in "independent", "autoregressive", "image":
        if options.only not in name:
            continue
        means = []
        for agent in latent_agents.SpectralUCRL, PPO:
            results = [measure(run_of(*GRIDS[name], agent, seed)) for seed in options.seeds]
            means.append(np.mean([(each.totals["regret"][-1], each.cpu_seconds) for each in results], 0))
        regret_ratio, time_ratio = means[1] / means[0]
        yield Figure(f"{name}: PPO's regret", means[1][0])
        yield Figure(f"{name}: PPO's regret over ours", regret_ratio, at_least=5)
        yield Figure(f"{name}: our steps a CPU second over PPO's", time_ratio, at_least=10)


def share_opened(agent: Any, horizon: int, seed: int) -> float:
    envs = gym.make_vec("RichObsLock-v0", 200, horizon=horizon, model_seed=seed)
    obs, _ = envs.reset(seed=seed)
    for _ in range(horizon):
        obs, rewards, *_ = envs.step(agent.predict(obs, deterministic=True)[0])
    return float(np.mean(rewards == 1))


def episodes_to_open(run: Run, horizon: int) -> float:
    """The first check, of one every 25 H episodes, at which the greedy policy opens the lock."""
    between = 25 * horizon**2
    with prepared(run) as (env, agent):
        for step in play(env, agent, list(range(between, run.steps + 1, between))):
            if share_opened(agent, horizon, run.seed) >= OPENED:
                return step / horizon
    return np.inf


def lock_run(agent: Any, horizon: int, seed: int) -> Run:
    return run_of("RichObsLock-v0", {"horizon": horizon}, agent, seed, 2_000 * horizon**2)


def lock(options: argparse.Namespace) -> Iterator[Figure]:
    agent = getattr(latent_agents, options.agent)
    for horizon in options.horizons:
        episodes = [episodes_to_open(lock_run(agent, horizon, seed), horizon) for seed in options.seeds]
        name = f"lock, H={horizon}"
        yield Figure(
            f"{name}: share of seeds that open it in 2,000 H episodes",
            np.isfinite(episodes).mean(),
            at_least=0.9,
        )
        yield Figure(f"{name}: episodes needed, median", float(np.median(episodes)))
        yield Figure(f"{name}: episodes needed, worst seed", max(episodes))


def lock_with_ppo(options: argparse.Namespace) -> Iterator[Figure]:
    from stable_baselines3 import PPO

    for horizon in options.horizons:
        shares = []
        for seed in options.seeds:
            run = lock_run(PPO, horizon, seed)
            with prepared(run) as (_, agent):
                with suppress(OutOfSteps):
                    agent.learn(run.steps)
                shares.append(share_opened(agent, horizon, seed))
        yield Figure(
            f"lock, H={horizon}: share of PPO's greedy episodes that open it", float(np.mean(shares))
        )


def minigrid_images() -> gym.Env[Any, Any]:
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make("MiniGrid-Empty-8x8-v0"))


def minigrid_pixels() -> gym.Env[Any, Any]:
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    return ImgObsWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-8x8-v0")))


def greedy_return(env_id: str, agent: Any, seed: int) -> float:
    env, total = gym.make(env_id), 0.0
    for episode in range(20):
        (obs, _), ended = env.reset(seed=100 * seed + episode), False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(agent.predict(obs, deterministic=True)[0])
            total, ended = total + float(reward), terminated or truncated
    return total / 20


def other_envs(options: argparse.Namespace) -> Iterator[Figure]:
    gym.register("MiniGridImages-v0", minigrid_images)
    gym.register("MiniGridPixels-v0", minigrid_pixels)
    for env_id in "CartPole-v1", "MountainCar-v0", "MiniGridImages-v0", "MiniGridPixels-v0":
        if options.only not in env_id:
            continue
        online, greedy = [], []
        for seed in options.seeds:
            with prepared(run_of(env_id, {}, getattr(latent_agents, options.agent), seed)) as (env, agent):
                episodes = gym.wrappers.RecordEpisodeStatistics(env, buffer_length=50)
                list(play(episodes, agent, [STEPS]))
            online.append(np.mean(episodes.return_queue))
            greedy.append(greedy_return(env_id, agent, seed))
        yield Figure(f"{env_id}: return of the last 50 training episodes", float(np.mean(online)))
        yield Figure(f"{env_id}: greedy return", float(np.mean(greedy)))
        yield Figure(f"{env_id}: greedy return, worst seed", min(greedy))
        yield Figure(f"{env_id}: greedy return, best seed", max(greedy))


def regret_after(name: str, steps: int, seed: int) -> float:
    return regret_states_and_ari(run_of(*GRIDS[name], latent_agents.SpectralUCRL, seed, steps))[0]


def memory(options: argparse.Namespace) -> Iterator[Figure]:
    for name in "independent", "image":
        if options.only not in name:
            continue
        (_, short), (regret, long) = (
            with_peak_memory(regret_after, name, steps, options.seeds[0]) for steps in (STEPS, 10 * STEPS)
        )
        yield Figure(f"{name}: peak MB, 1e5 steps", short)
        yield Figure(f"{name}: peak MB, 1e6 steps", long, at_most=1.1 * short)
        yield Figure(f"{name}: regret, 1e6 steps", regret)


PARTS = {
    "grids": grids,
    "ppo": against_ppo,
    "lock": lock,
    "lock-ppo": lock_with_ppo,
    "others": other_envs,
    "memory": memory,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="run only the cases whose name contains this")
    parser.add_argument("--horizons", type=int, nargs="+", default=[10, 25])
    parser.add_argument("--agent", default="SpectralUCRL", help="or another of our tabular agents")
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.seeds)
    with threadpool_limits(1):
        return report(
            figure for name in PARTS if options.part in (None, name) for figure in PARTS[name](options)
        )


if __name__ == "__main__":
    sys.exit(main())
