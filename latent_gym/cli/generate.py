"""`latent-gym generate`."""

from pathlib import Path
from typing import Annotated

import typer

from latent_gym.cli.options import parse_assignments


def command(
    env: Annotated[str, typer.Argument(help="A mixture env, such as MixtureGrid-v0.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="Ends in .csv, .tsv, .jsonl (with .gz or not) or .parquet.")
    ],
    trajectories: Annotated[int, typer.Option(metavar="N", min=1, help="How many.")] = 1000,
    length: Annotated[
        int | None, typer.Option(metavar="T", min=0, help="Steps in each.  [default: the env's horizon]")
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="Fixes the draws; model_seed picks the model.")
    ] = 0,
    env_arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument of the env; may be repeated.")
    ] = None,
) -> None:
    """Write trajectories of a mixture, with their true labels, as a table that `cluster` reads."""
    from latent_gym.clustering.samples import generate_file

    data = generate_file(env, parse_assignments(env_arg), trajectories, length, seed, out)
    typer.echo(f"Wrote {len(data):,} trajectories in {len(data.states):,} rows to {out}")
