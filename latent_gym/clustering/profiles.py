"""Each cluster as its members show it: size, distinctive behaviour and typical trajectories."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latent_gym.clustering.contrasts import Contrast, Floats, Ints, compare_means, compare_shares
from latent_gym.data.trajectories import Trajectories

_TRAITS = 6
_EXAMPLES = 3
_EXAMPLE_RUNS = 30
_GRID_STATES = 12
_LEAST_GRID_COVERAGE = 0.5


class Trait(NamedTuple):
    """One line of a contrast. Parts that do not apply are None."""

    kind: str
    state: Hashable
    action: Hashable
    next_state: Hashable
    times: int
    inside: float
    outside: float
    evidence: float


class Example(NamedTuple):
    """A trajectory's first runs of equal states, as (state, repeats), and how many states follow them."""

    id: Hashable
    runs: list[tuple[Hashable, int]]
    left_out: int


@dataclass(frozen=True)
class Profile:
    """One cluster. `traits` are by kind; `grid` holds the chances of moves among `Clusters.grid_states`."""

    number: int
    size: int
    median_length: float
    certainty: float
    mean_return: float | None
    traits: dict[str, list[Trait]]
    examples: list[Example]
    grid: list[list[float]]

    @property
    def headline(self) -> Trait | None:
        """The trait with the most evidence. Visits come last, since the other kinds cause them."""
        firsts = [found[0] for found in self.traits.values()]
        return max(firsts, key=lambda trait: (trait.kind != "visits", trait.evidence), default=None)


class Clusters:
    """Trajectories, each counted in its likeliest cluster, from (N, K) `probabilities`."""

    def __init__(self, data: Trajectories, probabilities: Floats) -> None:
        self.data = data
        self.labels, self.certainty = probabilities.argmax(axis=1), probabilities.max(axis=1)
        self._n_actions = max(1, len(data.action_labels))
        self._contrasts = dict(self._compare())
        self.grid_states = self._commonest_states()
        self._returns = None
        if data.rewards is not None:
            self._returns = np.bincount(
                np.repeat(np.arange(len(data)), data.lengths), data.rewards, len(data)
            )

    def label_table(self) -> pd.DataFrame:
        """A row a trajectory."""
        ids = np.fromiter(self.data.ids, object, len(self.data))
        return pd.DataFrame({"id": ids, "cluster": self.labels, "probability": self.certainty.round(6)})

    def transition_table(self) -> pd.DataFrame:
        """A row for each transition seen in each cluster."""
        moves, data = self._contrasts["moves"], self.data
        states, actions = np.divmod(moves.situations, self._n_actions)
        columns = {"cluster": moves.clusters, "state": _named(states, data.state_labels)}
        if data.actions is not None:
            columns["action"] = _named(actions, data.action_labels)
        columns |= {"next_state": _named(moves.outcomes, data.state_labels), "count": moves.counts}
        return pd.DataFrame(columns | {"share": moves.inside.round(6)}).sort_values("cluster", kind="stable")

    def profiles(self) -> list[Profile]:
        """The clusters that have members, by number."""
        return [self._profile(number) for number in np.unique(self.labels).tolist()]

    def _compare(self) -> Iterator[tuple[str, Contrast]]:
        data, labels = self.data, self.labels.astype(np.int16)
        by_step = np.repeat(labels, data.lengths)
        sources = np.delete(data.states, data.offsets[1:] - 1)
        pairs = sources if data.actions is None else sources * np.int64(self._n_actions) + data.actions
        yield "moves", compare_shares(pairs, np.delete(data.states, data.offsets[:-1]), by_step)
        yield "visits", compare_shares(0, data.states, np.repeat(labels, data.lengths + 1))
        yield "starts", compare_shares(0, data.states[data.offsets[:-1]], labels)
        if data.actions is not None:
            yield "actions", compare_shares(sources, data.actions, by_step)
        if data.rewards is not None:
            yield "rewards", compare_means(pairs, data.rewards, by_step)

    def _profile(self, number: int) -> Profile:
        members = np.flatnonzero(self.labels == number)
        lengths = self.data.lengths[members]
        traits = {
            kind: [self._trait(kind, entry) for entry in contrast.strongest(number, _TRAITS)]
            for kind, contrast in self._contrasts.items()
        }
        return Profile(
            number,
            len(members),
            float(np.median(lengths)),
            float(self.certainty[members].mean()),
            None if self._returns is None else float(self._returns[members].mean()),
            {kind: found for kind, found in traits.items() if found},
            self._examples(members, lengths),
            self._grid(number),
        )

    def _trait(self, kind: str, entry: int) -> Trait:
        contrast, states, actions = self._contrasts[kind], self.data.state_labels, self.data.action_labels
        situation, outcome = int(contrast.situations[entry]), int(contrast.outcomes[entry])
        figures = [
            each[entry].item()
            for each in (contrast.counts, contrast.inside, contrast.outside, contrast.evidence)
        ]
        if kind in ("visits", "starts"):
            return Trait(kind, states[outcome], None, None, *figures)
        if kind == "actions":
            return Trait(kind, states[situation], actions[outcome], None, *figures)
        state, action = divmod(situation, self._n_actions)
        following = states[outcome] if kind == "moves" else None
        return Trait(kind, states[state], actions[action] if actions else None, following, *figures)

    def _examples(self, members: Ints, lengths: Ints) -> list[Example]:
        """Of the surer half of the members, different ones whose lengths are nearest to the median."""
        certainty = self.certainty[members]
        order = np.lexsort((np.abs(lengths - max(1, np.median(lengths))), certainty < np.median(certainty)))
        examples: dict[tuple[Hashable, ...], Example] = {}
        for n in members[order[:100]].tolist():
            states = self.data.sequence(n)
            groups = itertools.islice(itertools.groupby(states), _EXAMPLE_RUNS)
            runs = [(state, len(list(run))) for state, run in groups]
            examples.setdefault(
                tuple(runs), Example(self.data.ids[n], runs, len(states) - sum(r for _, r in runs))
            )
            if len(examples) == _EXAMPLES:
                break
        return list(examples.values())

    def _commonest_states(self) -> list[int]:
        """The states for a small grid of transitions, or none if most steps would fall outside it."""
        visits, moves = self._contrasts["visits"], self._contrasts["moves"]
        counts = np.bincount(visits.outcomes, visits.counts)
        common = np.sort(np.argsort(-counts, kind="stable")[: min(_GRID_STATES, np.count_nonzero(counts))])
        is_inside = np.isin(moves.situations // self._n_actions, common) & np.isin(moves.outcomes, common)
        return (
            list(common.tolist())
            if moves.counts[is_inside].sum() >= _LEAST_GRID_COVERAGE * moves.counts.sum()
            else []
        )

    def _grid(self, number: int) -> list[list[float]]:
        moves, grid = self._contrasts["moves"], []
        own = np.flatnonzero(moves.clusters == number)
        sources = moves.situations[own] // self._n_actions
        for state in self.grid_states:
            leaving = own[sources == state]
            counts = np.bincount(moves.outcomes[leaving], moves.counts[leaving], len(self.data.state_labels))
            grid.append((counts[self.grid_states] / max(1, counts.sum())).tolist())
        return grid


def _named(codes: Ints, labels: Sequence[Hashable]) -> NDArray[Any]:
    return np.fromiter(labels, object, len(labels))[codes]
