"""Running algorithms that own their loop, as those of Stable-Baselines3 do."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from latent_gym.experiment.lookup import Factory
from latent_gym.experiment.protocol import UnsupportedSpaceError

_SMALLEST_CNN_IMAGE = 36


def owns_loop(factory: Factory) -> bool:
    """Whether `factory` takes an env and gives an object with `learn`, rather than an act/observe agent."""
    if inspect.isclass(algorithm := getattr(factory, "func", factory)):
        return hasattr(algorithm, "learn") and not hasattr(algorithm, "act")
    return "env" in inspect.signature(factory).parameters


def build_algorithm(
    factory: Factory, env: gym.Env[Any, Any], steps: int, seed: int, options: Mapping[str, Any]
) -> Any:
    """Build the algorithm with its own defaults, and the policy that suits the observations."""
    env = _readable(env)
    chosen: dict[str, Any] = {}
    parameters = inspect.signature(factory).parameters
    policy, buffer_size, device = map(parameters.get, ("policy", "buffer_size", "device"))
    passes_all_on = "env" not in parameters  # As a subclass with only *args and **kwargs does.
    if policy.default is policy.empty if policy else passes_all_on:
        chosen["policy"] = _policy_name(getattr(factory, "func", factory), env.observation_space)
    if buffer_size and isinstance(buffer_size.default, int):
        chosen["buffer_size"] = min(buffer_size.default, steps + 1)  # The rest would never be filled.
    if device and device.default == "auto":
        chosen["device"] = "cpu"  # Results would otherwise depend on which machine does the run.
    try:
        return factory(env=env, seed=seed, **{**chosen, **options})
    except (AssertionError, NotImplementedError) as error:  # How Stable-Baselines3 refuses a space.
        raise UnsupportedSpaceError(str(error)) from error


def _readable(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Stable-Baselines3 reads no tuples or nested dicts, and takes every discrete space to start at 0."""
    observations, actions = env.observation_space, env.action_space
    parts = observations.values() if isinstance(observations, spaces.Dict) else [observations]
    if any(isinstance(part, spaces.Dict | spaces.Tuple) or _is_shifted(part) for part in parts):
        env = gym.wrappers.FlattenObservation(env)
    if isinstance(actions, spaces.Discrete | spaces.MultiDiscrete) and _is_shifted(actions):
        start = actions.start
        from_zero: spaces.Space[Any] = (
            spaces.Discrete(actions.n)
            if isinstance(actions, spaces.Discrete)
            else spaces.MultiDiscrete(actions.nvec)
        )
        env = gym.wrappers.TransformAction(env, lambda action: action + start, from_zero)
    return env


def _is_shifted(space: spaces.Space[Any]) -> bool:
    return bool(np.any(getattr(space, "start", 0)))


def _policy_name(algorithm: Factory, space: spaces.Space[Any]) -> str:
    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if _is_image(space) else "Mlp"
    aliases = getattr(algorithm, "policy_aliases", ())
    return next((name for name in aliases if name.startswith(kind)), f"{kind}Policy")


def _is_image(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) == 3
        and sorted(space.shape)[1] >= _SMALLEST_CNN_IMAGE
        and bool((space.low == 0).all() and (space.high == 255).all())
    )
