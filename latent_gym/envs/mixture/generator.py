"""Labelled trajectories in bulk, under a mixture's behaviour policies."""

import numpy as np
from numpy.typing import ArrayLike

from latent_gym.data.sequences import offsets_of
from latent_gym.data.trajectories import Trajectories
from latent_gym.mdp import MixtureMDP
from latent_gym.mdp.checks import Indices, whole_number, within_limit
from latent_gym.mdp.sampling import RowSampler

MAX_STATES_GENERATED = 500_000_000
_CHUNK = 8_192  # Trajectories that run side by side; few enough for the processor's cache.


class TrajectoryGenerator:
    """Draws a step's action, successor and reward together, as one entry of the joint model's outcomes."""

    def __init__(self, model: MixtureMDP) -> None:
        self._model = model
        successors, probabilities, rewards = model.joint.outcomes
        chances = probabilities * model.policies.reshape(-1, model.n_actions, 1)
        self._starts = RowSampler(model.joint.start)
        self._entries = RowSampler(chances.reshape(len(chances), -1))
        self._shown = (successors % model.n_states).astype(np.int32)
        self._columns = {}  # For each of the optional fields of `Trajectories`, its value at each entry.
        if model.n_actions > 1:
            self._columns["actions"] = np.indices(successors.shape, np.int32)[1]
        if rewards[chances > 0].any():
            self._columns["rewards"] = rewards

    def generate(self, n_trajectories: int, length: ArrayLike, rng: np.random.Generator) -> Trajectories:
        """Trajectories of `length` steps, or fewer where one reaches a terminal state."""
        lengths = _checked_lengths(n_trajectories, length)
        firsts = self._starts.draw(np.zeros_like(lengths), rng)
        labels, first_shown = np.divmod(firsts, self._model.n_states)
        states = np.empty(lengths.sum() + len(lengths), np.int32)
        columns = {name: np.empty(lengths.sum(), values.dtype) for name, values in self._columns.items()}
        filled = 0
        for first in range(0, len(lengths), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            entries, lengths[chunk] = self._run(firsts[chunk], lengths[chunk], rng)
            shown = np.insert(self._shown.take(entries), offsets_of(lengths[chunk])[:-1], first_shown[chunk])
            states[filled + first :][: len(shown)] = shown
            for name, values in self._columns.items():
                columns[name][filled:][: len(entries)] = values.take(entries)
            filled += len(entries)
        offsets, terminal = offsets_of(lengths + 1), self._model.joint.terminal
        return Trajectories(
            states[: offsets[-1]],
            offsets,
            range(self._model.n_states),
            columns["actions"][:filled] if "actions" in columns else None,
            range(self._model.n_actions) if "actions" in columns else (),
            columns["rewards"][:filled] if "rewards" in columns else None,
            terminated=terminal[labels * self._model.n_states + states[offsets[1:] - 1]]
            if terminal.any()
            else None,
            labels=labels,
        )

    def _run(self, states: Indices, lengths: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
        """The entries drawn, trajectory after trajectory, and the number of steps that each one made."""
        joint = self._model.joint
        may_terminate, stopping_times = joint.terminal.any(), set(np.unique(lengths).tolist())
        entries, made = np.full(lengths.sum(), -1), lengths.copy()
        running, cursors = np.arange(len(states)), offsets_of(lengths)[:-1]
        for step in range(lengths.max()):
            if may_terminate or step in stopping_times:
                going = (lengths[running] > step) & ~joint.terminal[states]
                made[running[~going]] = step
                running, cursors, states = running[going], cursors[going], states[going]
                if not len(running):
                    break
            entries[cursors] = drawn = self._entries.draw(states, rng)
            states = joint.outcomes.successors.take(drawn)
            cursors += 1
        return entries[entries >= 0] if may_terminate else entries, made


def _checked_lengths(n_trajectories: int, length: ArrayLike) -> Indices:
    count = whole_number("n_trajectories", n_trajectories, high=MAX_STATES_GENERATED)
    lengths = np.asarray(length)
    if lengths.shape not in ((), (count,)) or lengths.dtype.kind not in "iu" or lengths.min() < 0:
        raise ValueError(f"length must be a whole number of steps, or one for each of {count} trajectories")
    within_limit("states in all", round(count * (1 + lengths.mean())), MAX_STATES_GENERATED)
    return np.broadcast_to(lengths, count).astype(np.intp)
