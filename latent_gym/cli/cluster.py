"""`latent-gym cluster`."""

from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Criterion(StrEnum):
    CROSS_FIT = "cross-fit"
    BIC = "bic"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def _clock_shown() -> AbstractContextManager[object]:
    """On a terminal, a spinner and the time so far, below the lines that announce each stage."""
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True, soft_wrap=True)
    clock = Progress(
        SpinnerColumn(), TimeElapsedColumn(), console=console, transient=True, refresh_per_second=4
    )
    clock.add_task("", total=None)
    return clock if console.is_terminal else nullcontext()


def command(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, JSON Lines or Parquet file, gzipped or not.")],
    id: Annotated[str | None, _option("COLUMN", "Which trajectory a row belongs to.")] = None,
    time: Annotated[
        list[str] | None, _option("COLUMN", "A number or date that orders the rows; may be repeated.")
    ] = None,
    state: Annotated[
        str | None, _option("COLUMN", "The state; in a wide table, s for s1, s2..., or FIRST..LAST.")
    ] = None,
    action: Annotated[str | None, _option("COLUMN", "The action taken in the row's state.")] = None,
    reward: Annotated[str | None, _option("COLUMN", "The reward for that step.")] = None,
    next_state: Annotated[str | None, _option("COLUMN", "Where the step led.")] = None,
    terminated: Annotated[str | None, _option("COLUMN", "True where an episode ended by itself.")] = None,
    k: Annotated[str, typer.Option("--k", "-k", metavar="N", help="The number of clusters.")] = "auto",
    criterion: Annotated[
        Criterion, typer.Option(help="How auto chooses; bic finds fewer.")
    ] = Criterion.CROSS_FIT,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes the search.")] = 0,
    out: Annotated[Path | None, _option("FOLDER", "Where results go.  [default: runs/FILE]")] = None,
    wide: Annotated[
        bool | None,
        typer.Option("--wide/--long", help="A row a trajectory, or a row a state.", show_default=False),
    ] = None,
    split: Annotated[str | None, _option("TEXT", "What stands between states that share a cell.")] = None,
    padding: Annotated[str | None, _option("TEXT", "What fills short wide rows, if not blanks.")] = None,
    header: Annotated[bool, typer.Option(help="Whether a text file names its columns.")] = True,
    date_order: Annotated[str | None, _option("dmy|mdy|ymd", "For dates that leave it open.")] = None,
    decimal: Annotated[
        str | None, _option("MARK", "A point or a comma, for numbers that leave it open.")
    ] = None,
    encoding: Annotated[str | None, _option("NAME", "Of a text file, if the guess is wrong.")] = None,
) -> None:
    """Cluster the trajectories in a file, and write labels, the model and a report.

    Columns with the usual names (id, time, state, action, reward) need no option. An empty name, as in
    --reward '', leaves a column out.
    """
    if k != "auto" and not (k.isdecimal() and int(k) > 0):
        raise ValueError(f"--k must be auto or a whole number from 1, got {k!r}")

    from latent_gym.clustering.run import OUTPUTS, cluster_file

    reading = {"id": id, "time": time, "state": state, "action": action, "reward": reward}
    reading |= {"next_state": next_state, "terminated": terminated}
    form = {"wide": wide, "split": split, "padding": padding, "header": header}
    spelling = {"date_order": date_order, "decimal": decimal, "encoding": encoding}
    fitting = {
        "n_components": k if k == "auto" else int(k),
        "criterion": criterion.value,
        "random_state": seed,
    }
    folder = out or Path("runs", Path(file.name.removesuffix(".gz")).stem)
    with _clock_shown():
        profiles = cluster_file(file, folder, reading | form | spelling, fitting)
    typer.echo("cluster  trajectories  certainty")
    for profile in profiles:
        typer.echo(f"{profile.number:>7}  {profile.size:>12,}  {profile.certainty:>9.1%}")
    typer.echo(f"Wrote {', '.join(OUTPUTS)} to {folder}")
