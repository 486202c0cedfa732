"""The mixture estimators and the mixture agent beside their targets.

python scripts/benchmarks/targets_mixtures.py [PART ...] [--seeds 10] [--data FOLDER] [--out FOLDER]

The parts are in `PARTS`. "real" reads pud_letters.csv.gz and msnbc323.csv.gz from `--data`. "length" draws
its figure in `--out`, and "agent" keeps its runs there.
"""

import argparse
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.figure
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import latent_agents
import latent_gym
from harness import Figure, report, seconds, with_peak_memory
from latent_agents import MarkovMixture, PlainEM
from latent_agents.mixture.clustering import Clusterer
from latent_agents.mixture.events import Vocabulary
from latent_agents.mixture.model import Model
from latent_gym import Trajectories, clustering_error
from latent_gym.mdp import MixtureMDP
from latent_gym.mdp.bayes import bayes_labels


@dataclass(frozen=True)
class Case:
    """N trajectories of T steps from an env, with a new hidden model for each seed."""

    count: int
    length: int
    arguments: dict[str, Any] = field(default_factory=dict)
    geometric: bool = False

    def draw(self, seed: int) -> tuple[Trajectories, MixtureMDP]:
        env = gym.make("MixtureRandom-v0", model_seed=seed, **self.arguments).unwrapped
        lengths = np.random.default_rng(seed).geometric(1 / self.length, self.count)
        return env.generate(self.count, lengths if self.geometric else self.length, seed), env.model


def grid(count: int, length: int) -> Case:
    return Case(count, length, {"model": "grid"})


def rand(size: int, states: int, count: int, length: int, geometric: bool = False, **arguments: Any) -> Case:
    return Case(count, length, {"n_components": size, "n_states": states, **arguments}, geometric)


def one_grid(length: int) -> Case:
    """The gridworld's first component alone."""
    model = gym.make("MixtureGrid-v0").unwrapped.model
    return Case(1000, length, {"transitions": model.transitions[:1], "policies": model.policies[:1]})


HARD_CASES = {  # Each with the points of error that it may lie above the oracle start.
    "K=3 S=10 N=2000 T=50": (rand(3, 10, 2000, 50), 1),
    "K=5 S=100 N=2000 T=50": (rand(5, 100, 2000, 50), 1),
    "K=5 S=100 N=1000 T=30 (weak)": (rand(5, 100, 1000, 30), 4),
    "K=10 S=100 N=2000 T=50": (rand(10, 100, 2000, 50), 1),
    "K=10 S=100 N=300 T=200": (rand(10, 100, 300, 200), 1),
    "K=20 S=100 N=600 T=200": (rand(20, 100, 600, 200), 1),
    "K=5 S=1000 N=2000 T=100": (rand(5, 1000, 2000, 100), 1),
    "K=5 S=100 A=4 N=2000 T=50": (rand(5, 100, 2000, 50, n_actions=4, branching=5), 1),
    "K=5 S=100 N=2000 T=100 unequal": (rand(5, 100, 2000, 100, weights=[0.6, 0.25, 0.1, 0.04, 0.01]), 1),
    "K=5 S=100 N=3000 T~30 ragged": (rand(5, 100, 3000, 30, geometric=True), 1),
    "K=5 S=100 N=10000 T=5": (rand(5, 100, 10_000, 5, separation=0.8), 4),
    "grid N=4000 T=20": (grid(4000, 20), 1),
    "bump N=600 T=50": (Case(600, 50, {"model": "bump"}), 1),
    "bump N=200 T=100": (Case(200, 100, {"model": "bump"}), 1),
}

Labeller = Callable[[Trajectories, MixtureMDP, int], Any]


def fitted(name: str, **options: Any) -> Labeller:
    """The labels of an estimator that is told K, unless the options say otherwise."""

    def labels(data: Trajectories, model: MixtureMDP, seed: int) -> Any:
        arguments = {"n_components": model.n_components, "random_state": seed, **options}
        return getattr(latent_agents, name)(**arguments).fit_predict(data)

    return labels


def bayes(data: Trajectories, model: MixtureMDP, seed: int) -> Any:
    return bayes_labels(model, data)


def oracle_start(data: Trajectories, model: MixtureMDP, seed: int) -> Any:
    """MarkovMixture's sweeps and tuning, started from the true labels."""
    vocabulary = Vocabulary.of(data)
    events = vocabulary.events(data)
    pooled, rng = Model.pooled(vocabulary, events, data.rewards), np.random.default_rng(seed)
    clusterer = Clusterer(events, pooled, rng, use_policy=True, log_level=logging.DEBUG)
    return clusterer.refined(np.eye(model.n_components)[data.labels]).shares.argmax(axis=1)


def errors(case: Case, labellers: dict[str, Labeller], seeds: range) -> pd.Series:
    """Each labeller's mean error in percent, on the same samples."""
    rows = []
    for seed in seeds:
        data, model = case.draw(seed)
        found = {name: label(data, model, seed) for name, label in labellers.items()}
        rows.append({name: 100 * clustering_error(data.labels, labels) for name, labels in found.items()})
    return pd.DataFrame(rows).mean()


def length(options: argparse.Namespace) -> Iterator[Figure]:
    """Error against trajectory length on the gridworld."""
    published = partial(fitted, "SubspaceClustering")
    labellers = {
        "MarkovMixture": fitted("MarkovMixture", n_components="auto"),
        "SubspaceClustering": published(n_components="auto"),
        "SubspaceClustering, told K": published(),
        "random subspaces, told K": published(subspace="random"),
        "no subspaces, told K": published(subspace="none"),
        "PlainEM, told K": fitted("PlainEM"),
        "Bayes": bayes,
    }
    bounds = {("MarkovMixture", 20): 7, ("MarkovMixture", 40): 2.3, ("MarkovMixture", 100): 1.4}
    bounds["SubspaceClustering", 100] = 4
    table = {}
    for steps in 10, 20, 40, 70, 100, 140, 200:
        table[steps] = errors(grid(1000, steps), labellers, options.seeds)
        for name, error in table[steps].items():
            yield Figure(f"grid T={steps}, {name}: error %", error, at_most=bounds.get((name, steps)))
    for ablation in "random subspaces, told K", "no subspaces, told K":
        lead = table[100][ablation] - table[100]["SubspaceClustering"]
        yield Figure(f"grid T=100, {ablation}: points behind SubspaceClustering", lead, at_least=2)
    draw_errors(pd.DataFrame(table).T, len(options.seeds), options.out / "mixture-error.png")


def ablations(options: argparse.Namespace) -> Iterator[Figure]:
    """What the subspaces are worth under each rule for the threshold, with K told."""
    cases = {"grid T=70": (grid(1000, 70), True), "grid T=100": (grid(1000, 100), True)}
    cases["K=3 S=30 N=1000 T=400 dense, before EM"] = rand(3, 30, 1000, 400, branching=30), False
    for name, (case, refine) in cases.items():
        labellers = {
            f"{rule}, subspace {kind}": fitted(
                "SubspaceClustering", threshold=rule, subspace=kind, refine=refine
            )
            for rule in ("histogram", "likelihood")
            for kind in ("estimated", "random", "none")
        }
        for labeller, error in errors(case, labellers, options.seeds).items():
            yield Figure(f"{name}, {labeller}: error %", error)


def draw_errors(table: pd.DataFrame, n_seeds: int, path: Path) -> None:
    figure = matplotlib.figure.Figure((9, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, error), marker in zip(table.items(), "osD^vx ", strict=True):
        style = {"color": "black", "linestyle": "--"} if name == "Bayes" else {"marker": marker}
        axes.plot(error, label=name, **style)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    ticks = [0, 0.5, 1, 2, 5, 10, 20, 50]
    axes.set_yticks(ticks, map(str, ticks))
    axes.set(xticks=table.index, ylim=(0, 55), xlabel="steps in a trajectory", ylabel="mislabelled (%)")
    axes.set_title(f"MixtureGrid-v0, 1,000 trajectories, mean of {n_seeds} seeds")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def hard(options: argparse.Namespace) -> Iterator[Figure]:
    labellers = {"Bayes": bayes, "oracle start": oracle_start, "MarkovMixture": fitted("MarkovMixture")}
    labellers["PlainEM"] = fitted("PlainEM")
    for name, (case, allowance) in HARD_CASES.items():
        means = errors(case, labellers, options.seeds)
        for labeller, error in means.items():
            bound = round(means["oracle start"] + allowance, 2) if labeller == "MarkovMixture" else None
            yield Figure(f"{name}, {labeller}: error %", error, at_most=bound)


def automatic(options: argparse.Namespace) -> Iterator[Figure]:
    def share_right(*cases: Case) -> float:
        draws = ((seed, *case.draw(seed)) for case in cases for seed in options.seeds)
        right = [
            MarkovMixture(random_state=seed).fit(data).n_components_ == model.n_components
            for seed, data, model in draws
        ]
        return 100 * float(np.mean(right))

    singles = rand(1, 100, 1000, 30), rand(1, 1000, 1000, 50), rand(1, 10, 200, 50), one_grid(40)
    yield Figure("single chains and MDPs: K = 1 found, %", share_right(*singles), at_least=95)
    for name, case in {
        "grid T=20": grid(1000, 20),
        "grid T=100": grid(1000, 100),
        "K=5 S=100 N=2000 T=50": rand(5, 100, 2000, 50),
        "K=10 S=100 N=300 T=200": rand(10, 100, 300, 200),
    }.items():
        yield Figure(f"{name}: true K found, %", share_right(case), at_least=100)


def real(options: argparse.Namespace) -> Iterator[Figure]:
    letters = pd.read_csv(options.data / "pud_letters.csv.gz", keep_default_na=False)
    for count, bound in (500, 2.5), (2000, 1.7):
        rows = letters[letters["id"] < count]
        data = latent_gym.read_trajectories(rows[["id", "time", "state"]])
        truth = rows.groupby("id")["label"].first()[list(map(int, data.ids))]
        for estimator, most in (MarkovMixture, bound), (PlainEM, None):
            fits = [estimator(10, random_state=seed).fit_predict(data) for seed in options.seeds]
            error = 100 * np.mean([clustering_error(truth, labels) for labels in fits])
            yield Figure(f"pud_letters, {count} ids, {estimator.__name__}: error %", error, at_most=most)
        sizes = [MarkovMixture(random_state=seed).fit(data).n_components_ for seed in options.seeds]
        share = 100 * np.mean(np.equal(sizes, 10))
        yield Figure(
            f"pud_letters, {count} ids: K = 10 found, %", share, at_least=100 if count == 2000 else None
        )
    visits = latent_gym.read_trajectories(options.data / "msnbc323.csv.gz")
    for make, least in (partial(MarkovMixture, smoothing=False), -54_100), (PlainEM, None):
        fits = [make(3, random_state=seed).fit(visits) for seed in options.seeds]
        scores = [fit.score(visits) * len(visits) for fit in fits]
        name = f"msnbc323, K=3, {type(fits[0]).__name__}"
        yield Figure(f"{name}: mean log-likelihood", np.mean(scores), at_least=least)
        yield Figure(f"{name}: least log-likelihood", min(scores))


def timed_fit(case: Case, name: str, seed: int) -> tuple[float, float, float]:
    """The error in percent, Bayes' error, and the CPU seconds of the fit."""
    data, model = case.draw(seed)
    estimator = getattr(latent_agents, name)(model.n_components, random_state=seed)
    estimator.fit(rand(model.n_components, 10, 100, 100).draw(0)[0])  # Keeps loading code out of the timing.
    spent = seconds(lambda: estimator.fit(data), time.process_time)
    found = estimator.labels_, bayes_labels(model, data)
    return *(100 * clustering_error(data.labels, labels) for labels in found), spent


def scale(options: argparse.Namespace) -> Iterator[Figure]:
    cases = {
        "grid": grid(10**5, 20),
        "K=5 S=1000": rand(5, 1000, 10**5, 20),
        "K=5 S=100": rand(5, 100, 10**5, 20),
    }
    for name, case in cases.items():
        (error, floor, spent), (plain_error, _, plain_spent) = (
            np.mean([timed_fit(case, estimator, seed) for seed in options.seeds], axis=0)
            for estimator in ("MarkovMixture", "PlainEM")
        )
        yield Figure(f"{name} N=1e5, Bayes: error %", floor)
        yield Figure(f"{name} N=1e5, MarkovMixture: error %", error, at_most=round(plain_error, 4))
        yield Figure(f"{name} N=1e5: CPU time over that of PlainEM", spent / plain_spent, at_most=0.5)
    large = rand(5, 100, 10**6, 20)
    runs = [with_peak_memory(timed_fit, large, "MarkovMixture", seed) for seed in options.seeds]
    error, floor, large_spent = np.mean([result for result, _ in runs], axis=0)
    yield Figure("K=5 S=100 N=1e6: points of error above Bayes", error - floor, at_most=0.3)
    yield Figure("K=5 S=100 N=1e6: peak MB, with the data", max(peak for _, peak in runs), at_most=2000)
    yield Figure("K=5 S=100 N=1e6: CPU time over that of N=1e5", large_spent / spent, at_most=10)


def agent(options: argparse.Namespace) -> Iterator[Figure]:
    """2,000 episodes of 50 steps. The return is that of the last 200."""
    first = options.seeds.start
    seeds = {"mixture-agent": options.seeds, "ppo": range(first, first + 2), "recurrent-ppo": [first]}
    for env, least_return, least_ratio in ("MixturePermuted-v0", 4.55, 6), ("MixtureWind-v0", 6.35, 4):
        yield Figure(f"{env}, told the label: return", gym.make(env).unwrapped.optimal_return)
        regrets = {}
        for name in options.agents:
            results = latent_gym.compare(env, [name], seeds=seeds[name], out=options.out / env / name)
            row = results.summary.iloc[0]
            least = least_return if name == "mixture-agent" else None
            yield Figure(f"{env}, {name}: return", row["return"], at_least=least)
            yield Figure(f"{env}, {name}: regret", regrets.setdefault(name, row["regret"]))
        if {"ppo", "mixture-agent"} <= regrets.keys():
            ratio = regrets["ppo"] / regrets["mixture-agent"]
            yield Figure(f"{env}: PPO's regret over the agent's", ratio, at_least=least_ratio)


PARTS = {part.__name__: part for part in (length, ablations, hard, automatic, real, scale, agent)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/mixtures"))
    parser.add_argument("--agents", nargs="+", default=["mixture-agent", "ppo", "recurrent-ppo"])
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.seeds)
    parts = options.parts or [name for name in PARTS if options.data or name != "real"]
    if set(parts) - set(PARTS) or ("real" in parts and not options.data):
        parser.error(f'the parts are {", ".join(PARTS)}, and "real" needs --data')
    warnings.simplefilter("ignore", ConvergenceWarning)
    return report(figure for name in parts for figure in PARTS[name](options))


if __name__ == "__main__":
    sys.exit(main())
