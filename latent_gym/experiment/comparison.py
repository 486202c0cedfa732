"""`compare`: run a study, or finish one."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from joblib import cpu_count

from latent_gym.data.files import StrPath
from latent_gym.experiment.command import reproducing_command
from latent_gym.experiment.execution import Failure, execute
from latent_gym.experiment.lookup import EnvSource
from latent_gym.experiment.loop import Measurement, Run, modules_of
from latent_gym.experiment.plan import plan, refuse_misfits, settings_of
from latent_gym.experiment.pools import Pool, cluster_pool, local_pool
from latent_gym.experiment.progress import progress_bars
from latent_gym.experiment.report import REPORT_FILES, write_report
from latent_gym.experiment.results import Results
from latent_gym.experiment.store import (
    Manifest,
    Slot,
    announce_replacement,
    load_runs,
    refuse_foreign_files,
    save_manifest,
    save_run,
)
from latent_gym.experiment.study import Agents, checked_study, whole_number

MAX_JOBS = 1024

_log = logging.getLogger("latent_gym")


def compare(
    env: EnvSource,
    agents: Agents,
    *,
    steps: float | str = 100_000,
    seeds: int | str | Iterable[int] = 10,
    env_args: Mapping[str, Any] | None = None,
    agent_args: Mapping[str, Mapping[str, Any]] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    per: str | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    out: StrPath | None = None,
    progress: bool = True,
) -> Results:
    """Run each agent on the env for each seed, and return tables and plots.

    Args:
        env: a Gymnasium id, an `EnvSpec`, or a function that returns an env.
        agents: installed agents' names, `module:Class`, classes or factories; a dict gives them labels.
        steps: env steps in each run.
        seeds: how many (0, 1, ...), or which. A seed fixes the env's noise, the agent's randomness and,
            unless `env_args` sets it, the env's `model_seed`.
        env_args: the env's keyword arguments, and `max_episode_steps`.
        agent_args: keyword arguments by agent label.
        sweep: values to try, in every combination, by env argument or `label.argument`.
        per: an env argument, such as the number of tasks. Steps, regret and reward count per unit of it.
        jobs: processes on this machine; -1 uses every core. Results do not depend on it.
        scheduler: the address of a Dask scheduler whose workers do the runs.
        out: a folder for the runs and the report. Runs that it already holds are not repeated.
        progress: whether to show progress bars in a terminal or notebook.

    Raises:
        ValueError: for a bad setting, or an agent that does not fit the env, before any run starts.
            A run that fails later is logged and listed in `Results.failures`, and the others go on.
    """
    study = checked_study(env, agents, steps, seeds, env_args, agent_args, sweep, per)
    jobs = cpu_count() if jobs == -1 else whole_number("jobs (or -1 for every core)", jobs, 1, MAX_JOBS)
    planned = plan(study)
    slots = [slot for slot, _ in planned]
    manifest = Manifest(planned[0][1].env.id, study.steps, study.per, reproducing_command(study), slots)
    folder = None if out is None else Path(out)
    done = {}
    if folder:
        refuse_foreign_files(folder, REPORT_FILES)
        done = load_runs(folder, slots)
    pending = {slot.key: (slot, run) for slot, run in planned if slot.key not in done}
    refuse_misfits(pending.values())
    with _pool([run for _, run in pending.values()], jobs, scheduler) as pool:
        if folder:
            announce_replacement(folder, manifest)
            save_manifest(folder, manifest)
        _log.info("Runs: %d to do, %d already done.", len(pending), len(done))
        done |= _run(pending, manifest.failures, folder, pool, progress)
    results = Results(manifest, done)
    if folder:
        save_manifest(folder, manifest)
        write_report(results, folder)
    return results


def _pool(runs: list[Run], jobs: int, scheduler: str | None) -> AbstractContextManager[Pool | None]:
    if runs and scheduler:
        return cluster_pool(scheduler, modules_of(runs))
    if runs and jobs > 1:  # Told 1, joblib would start no process.
        return local_pool(min(jobs, max(len(runs), 2)), modules_of(runs))
    return nullcontext()


def _run(
    pending: Mapping[str, tuple[Slot, Run]],
    failures: dict[str, str],
    folder: Path | None,
    pool: Pool | None,
    progress: bool,
) -> dict[str, Measurement]:
    done = {}

    def report(key: str, event: int | Measurement | Failure | logging.LogRecord) -> None:
        slot, run = pending[key]
        if isinstance(event, logging.LogRecord):
            _log.log(event.levelno, event.msg)
            return
        if isinstance(event, Failure):
            failures[key] = event.text
            where = ", ".join(filter(None, [slot.setting, f"seed {slot.seed}"]))
            _log.warning("%s failed (%s): %s", slot.agent, where, event.text.strip().splitlines()[-1])
        elif isinstance(event, Measurement):
            done[key] = event
            if folder:
                save_run(folder, key, settings_of(run), event)
        advance(key, event if isinstance(event, int) else run.steps)

    with progress_bars(pending, progress) as advance:
        execute({key: run for key, (_, run) in pending.items()}, report, pool)
    return done
