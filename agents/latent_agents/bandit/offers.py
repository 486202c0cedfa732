"""Turning a bandit's observations, actions and logs into checked arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from latent_agents.bandit.kernels import Ints
from latent_gym.experiment.protocol import UnsupportedSpaceError

_ALLOW_ALL = np.empty((0, 0), np.bool_)
_INTEGERS = int, np.integer
_KEYS = {"task", "arms", "mask"}


class Offers(NamedTuple):
    """n offers: task rows (n,), float32 or float64 arms (n, K, d), and which are allowed (n, K) or empty."""

    tasks: Ints
    arms: NDArray[Any]
    allowed: NDArray[np.bool_]
    is_single: bool


class OfferReader:
    """Knows the spaces. The number of arms is free to change from one observation to the next."""

    def __init__(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        parts = observation_space.spaces if isinstance(observation_space, spaces.Dict) else None
        parts = {"arms": observation_space} if parts is None else parts
        arms, tasks = parts.get("arms"), parts.get("task", spaces.Discrete(1))
        if not (
            isinstance(arms, spaces.Box)
            and isinstance(tasks, spaces.Discrete)
            and isinstance(action_space, spaces.Discrete)
            and len(arms.shape) == 2
            and arms.shape[0] == action_space.n
            and arms.shape[1] > 0
            and parts.keys() <= _KEYS
        ):
            raise UnsupportedSpaceError(
                "a linear bandit agent needs the observations {'task': Discrete(P), 'arms': Box(K, d)}, "
                "perhaps with a 'mask', and the actions Discrete(K); "
                f"got {observation_space} and {action_space}"
            )
        self.has_tasks, self.dimension = "task" in parts, arms.shape[1]
        self.first_task, self.n_tasks = int(tasks.start), int(tasks.n)
        self.first_action = int(action_space.start)

    def offers(self, obs: Any) -> Offers:
        """One observation or a batch. The kernels check the features' values."""
        if type(obs) is not dict and not isinstance(obs, Mapping):
            obs = {"arms": obs}
        if "arms" not in obs or (self.has_tasks and "task" not in obs) or not obs.keys() <= _KEYS:
            raise ValueError(f"an observation holds 'task', 'arms' and perhaps 'mask', got {list(obs)}")
        arms = _numbers("arms", obs["arms"])
        if arms.ndim not in (2, 3) or arms.shape[-1] != self.dimension or not arms.shape[-2]:
            raise ValueError(
                f"arms must have shape (K, {self.dimension}) or (n, K, {self.dimension}) with K > 0, "
                f"got {arms.shape}"
            )
        allowed = _ALLOW_ALL if obs.get("mask") is None else _allowed(obs["mask"], arms.shape[:-1])
        if is_single := arms.ndim == 2:
            arms = arms[None]
        tasks = obs["task"] if "task" in obs else np.zeros(len(arms), np.int64)
        return Offers(self.task_rows(tasks, len(arms)), arms, allowed, is_single)

    def logs(self, tasks: Any, features: Any) -> Offers:
        """Logged rows, each as an offer of one arm."""
        arms = _numbers("features", features)
        if arms.ndim != 2 or arms.shape[1] != self.dimension:
            raise ValueError(f"features must have shape (n, {self.dimension}), got {arms.shape}")
        return Offers(self.task_rows(tasks, len(arms)), arms[:, None], _ALLOW_ALL, False)

    def task_rows(self, tasks: Any, count: int) -> Ints:
        """The rows of `count` task ids."""
        return _indices("task", tasks, count, self.first_task, self.n_tasks)

    def choices(self, action: Any, offers: Offers) -> Ints:
        """The rows of the arms that were chosen."""
        choices = _indices("action", action, len(offers.arms), self.first_action, offers.arms.shape[1])
        if len(offers.allowed) and not offers.allowed[np.arange(len(choices)), choices].all():
            raise ValueError("an action chose an arm that the mask forbids")
        return choices


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        is_narrow = isinstance(values, np.ndarray) and values.dtype.char == "f"
        return np.ascontiguousarray(values, np.float32 if is_narrow else np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def _allowed(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    given = np.asarray(mask)
    if given.shape != shape or not ((given == 0) | (given == 1)).all():
        raise ValueError(f"mask must hold 0 or 1 for each arm, in shape {shape}; got {given!r}")
    return np.ascontiguousarray(given, np.bool_).reshape(-1, shape[-1])


def _indices(name: str, values: Any, count: int, first: int, size: int) -> Ints:
    if count == 1 and isinstance(values, _INTEGERS) and 0 <= (index := int(values) - first) < size:
        return np.array((index,), np.int64)
    given = np.asarray(values)
    if given.size != count or (count and given.dtype.kind not in "iu"):
        raise ValueError(f"expected {count} integer {name}{'s' * (count != 1)}, got {given!r}")
    if (outside := (given < first) | (given >= first + size)).any():
        raise ValueError(f"{name} {given[outside][0]} is not from {first} to {first + size - 1}")
    return given.astype(np.int64).reshape(count) - first
