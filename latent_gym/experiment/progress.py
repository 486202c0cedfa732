"""A progress bar for each agent, counted in steps."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from rich import progress
from rich.console import Console

from latent_gym.experiment.loop import Run
from latent_gym.experiment.store import Slot


@contextmanager
def progress_bars(
    pending: Mapping[str, tuple[Slot, Run]], shown: bool
) -> Iterator[Callable[[str, int], None]]:
    """Yields a function of a run's key and its steps so far. Only terminals and notebooks get bars."""
    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
    )
    totals: Counter[str] = Counter()
    for slot, run in pending.values():
        totals[slot.agent] += run.steps
    tasks = {agent: bars.add_task(agent, total=total) for agent, total in totals.items()}
    taken: Counter[str] = Counter()

    def advance(key: str, steps: int) -> None:
        bars.advance(tasks[pending[key][0].agent], steps - taken[key])
        taken[key] = steps

    with bars if not bars.disable else nullcontext():
        yield advance
