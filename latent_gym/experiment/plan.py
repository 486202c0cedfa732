"""Expanding a study into its runs, and refusing those that cannot work before any starts."""

import inspect
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from gymnasium.envs.registration import EnvSpec

from latent_gym.experiment.algorithms import owns_loop
from latent_gym.experiment.fingerprint import fingerprint
from latent_gym.experiment.lookup import Factory, check_arguments, find_agent, find_env
from latent_gym.experiment.loop import Run, make_env, prepared
from latent_gym.experiment.protocol import Agent
from latent_gym.experiment.store import RUN_FORMAT, Slot, with_values
from latent_gym.experiment.study import MAX_RUNS, MAX_STEPS, Study, plain, whole_number

MAX_AGENTS = 100


@dataclass(frozen=True)
class _Variant:
    """An env or an agent with one value for each of its swept arguments."""

    arguments: dict[str, Any]
    swept: dict[str, Any]
    digest: str


def plan(study: Study) -> list[tuple[Slot, Run]]:
    """Every run, seed by seed, so that an interrupted study still has paired results."""
    _check_size(study)
    spec = find_env(study.env)
    envs = list(_env_variants(study, spec))
    factories = {label: find_agent(source) for label, source in study.agents.items()}
    agents = [
        (label, each) for label in factories for each in _agent_variants(study, label, factories[label])
    ]
    picks_model = _takes(spec, "model_seed")
    planned = []
    for seed, env, (label, agent) in itertools.product(study.seeds, envs, agents):
        arguments = {"model_seed": seed, **env.arguments} if picks_model else dict(env.arguments)
        unit = _unit(study, arguments)
        limited = "max_episode_steps" in arguments
        limit = arguments.pop("max_episode_steps", spec.max_episode_steps)
        env_spec = replace(spec, kwargs=arguments, max_episode_steps=None if limit == -1 else limit)
        run = Run(env_spec, factories[label], agent.arguments, study.steps * unit, seed, limited)
        key = fingerprint([RUN_FORMAT, env.digest, agent.digest, run.steps, seed])
        planned.append((Slot(key, label, agent.swept, env.swept, seed, unit), run))
    return planned


def refuse_misfits(planned: Iterable[tuple[Slot, Run]]) -> None:
    """Build each env and agent once. Faults other than a refusal are left to the agent's own runs."""
    for slot, run in {(slot.agent, slot.setting): (slot, run) for slot, run in planned}.values():
        env_name = with_values(run.env.id, slot.env_values)
        try:
            with make_env(run) as env:
                step_limit = getattr(env.unwrapped, "step_limit", math.inf)
        except Exception as error:  # Envs refuse bad arguments in every possible way.
            raise ValueError(f"cannot make {env_name}: {error}") from error
        if run.steps > step_limit:
            raise ValueError(
                f"{env_name} has data for {step_limit:,} steps, not {run.steps:,}; set fewer steps"
            )
        if refusal := _refusal(run):
            raise ValueError(f"{slot.agent} cannot run on {env_name}: {refusal}") from refusal


def settings_of(run: Run) -> dict[str, Any]:
    """The run's settings as plain values, to be stored with its results."""
    return {
        "env": run.env.id,
        "env_args": {name: plain(value) for name, value in run.env.kwargs.items()},
        "max_episode_steps": plain(run.env.max_episode_steps),
        "keep_time_limit": run.keep_time_limit,
        "agent": plain(run.agent),
        "agent_args": {name: plain(value) for name, value in run.options.items()},
        "steps": run.steps,
        "seed": run.seed,
    }


def _unit(study: Study, arguments: Mapping[str, Any]) -> int:
    if study.per is None:
        return 1
    if study.per not in arguments:
        raise ValueError(f"to count per {study.per}, set or sweep that env argument")
    return whole_number(study.per, arguments[study.per], 1, MAX_STEPS // study.steps)


def _refusal(run: Run) -> Exception | None:
    with suppress(Exception, SystemExit):
        try:
            with prepared(run) as (_, agent):
                if not (owns_loop(run.agent) or isinstance(agent, Agent)):
                    return TypeError("an agent needs the methods `act` and `observe`")
        except (ValueError, TypeError) as error:
            return error
    return None


def _check_size(study: Study) -> None:
    def count(owner: str) -> int:
        return math.prod(map(len, _sweep_of(study, owner).values()))

    agents = sum(map(count, study.agents))
    runs = agents * count("") * len(study.seeds)
    if agents > MAX_AGENTS or runs > MAX_RUNS:
        raise ValueError(
            f"this study has {agents:,} agent settings and {runs:,} runs; "
            f"the limits are {MAX_AGENTS} and {MAX_RUNS:,}"
        )


def _env_variants(study: Study, spec: EnvSpec) -> Iterator[_Variant]:
    assert callable(spec.entry_point)
    sweep = _sweep_of(study, "")
    check_arguments(spec.id, spec.entry_point, {*study.env_args, *sweep} - {"max_episode_steps"})
    identity = [
        spec.id,
        spec.entry_point,
        spec.max_episode_steps,
        list(map(asdict, spec.additional_wrappers)),
    ]
    return _variants(identity, {**spec.kwargs, **study.env_args}, sweep)


def _agent_variants(study: Study, label: str, factory: Factory) -> Iterator[_Variant]:
    options, sweep = study.agent_args.get(label, {}), _sweep_of(study, label)
    check_arguments(label, factory, [*options, *sweep])
    return _variants(factory, options, sweep)


def _variants(identity: Any, fixed: dict[str, Any], sweep: Mapping[str, list[Any]]) -> Iterator[_Variant]:
    code = fingerprint(identity)
    for values in itertools.product(*sweep.values()):
        swept = dict(zip(sweep, values, strict=True))
        arguments = {**fixed, **swept}
        shown = {name: plain(value) for name, value in swept.items()}
        yield _Variant(arguments, shown, fingerprint([code, arguments]))


def _sweep_of(study: Study, owner: str) -> dict[str, list[Any]]:
    """The swept arguments of the agent labelled `owner`, or of the env if that is empty."""
    parts = {name: name.rpartition(".") for name in study.sweep}
    return {argument: study.sweep[name] for name, (agent, _, argument) in parts.items() if agent == owner}


def _takes(spec: EnvSpec, argument: str) -> bool:
    return callable(spec.entry_point) and argument in inspect.signature(spec.entry_point).parameters
