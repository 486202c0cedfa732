"""Many ragged sequences of states, with their actions and rewards, in a few flat arrays."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from latent_gym.data.sequences import encode, episode_steps, flatten, offsets_of, ranges

_DTYPES = {
    "states": np.int32,
    "offsets": np.int64,
    "actions": np.int32,
    "rewards": np.float64,
    "terminated": np.bool_,
    "labels": np.int64,
}


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """N trajectories. Number n has T_n >= 0 steps: T_n + 1 states, T_n actions and T_n rewards.

    Attributes:
        states: (sum of T_n + 1,) codes into `state_labels`.
        offsets: (N + 1,) trajectory n's states are `states[offsets[n]:offsets[n + 1]]`, and its actions and
            rewards start at `offsets[n] - n`.
        state_labels: the distinct states, as the user gave them.
        actions: (sum of T_n,) codes into `action_labels`, or None for Markov chains.
        action_labels: the distinct actions; empty for Markov chains.
        rewards: (sum of T_n,) finite rewards, or None.
        ids: a name for each trajectory; 0 to N - 1 by default.
        terminated: (N,) whether the last state ended the episode, or None if that is unknown.
        labels: (N,) the true components, which generators set and estimators never read.
    """

    states: NDArray[np.int32]
    offsets: NDArray[np.int64]
    state_labels: Sequence[Hashable]
    actions: NDArray[np.int32] | None = None
    action_labels: Sequence[Hashable] = ()
    rewards: NDArray[np.float64] | None = None
    ids: Sequence[Hashable] = ()
    terminated: NDArray[np.bool_] | None = None
    labels: NDArray[np.int64] | None = None

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, np.require(getattr(self, name), dtype, ["C", "W"]))
        for name in "state_labels", "action_labels", "ids":
            if hasattr(getattr(self, name), "tolist"):
                object.__setattr__(self, name, getattr(self, name).tolist())
        if not len(self.ids):
            object.__setattr__(self, "ids", range(self.offsets.size - 1))
        self._check_shapes()
        self._check_values()

    @classmethod
    def from_sequences(
        cls,
        states: Iterable[Any],
        actions: Iterable[Any] | None = None,
        rewards: Iterable[Any] | None = None,
        *,
        ids: Iterable[Hashable] | None = None,
        terminated: ArrayLike | None = None,
    ) -> Self:
        """Build from one sequence a trajectory, or from 2-D arrays. States and actions are any hashables."""
        flat_states, sizes = flatten(states, "states")
        names = range(len(sizes)) if ids is None else list(ids)
        if len(names) != len(sizes):
            raise ValueError(f"got {len(names)} ids for {len(sizes)} trajectories")
        if not sizes.all():
            raise ValueError(f"trajectory {names[sizes.argmin()]!r} has no states")
        state_codes, state_labels = encode(flat_states, sizes, names, "state")
        action_codes, action_labels = None, list[Hashable]()
        if actions is not None:
            flat_actions = _one_a_step(actions, sizes, names, "actions")
            action_codes, action_labels = encode(flat_actions, sizes - 1, names, "action")
        return cls(
            state_codes,
            offsets_of(sizes),
            state_labels,
            action_codes,
            action_labels,
            None if rewards is None else np.array(_one_a_step(rewards, sizes, names, "rewards"), float),
            names,
            None if terminated is None else np.asarray(terminated),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return (
            f"Trajectories({len(self):,} trajectories, {len(self.states) - len(self):,} steps, "
            f"{len(self.state_labels):,} states, {len(self.action_labels):,} actions, "
            f"{'no' if self.rewards is None else 'with'} rewards)"
        )

    @property
    def lengths(self) -> NDArray[np.int64]:
        """(N,) the number of steps T_n, one less than the number of states."""
        return np.diff(self.offsets) - 1

    def sequence(self, n: int) -> list[Hashable]:
        """The states of trajectory `n`, as labels."""
        n = range(len(self))[n]
        return [self.state_labels[code] for code in self.states[self.offsets[n] : self.offsets[n + 1]]]

    def take(self, indices: ArrayLike | slice) -> Self:
        """The trajectories picked by indices, a mask or a slice. Codes keep their meaning."""
        picked = np.atleast_1d(np.arange(len(self))[indices])  # type: ignore[index]
        starts, lengths = self.offsets[picked], self.lengths[picked]
        steps = ranges(starts - picked, lengths)
        return type(self)(
            self.states[ranges(starts, lengths + 1)],
            offsets_of(lengths + 1),
            self.state_labels,
            None if self.actions is None else self.actions[steps],
            self.action_labels,
            None if self.rewards is None else self.rewards[steps],
            [self.ids[n] for n in picked.tolist()],
            None if self.terminated is None else self.terminated[picked],
            None if self.labels is None else self.labels[picked],
        )

    def _check_shapes(self) -> None:
        if self.offsets.ndim != 1 or not self.offsets.size or self.offsets[0] or (self.lengths < 0).any():
            raise ValueError("offsets must start at 0 and rise: each trajectory has at least one state")
        count, size = len(self), int(self.offsets[-1])
        steps = size - count
        sizes = {"states": size, "actions": steps, "rewards": steps, "terminated": count, "labels": count}
        for name, expected in sizes.items():
            array = getattr(self, name)
            if array is not None and array.shape != (expected,):
                raise ValueError(f"{name} must have shape ({expected},), got {array.shape}")
        if len(self.ids) != count:
            raise ValueError(f"got {len(self.ids)} ids for {count} trajectories")

    def _check_values(self) -> None:
        # Compiled loops index by these codes without checking bounds.
        for name, codes, labels in (
            ("states", self.states, self.state_labels),
            ("actions", self.actions, self.action_labels),
        ):
            if codes is not None and codes.size and not 0 <= codes.min() <= codes.max() < len(labels):
                raise ValueError(f"{name} must be codes into their {len(labels)} labels")
        if self.rewards is not None and not (finite := np.isfinite(self.rewards)).all():
            n = int(np.searchsorted(np.cumsum(self.lengths), finite.argmin(), side="right"))
            raise ValueError(f"trajectory {self.ids[n]!r} has a reward that is missing, NaN or infinite")


def as_trajectories(data: Any) -> Trajectories:
    """Accept `Trajectories`, a 2-D array, sequences (in a list, or in a dict by id) or Minari's episodes."""
    if isinstance(data, Trajectories):
        return data
    if isinstance(data, str | os.PathLike) or hasattr(data, "columns"):
        raise ValueError("read a file or DataFrame with latent_gym.read_trajectories first")
    if isinstance(data, Mapping):
        return Trajectories.from_sequences(data.values(), ids=data)
    if isinstance(data, np.ndarray) and data.ndim > 1:
        return Trajectories.from_sequences(data)
    if hasattr(data, "observations"):
        data = [data]
    if not isinstance(data, Iterable):
        raise ValueError(f"expected trajectories, a 2-D array or a list of sequences, got {data!r}")
    items = list(data)
    if items and all(hasattr(item, "observations") for item in items):
        return _from_episodes(items)
    return Trajectories.from_sequences(items)


def _from_episodes(episodes: list[Any]) -> Trajectories:
    def field(name: str) -> list[Any] | None:
        values = [getattr(episode, name, None) for episode in episodes]
        lacking = [n for n, value in enumerate(values) if value is None]
        if 0 < len(lacking) < len(values):
            raise ValueError(f"episode {lacking[0]} has no {name}, though other episodes do")
        return None if lacking else values

    actions, terminations = field("actions"), field("terminations")
    return Trajectories.from_sequences(
        episode_steps([episode.observations for episode in episodes], "observations"),
        None if actions is None else episode_steps(actions, "actions"),
        field("rewards"),
        ids=field("id"),
        terminated=None if terminations is None else [any(flags[-1:]) for flags in terminations],
    )


def _one_a_step(
    sequences: Iterable[Any], sizes: NDArray[np.int64], ids: Sequence[Hashable], what: str
) -> NDArray[Any] | list[Any]:
    flat, counts = flatten(sequences, what)
    if len(counts) != len(sizes):
        raise ValueError(f"got states for {len(sizes)} trajectories and {what} for {len(counts)}")
    if (wrong := counts != sizes - 1).any():
        n = int(wrong.argmax())
        raise ValueError(
            f"trajectory {ids[n]!r} has {sizes[n]} states and {counts[n]} {what}; "
            f"each step between two states needs one, which makes {sizes[n] - 1}"
        )
    return flat
