"""`latent-gym report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from latent_gym.experiment.results import Results


def command(
    path: Annotated[Path, typer.Argument(help="A folder that compare wrote, or a file in its history/.")],
) -> None:
    """Rebuild a comparison's tables, plots and report from its stored runs."""
    from latent_gym.experiment.report import write_report
    from latent_gym.experiment.results import Results
    from latent_gym.experiment.store import locate

    results, (folder, _) = Results.load(path), locate(path)
    write_report(results, folder)
    print_results(results, folder)


def print_results(results: "Results", folder: Path) -> None:
    """Print the summary table, and where the rest is."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from latent_gym.experiment.report import caption, summary_table

    summary = summary_table(results)
    columns = (
        Column(name, justify="left" if at < summary.names else "right")
        for at, name in enumerate(summary.columns)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in summary.rows:
        table.add_row(*row)
    typer.echo(f"{results.manifest.env}. {caption(results)}")
    # At the terminal's width, rich would cut numbers short.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)
    typer.echo(f"Wrote summary.csv, regret.png and report.html in {folder}")
