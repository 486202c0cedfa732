"""One run: one agent in one env, for one seed."""

import copy
import platform
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from latent_gym.data.streams import random_stream
from latent_gym.experiment.algorithms import build_algorithm, owns_loop
from latent_gym.experiment.isolation import isolated
from latent_gym.experiment.lookup import Factory
from latent_gym.experiment.protocol import Agent
from latent_gym.experiment.recorder import OutOfSteps, Recorder, round_steps
from latent_gym.experiment.sources import package_of

_DIAGNOSTIC_POINTS = 11
_LIBRARIES = ("gymnasium", "numpy", "scipy", "numba", "stable_baselines3", "sb3_contrib", "torch")


@dataclass(frozen=True)
class Run:
    """All that decides a run's outcome. `keep_time_limit` holds a continuing env to its spec's limit."""

    env: EnvSpec
    agent: Factory
    options: dict[str, Any]
    steps: int
    seed: int
    keep_time_limit: bool = False

    def seed_for(self, purpose: str) -> int:
        """A seed that depends only on the run's seed, and is unrelated to those for other purposes."""
        return int(random_stream(self.seed, f"run's {purpose}").integers(2**31))


@dataclass(frozen=True)
class Measurement:
    """What a run measured: the recorder's `totals` at `steps`, and the env's diagnostics by step and name."""

    steps: NDArray[np.int64]
    totals: dict[str, NDArray[np.float64]]
    diagnostics: dict[int, dict[str, float]]
    cpu_seconds: float
    versions: dict[str, str]


def modules_of(runs: Iterable[Run]) -> set[str]:
    """The top-level packages and modules whose code the runs call directly."""
    return {"latent_gym", *(package_of(code) for run in runs for code in (run.env.entry_point, run.agent))}


def measure(run: Run, on_checkpoint: Callable[[int], None] = lambda step: None) -> Measurement:
    """Carry out the run. Its CPU time leaves out building the env and the agent, and the diagnostics."""
    with prepared(run, on_checkpoint) as (env, agent):
        start = time.process_time()
        diagnostics, seconds_aside = {}, 0.0
        if owns_loop(run.agent):
            with suppress(OutOfSteps):
                agent.learn(total_timesteps=run.steps)
        else:
            for step in play(env, agent, round_steps(run.steps)[-_DIAGNOSTIC_POINTS:]):
                pause = time.process_time()
                diagnostics[step] = _diagnose(env, agent)
                seconds_aside += time.process_time() - pause
        seconds = time.process_time() - start - seconds_aside
    return Measurement(np.array(env.checkpoints), env.totals(), diagnostics, seconds, _versions())


def play(env: gym.Env[Any, Any], agent: Agent, pauses: list[int]) -> Iterator[int]:
    """The act/observe loop. It yields each of `pauses` after that many steps, and ends at the last."""
    act, step, observe = agent.act, env.step, agent.observe
    obs, _ = env.reset()
    for done, pause in zip([0, *pauses], pauses, strict=False):
        for _ in range(pause - done):
            action = act(obs)
            next_obs, reward, terminated, truncated, _ = step(action)
            observe(obs, action, reward, next_obs, terminated, truncated)
            obs = env.reset()[0] if terminated or truncated else next_obs
        yield pause


@contextmanager
def prepared(
    run: Run, on_checkpoint: Callable[[int], None] = lambda step: None
) -> Iterator[tuple[Recorder, Any]]:
    """The run's env and agent, before the first step."""
    with isolated(run.seed_for("globals")), closing(make_env(run)) as bare:
        env = Recorder(bare, run.steps, run.seed_for("env"), on_checkpoint)
        seed, options = run.seed_for("agent"), copy.deepcopy(run.options)
        if owns_loop(run.agent):
            yield env, build_algorithm(run.agent, env, run.steps, seed, options)
            return
        # Some envs share their spaces among instances, and an agent may draw from them.
        observation_space, action_space = copy.deepcopy((env.observation_space, env.action_space))
        action_space.seed(run.seed_for("action space"))
        yield env, run.agent(observation_space, action_space, seed=seed, **options)


def make_env(run: Run) -> gym.Env[Any, Any]:
    """The run's env. A continuing one loses its time limit, since a reset is a free jump to the start."""
    env = gym.make(replace(run.env, order_enforce=False), disable_env_checker=True)
    continuing = env.unwrapped.metadata.get("continuing")
    return _without_time_limit(env) if continuing and not run.keep_time_limit else env


def _without_time_limit(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    if isinstance(env, gym.Wrapper):
        env.env = _without_time_limit(env.env)
    return env.env if isinstance(env, gym.wrappers.TimeLimit) else env


def _diagnose(env: gym.Env[Any, Any], agent: Agent) -> dict[str, float]:
    if not env.has_wrapper_attr("diagnostics"):
        return {}
    return {name: float(value) for name, value in env.get_wrapper_attr("diagnostics")(agent).items()}


def _versions() -> dict[str, str]:
    loaded = ["latent-gym", *(name for name in _LIBRARIES if name in sys.modules)]
    return {"python": platform.python_version(), **{name: _version(name) for name in loaded}}


_version = cache(version)
