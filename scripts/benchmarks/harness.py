"""What the benchmarks share: figures beside their targets, timers, and the form of a speed case."""

import operator
import resource
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any

Job = Callable[[], object]


@dataclass(frozen=True)
class Figure:
    """A measured value, with its target if it has one."""

    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None


@dataclass(frozen=True)
class SpeedCase:
    """One feature through one interface. `ours` and each peer take a size and return the job to time.

    Attributes:
        sizes: a small size, the usual size and ten times that, counted in `unit`.
        peers: by name, the peers or stated baselines that do the same job.
        speedup: by peer, the least ratio of its time to ours at the usual size.
        growth: the most that our time may grow from the usual size to ten times that.
        peer_size_limit: peers run at this size at most, and their time is scaled up linearly.
    """

    name: str
    unit: str
    sizes: tuple[int, int, int]
    ours: Callable[[int], Job]
    peers: Mapping[str, Callable[[int], Job]]
    speedup: Mapping[str, float] = field(default_factory=dict)
    growth: float | None = None
    peer_size_limit: int | None = None


def report(figures: Iterable[Figure]) -> int:
    """Print each figure as it arrives. Returns the exit status: 1 if a target was missed."""
    missed = False
    for figure in figures:
        verdict = ""
        for sign, holds, bound in ("<=", operator.le, figure.at_most), (">=", operator.ge, figure.at_least):
            if bound is not None:
                met = holds(figure.value, bound)
                missed |= not met
                verdict += f"  target {sign} {bound:g}  {'met' if met else 'MISSED'}"
        print(f"{figure.name:<76}{figure.value:>12.5g}{verdict}", flush=True)
    return int(missed)


def seconds(job: Job, clock: Callable[[], float] = time.perf_counter) -> float:
    """How long one run of `job` takes."""
    start = clock()
    job()
    return clock() - start


def with_peak_memory(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Call `function` in a new process. Returns its result and the process's peak memory in MB."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_measured, function, *args).result()


def _measured(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    result = function(*args)
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, max(each.ru_maxrss for each in usage) / 1024
