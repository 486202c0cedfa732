"""`latent-gym cluster` on a large CSV: its memory, and its time beside the in-memory fit and a bare read.

python scripts/benchmarks/targets_files.py [--rows 20000000] [--seeds 1] [sorted | shuffled]

"sorted" is the output of `latent-gym generate`. "shuffled" has text ids and states, timestamps and no order.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import gymnasium as gym
import pandas as pd

import latent_gym
from harness import Figure, report, seconds, with_peak_memory
from latent_gym.cli import main as command_line
from latent_gym.data.logs.export import export_codes

LENGTH = 19
FORMS = ("sorted", "shuffled")


def sample(rows: int, seed: int) -> latent_gym.Trajectories:
    env = gym.make("MixtureRandom-v0", n_components=5, n_states=100, model_seed=seed)
    return env.unwrapped.generate(rows // (LENGTH + 1), LENGTH, seed)


def write_log(path: Path, rows: int, seed: int, form: str) -> None:
    export_codes(sample(rows, seed), path)
    if form == "shuffled":
        tidy = path.rename(path.with_suffix(".tidy"))
        duckdb.execute("SET enable_progress_bar = false")
        duckdb.read_csv(str(tidy)).order("hash(id, time)").select(
            "'u' || id AS id, timestamp '2024-01-01' + to_seconds(id + 60 * time) AS time, "
            "'/page/' || state AS state"
        ).write_csv(str(path))
        tidy.unlink()


def cpu_seconds(function: Callable[..., object], *args: object) -> float:
    return seconds(lambda: function(*args), time.process_time)


def fit_seconds(rows: int, seed: int) -> float:
    from latent_agents import MarkovMixture

    MarkovMixture(random_state=0).fit(sample(2000, seed))  # Compiling stays out of both timings.
    return cpu_seconds(MarkovMixture(random_state=0).fit, sample(rows, seed))


def bare_read(path: Path) -> None:
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute("FROM read_csv(?)", [str(path)]).fetchnumpy()


def cluster(path: Path, out: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if command_line(["cluster", str(path), "--out", str(out)]):
            raise RuntimeError("the command failed")


def figures(rows: int, seed: int, forms: list[str]) -> Iterator[Figure]:
    fit = with_peak_memory(fit_seconds, rows, seed)[0]
    yield Figure(f"seed {seed}, {rows:,} rows: in-memory fit, CPU seconds", fit)
    for form in forms:
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "log.csv"), Path(folder, "out")
            with_peak_memory(write_log, path, rows, seed, form)
            read = with_peak_memory(cpu_seconds, bare_read, path)[0]
            whole, memory = with_peak_memory(cpu_seconds, cluster, path, out)
            labels = pd.read_csv(out / "labels.csv", dtype={"id": str})
        truth = sample(rows, seed).labels[labels["id"].str.lstrip("u").astype(int)]
        yield Figure(f"{form}: DuckDB's bare read, CPU seconds", read)
        yield Figure(f"{form}: latent-gym cluster, CPU seconds", whole)
        yield Figure(f"{form}: cluster / (fit + bare read)", whole / (fit + read), at_most=2)
        yield Figure(f"{form}: cluster / (2 x fit + bare read)", whole / (2 * fit + read))
        yield Figure(f"{form}: peak memory, MB", memory, at_most=3000)
        yield Figure(f"{form}: error, %", 100 * latent_gym.clustering_error(truth, labels["cluster"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", nargs="?", choices=FORMS)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    forms = [arguments.form] if arguments.form else list(FORMS)
    seeds = range(1000, 1000 + arguments.seeds)
    return report(figure for seed in seeds for figure in figures(arguments.rows, seed, forms))


if __name__ == "__main__":
    sys.exit(main())
