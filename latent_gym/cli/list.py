"""`latent-gym list`."""

from typing import Annotated

import typer


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="An env, an agent or a study to describe.")
    ] = None,
) -> None:
    """List the envs, the installed agents and the shipped studies, or describe one."""
    from latent_gym.experiment.catalogue import agent_summaries, describe, env_summaries, study_summaries

    if name:
        typer.echo(describe(name))
        return
    sections = {"Envs": env_summaries(), "Agents": agent_summaries(), "Studies": study_summaries()}
    width = max(len(name) for summaries in sections.values() for name in summaries)
    for heading, summaries in sections.items():
        typer.echo(heading)
        for each, summary in summaries.items():
            typer.echo(f"  {each:<{width}}  {summary}".rstrip())
    typer.echo("`compare` also takes any other Gymnasium id, and your own agent as module:Class.")
