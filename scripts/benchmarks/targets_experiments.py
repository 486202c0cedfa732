"""Targets of the experiment runner: interval coverage, memory, import time, and the gain from a second job.

python scripts/benchmarks/targets_experiments.py [coverage | memory | imports | jobs] [--seeds N]

`imports` and `jobs` measure wall-clock time, so they need two idle cores.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

import latent_gym
from harness import Figure, report, seconds, with_peak_memory
from latent_gym.experiment.intervals import mean_interval, median_interval

FIRST_SEED = 1000
STUDIES = 2000


def coverage(arguments: argparse.Namespace) -> Iterator[Figure]:
    """The share of simulated studies whose 95% interval holds the true value."""
    rng = np.random.default_rng(FIRST_SEED)
    seeds = range(FIRST_SEED, FIRST_SEED + 400)
    regrets = latent_gym.compare("RichObsRandom-v0", "spectral-ucrl", steps=5000, seeds=seeds).runs["regret"]
    populations = {
        "normal": (rng.normal(size=10**6), 0.93),
        "log-normal, sd 0.5": (rng.lognormal(0, 0.5, 10**6), 0.92),
        "log-normal, sd 1": (rng.lognormal(0, 1, 10**6), None),
        "1 run in 20 is 10 times worse": (
            rng.normal(1, 0.1, 10**6) * rng.choice([1] * 19 + [10], 10**6),
            None,
        ),
        "real regrets": (regrets.to_numpy(), None),
    }
    for name, (population, target) in populations.items():
        for count in (5, 6, 10, 30):
            samples = rng.choice(population, (STUDIES, count))
            label = f"{name}, {count} seeds"
            yield Figure(
                f"{label}: mean", covered(mean_interval(samples), population.mean()), at_least=target
            )
            if count > 5:
                share = covered(median_interval(samples), np.median(population))
                yield Figure(f"{label}: median", share, at_least=0.93)
            if count == 10:
                bca = stats.bootstrap((samples,), np.mean, axis=1, n_resamples=1999, batch=100, rng=rng)
                yield Figure(
                    f"{label}: mean, SciPy's default", covered(bca.confidence_interval, population.mean())
                )


def covered(bounds: np.ndarray, truth: float) -> float:
    return float(np.mean((bounds[0] <= truth) & (truth <= bounds[1])))


def memory(arguments: argparse.Namespace) -> Iterator[Figure]:
    """A run's peak memory, report included."""
    (short, short_peak), (long, long_peak) = (
        with_peak_memory(stored_points, steps) for steps in (10**5, 10**8)
    )
    yield Figure("1e5 steps: points stored", short)
    yield Figure("1e8 steps: points stored", long, at_most=240)
    yield Figure("1e5 steps: peak MB", short_peak)
    yield Figure("1e8 steps: peak MB", long_peak, at_most=1.02 * short_peak)


def stored_points(steps: int) -> int:
    with tempfile.TemporaryDirectory() as out:
        return len(
            latent_gym.compare("RichObsGrid-v0", "random", steps=steps, seeds=[FIRST_SEED], out=out).curves
        )


def imports(arguments: argparse.Namespace) -> Iterator[Figure]:
    """A new interpreter that imports one package; the best of 15 alternating tries."""
    commands = [[sys.executable, "-c", f"import {name}"] for name in ("latent_gym", "gymnasium")]
    tries = [[seconds(partial(subprocess.check_call, command)) for command in commands] for _ in range(15)]
    ours, theirs = np.min(tries, axis=0)
    yield Figure("import latent_gym, as a multiple of import gymnasium", ours / theirs, at_most=1.3)


def jobs(arguments: argparse.Namespace) -> Iterator[Figure]:
    """A long sweep of our agent and PPO, with the workers' start-up included."""
    agents = ["ppo", "spectral-ucrl"]
    latent_gym.compare("RichObsGrid-v0", agents, steps=5000, seeds=1)  # Compiles and imports.
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    study = partial(
        latent_gym.compare, "RichObsGrid-v0", agents, steps=20_000, seeds=seeds, sweep={"size": [4, 6]}
    )
    one, two = (seconds(partial(study, jobs=count)) for count in (1, 2))
    yield Figure("seconds with 1 job", one)
    yield Figure("times as fast with 2 jobs", one / two, at_least=1.7)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, memory, imports, jobs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seeds", type=int, default=10, help="for `jobs`")
    arguments = parser.parse_args()
    chosen = [parts[arguments.part]] if arguments.part else parts.values()
    sys.exit(report(figure for part in chosen for figure in part(arguments)))
