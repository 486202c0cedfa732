"""Time every public feature at a small size, the usual size and ten times that, beside its peers.

python scripts/benchmarks/speed.py [--area AREA] [TEXT]

Cases are the `CASES` of the `speed_<area>.py` files here; TEXT picks those whose name contains it.
"""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from harness import Figure, Job, SpeedCase, report, seconds

REPEAT_BELOW_SECONDS = 1.5


def best_seconds(make_job: Callable[[int], Job], size: int) -> float:
    """The best of up to three runs; slow jobs run once."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < REPEAT_BELOW_SECONDS:
        job = make_job(size)
        with threadpool_limits(1):
            times.append(seconds(job))
    return min(times)


def measure(case: SpeedCase) -> Iterator[Figure]:
    small, usual, tenfold = case.sizes
    for make_job in (case.ours, *case.peers.values()):
        make_job(
            min(small, case.peer_size_limit or small)
        )()  # Imports and compiling stay out of the timings.
    ours = {size: best_seconds(case.ours, size) for size in case.sizes}
    for size in case.sizes:
        yield Figure(f"{case.name}, {size:,} {case.unit}: seconds", ours[size])
    for name, make_job in case.peers.items():
        peer_sizes = {size: min(size, case.peer_size_limit or size) for size in case.sizes}
        theirs = {size: best_seconds(make_job, size) for size in sorted(set(peer_sizes.values()))}
        for size, peer_size in peer_sizes.items():
            ratio = theirs[peer_size] * size / peer_size / ours[size]
            label = f"  times as fast as {name}, {size:,}" + (" (peer scaled up)" if peer_size < size else "")
            yield Figure(label, ratio, at_least=case.speedup.get(name) if size == usual else None)
    yield Figure("  growth at ten times the size", ours[tenfold] / ours[usual], at_most=case.growth)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", default="")
    parser.add_argument("--area", default="*")
    arguments = parser.parse_args()
    return report(
        figure
        for path in sorted(Path(__file__).parent.glob(f"speed_{arguments.area}.py"))
        for case in importlib.import_module(path.stem).CASES
        if arguments.text.lower() in case.name.lower()
        for figure in measure(case)
    )


if __name__ == "__main__":
    sys.exit(main())
