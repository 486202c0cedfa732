"""The experience seen through a partition of the ids into states."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latent_agents.tabular.counts import ACTION, COUNT, END, SOURCE, TARGET, Counts, Floats, Ints, grown
from latent_agents.tabular.experience import Experience
from latent_agents.tabular.model import Bools, Model, estimate_model


class Pooling:
    """Each id's state, and the counts between states, kept level with the counts between ids.

    Attributes:
        states: by id.
        pending: steps not yet counted, four numbers each: id, action, next id or `END`, reward.
    """

    def __init__(self, experience: Experience, labels: Ints, masks: Bools | None = None) -> None:
        names = _in_order_of_first_sight(labels)
        self.states: list[int] = names.tolist()
        self.n_states = int(names.max(initial=-1)) + 1
        self.pending: list[float] = []
        self._experience, self._names = experience, names
        experience.make_room(len(names))
        self._counts = experience.counts.renamed(names)
        self._n_actions = self._counts.visits.shape[1]
        self._n_named = len(names)
        # By id, and by state, the actions that a mask has allowed. A row of False has met no mask.
        self.masks = np.zeros((0, self._n_actions), np.bool_) if masks is None else masks[: len(names)]
        self._state_masks = np.zeros((self.n_states if len(self.masks) else 0, self._n_actions), np.bool_)
        np.logical_or.at(self._state_masks, names[: len(self.masks)], self.masks)
        self._likeliest = _likeliest_pooled_successors(self._counts, np.bincount(names))

    def add_id(self, pair: int | None = None) -> None:
        """Give the next id a state: the likeliest outcome of `pair` if that pools ids, or else a new one."""
        state = self._likeliest.get(pair, self.n_states)
        self.states.append(state)
        self.n_states += state == self.n_states

    def note_mask(self, identity: int, mask: Bools) -> None:
        """Remember that these actions were on offer."""
        self.masks, self._state_masks = (
            grown(self.masks, identity + 1),
            grown(self._state_masks, self.n_states),
        )
        self.masks[identity] |= mask
        self._state_masks[self.states[identity]] |= mask

    @property
    def experience(self) -> Experience:
        """The counts between ids."""
        self._count_pending()
        return self._experience

    @property
    def counts(self) -> Counts:
        """The counts between states."""
        self._count_pending()
        return self._counts

    def model(self) -> Model:
        """The estimated MDP over the states."""
        offered = np.ones((self.n_states, self._n_actions), np.bool_)
        if len(masks := self._state_masks[: self.n_states]):
            offered[: len(masks)] = masks | ~masks.any(axis=1, keepdims=True)
        return estimate_model(self.counts, offered, self._experience.reward_range)

    def add_steps(self, steps: Floats) -> None:
        """Count many steps at once, as rows of four numbers."""
        self._count_pending()
        self._counts.add(*self._experience.add(steps, len(self.states)), self._names)

    def _count_pending(self) -> None:
        if self._n_named < len(self.states):
            self._names = grown(self._names, len(self.states))
            self._names[self._n_named : len(self.states)] = self.states[self._n_named :]
            self._n_named = len(self.states)
            self._counts.make_room(self.n_states)
            self._experience.make_room(len(self.states))
        if self.pending:
            steps = np.array(self.pending, np.float64).reshape(-1, 4)
            self.pending.clear()
            self.add_steps(steps)

    def get_state(self) -> dict[str, Any]:
        """All that `from_state` needs."""
        return {
            "experience": self.experience.get_state(),
            "states": np.array(self.states, np.int64),
            "counts": self.counts.get_state(),
            "masks": self.masks,
            "likeliest": np.array(list(self._likeliest.items()), np.int64).reshape(-1, 2),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Pooling":
        """The pooling that `get_state` described."""
        experience = Experience(state["masks"].shape[1])
        experience.set_state(state["experience"])
        restored = cls(experience, state["states"], state["masks"])
        restored._counts = Counts(restored._n_actions)  # Pooling afresh would round the sums differently.
        restored._counts.make_room(restored.n_states)
        restored._counts.set_state(state["counts"])
        restored._likeliest = dict(state["likeliest"].tolist())
        return restored


def _in_order_of_first_sight(labels: Ints) -> Ints:
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[inverse]


def _likeliest_pooled_successors(counts: Counts, sizes: Ints) -> dict[int | None, int]:
    """By pair, its commonest next state, where that state holds several ids."""
    edges = counts.edges[counts.statistics[:, COUNT].argsort(kind="stable")]
    edges = edges[(edges[:, TARGET] != END) & (sizes[edges[:, TARGET]] > 1)]
    pairs = edges[:, SOURCE] * counts.visits.shape[1] + edges[:, ACTION]
    return dict(zip(pairs.tolist(), edges[:, TARGET].tolist(), strict=True))
