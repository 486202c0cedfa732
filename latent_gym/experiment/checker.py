"""`check_agent`: the behaviour that experiments and other people's loops rely on."""

import copy
import math
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from latent_gym.experiment.algorithms import build_algorithm, owns_loop
from latent_gym.experiment.isolation import isolated
from latent_gym.experiment.lookup import AgentSource, EnvSource, find_agent, find_env, match_name
from latent_gym.experiment.loop import Run, make_env, prepared
from latent_gym.experiment.protocol import UnsupportedSpaceError
from latent_gym.experiment.study import default_label

_DEFAULT_ENVS = ("RichObsGrid-v0", "MultiTaskLinearBandit-v0")
_EPISODE_LIMIT = 50
_COPIES = 3

# Called half-way with the agent and a step's outcome; returns the agent that goes on.
Interlude = Callable[[Any, tuple[Any, ...]], Any]


def check_agent(
    agent: AgentSource,
    env: EnvSource | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    steps: int = 1000,
    skip: Iterable[str] = (),
) -> list[str]:
    """Test an agent. Returns the checks passed, or raises an `AssertionError` that lists those failed.

    The checks are "seeding", "batches", "predict", "save" and "bad-reward". Only the first applies to an
    algorithm that owns its loop.

    Args:
        agent: an installed agent's name, `module:Class`, a class or a factory.
        env: where to test it; by default RichObsGrid-v0 or, if it refuses that, MultiTaskLinearBandit-v0.
        options: the agent's keyword arguments.
        steps: the length of each test run.
        skip: the checks for features that the agent does not offer.
    """
    skipped = {match_name("check", name, _CHECKS) for name in ([skip] if isinstance(skip, str) else skip)}
    run = _fitting_run(agent, [env] if env else _DEFAULT_ENVS, dict(options or {}), steps)
    names = [name for name in (["seeding"] if owns_loop(run.agent) else _CHECKS) if name not in skipped]
    faults = {}
    for name in names:
        try:
            _CHECKS[name](run)
        except Exception as error:
            faults[name] = error
    if faults:
        lines = "".join(f"\n- {name}: {type(error).__name__}: {error}" for name, error in faults.items())
        raise AssertionError(f"{default_label(agent)} failed on {run.env.id}:{lines}") from next(
            iter(faults.values())
        )
    return names


def _check_seeding(run: Run) -> None:
    same = _actions(run) == _actions(run, global_seed=1)
    _require(same, "the same seed gave different actions; draw only from a generator made from `seed`")


def _check_batches(run: Run) -> None:
    with closing(gym.vector.SyncVectorEnv([lambda: make_env(run)] * _COPIES)) as envs, isolated(0):
        agent = _build(run, envs.single_observation_space, envs.single_action_space)
        obs: Any = envs.reset(seed=0)[0]
        step: Any = envs.step
        for _ in range(-(-run.steps // _COPIES)):
            actions = agent.act(obs)
            _require(actions in envs.action_space, f"for {_COPIES} observations, `act` gave {actions!r}")
            next_obs, rewards, terminated, truncated, _ = step(actions)
            agent.observe(obs, actions, rewards, next_obs, terminated, truncated)
            obs = next_obs


def _check_predict(run: Run) -> None:
    def predict(agent: Any, outcome: tuple[Any, ...]) -> Any:
        for deterministic in (True, False):
            action, _ = agent.predict(outcome[3], state=None, episode_start=None, deterministic=deterministic)
            _require(action in action_space, f"`predict` gave {action!r}, which is not in {action_space}")
        return agent

    with closing(make_env(run)) as env:
        action_space = env.action_space
    _require(_actions(run) == _actions(run, predict), "calling `predict` changed the course of training")


def _check_save(run: Run) -> None:
    def reload(agent: Any, outcome: tuple[Any, ...]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            agent.save(Path(folder, "agent.npz"))
            return type(agent).load(Path(folder, "agent.npz"))

    _require(_actions(run) == _actions(run, reload), "the loaded agent did not go on as the saved one does")


def _check_bad_reward(run: Run) -> None:
    def offend(agent: Any, outcome: tuple[Any, ...]) -> Any:
        for reward in (math.nan, math.inf):
            with suppress(ValueError):
                agent.observe(*outcome[:2], reward, *outcome[3:])
                raise AssertionError(f"`observe` took the reward {reward} without a ValueError")
        return agent

    _require(_actions(run) == _actions(run, offend), "a refused reward changed the agent")


_CHECKS = {
    "seeding": _check_seeding,
    "batches": _check_batches,
    "predict": _check_predict,
    "save": _check_save,
    "bad-reward": _check_bad_reward,
}


def _actions(run: Run, interlude: Interlude | None = None, global_seed: int = 0) -> list[bytes]:
    """The actions of one run. The env's seed and the agent's are fixed; the global generators' may differ."""
    actions: list[bytes] = []

    def checked(action: Any) -> Any:
        _require(action in env.action_space, f"the action {action!r} is not in {env.action_space}")
        actions.append(np.asarray(gym.spaces.flatten(env.action_space, action)).tobytes())
        return action

    with closing(gym.wrappers.TransformAction(make_env(run), checked, None)) as env, isolated(global_seed):
        if owns_loop(run.agent):
            build_algorithm(run.agent, env, run.steps, 0, run.options).learn(total_timesteps=run.steps)
            return actions
        agent = _build(run, env.observation_space, env.action_space)
        obs, _ = env.reset(seed=0)
        for step in range(run.steps):
            action = agent.act(obs)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            outcome = (obs, action, reward, next_obs, terminated, truncated)
            agent.observe(*outcome)
            if interlude and step == run.steps // 2:
                agent = interlude(agent, outcome)
            obs = env.reset()[0] if terminated or truncated else next_obs
    return actions


def _fitting_run(agent: AgentSource, envs: Iterable[EnvSource], options: dict[str, Any], steps: int) -> Run:
    factory = find_agent(agent)
    for source in envs:
        spec = replace(find_env(source), max_episode_steps=_EPISODE_LIMIT)
        run = Run(spec, factory, options, steps, seed=0, keep_time_limit=True)
        try:
            with prepared(run):
                return run
        except UnsupportedSpaceError as error:
            refusal = error
    raise refusal


def _build(run: Run, *spaces: gym.Space[Any]) -> Any:
    return run.agent(*copy.deepcopy(spaces), seed=0, **copy.deepcopy(run.options))


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)
