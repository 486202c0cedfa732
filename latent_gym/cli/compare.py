"""`latent-gym compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from latent_gym.cli.options import parse_assignments, parse_values
from latent_gym.cli.report import print_results


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def command(
    env: Annotated[
        str,
        typer.Argument(metavar="ENV", help="A Gymnasium id, module:factory, a TOML file or a shipped study."),
    ],
    agents: Annotated[
        list[str] | None,
        _option("NAMES", "Names or module:Class, with commas between; LABEL=NAME renames one."),
    ] = None,
    steps: Annotated[str | None, _option("N", "Env steps in each run.  [default: 100000]")] = None,
    seeds: Annotated[
        str | None, _option("SEEDS", "How many, or which: 1000-1009 or 3,5,8.  [default: 10]")
    ] = None,
    env_arg: Annotated[
        list[str] | None, _option("NAME=VALUE", "An argument of the env; may be repeated.")
    ] = None,
    agent_arg: Annotated[
        list[str] | None, _option("AGENT.NAME=VALUE", "An argument of one agent; may be repeated.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        _option("NAME=A,B,C", "Values to try for an env argument or AGENT.NAME; may be repeated."),
    ] = None,
    per: Annotated[
        str | None, _option("NAME", "Count steps and regret per unit of this env argument.")
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", help="Processes; -1 uses every core.")] = 1,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask scheduler's workers.")] = None,
    out: Annotated[Path | None, _option("FOLDER", "Where results are kept.  [default: runs/ENV]")] = None,
) -> None:
    """Run agents on an env, and write a table, plots and a report.

    Runs that the folder already holds are not repeated. Options override a TOML file's settings.
    """
    from latent_gym.experiment.comparison import compare
    from latent_gym.experiment.lookup import find_env, shipped_studies
    from latent_gym.experiment.study_file import merged_settings, read_study_file

    is_file = env.lower().endswith(".toml") or env in shipped_studies()
    if not is_file:
        find_env(env)  # A mistyped study should not be told that it names no agent.
    options = {
        "agents": ",".join(agents) if agents else None,
        "steps": steps,
        "seeds": seeds,
        "per": per,
        "env_args": parse_assignments(env_arg),
        "agent_args": parse_assignments(agent_arg),
        "sweep": parse_assignments(sweep, parse_values),
    }
    settings = merged_settings(read_study_file(env) if is_file else {"env": env}, options)
    folder = out or Path("runs", Path(env).stem if is_file else env.rpartition(":")[2])
    try:
        results = compare(**settings, jobs=jobs, scheduler=scheduler, out=folder)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. Finished runs are in {folder}; the same command does the rest.", err=True)
        raise typer.Exit(130) from None
    print_results(results, folder)
    if len(results.failures):
        typer.echo(f"Runs that failed: {len(results.failures)}. The report has the tracebacks.", err=True)
        raise typer.Exit(1)
