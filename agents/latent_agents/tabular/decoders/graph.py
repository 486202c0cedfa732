"""Counts as a graph whose nodes are ids or groups of ids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latent_agents.compiled import lean_kernel
from latent_agents.tabular.counts import COUNT, END, TARGET, Ints
from latent_agents.tabular.experience import Experience


@dataclass(frozen=True)
class Graph:
    """Attributes:
    edges: rows of (source, action, target, count), sorted by source. Terminations are in `payouts` only.
    starts: node n's edges are `edges[starts[n]:starts[n + 1]]`.
    payouts: counts of shape (nodes, actions, kinds of payout).
    sizes: the number of ids in each node.
    departures: steps that left each node by each action and did not terminate, shape (nodes, actions).
    arrivals: steps that ended in each node.
    """

    edges: Ints
    starts: Ints
    payouts: Ints
    sizes: Ints
    departures: Ints
    arrivals: Ints

    @classmethod
    def of_ids(cls, experience: Experience, n_ids: int) -> "Graph":
        """One node for each id."""
        counts = experience.counts
        edges = np.column_stack([counts.edges, counts.statistics[:, COUNT].astype(np.int64)])
        payouts = experience.payouts[:n_ids].reshape(n_ids, counts.visits.shape[1], -1)
        payouts = payouts.compress(payouts.any(axis=(0, 1)), axis=2)
        edges = edges.compress(edges[:, TARGET] != END, axis=0)
        return _pooled(edges, payouts, np.ones(n_ids, np.int64), np.arange(n_ids))

    def __len__(self) -> int:
        return len(self.sizes)

    def pooled(self, labels: Ints) -> "Graph":
        """The graph with one node for each label 0, 1, 2, ..."""
        return _pooled(self.edges, self.payouts, self.sizes, labels)

    @cached_property
    def incoming(self) -> tuple[Ints, Ints]:
        """`edges` and `starts` with every edge reversed."""
        labels = np.arange(len(self))
        return _sort_by_source(self.edges[:, [2, 1, 0, 3]].copy(), labels, len(self))


def _pooled(edges: Ints, payouts: Ints, sizes: Ints, labels: Ints) -> Graph:
    n_groups = int(labels.max()) + 1
    edges, starts = _sort_by_source(edges, labels, n_groups)
    totals = [
        np.zeros((n_groups, *shape), np.int64) for shape in (payouts.shape[1:], (), payouts.shape[1:2], ())
    ]
    places = np.full((n_groups, payouts.shape[1]), -1)
    n_edges = _merge_repeats(edges, starts, places, payouts, sizes, labels, *totals)
    return Graph(edges[:n_edges], starts, *totals)


def _sort_by_source(edges: Ints, labels: Ints, n_groups: int) -> tuple[Ints, Ints]:
    ordered, starts = np.empty_like(edges), np.zeros(n_groups + 2, np.int64)
    _counting_sort(edges, labels, ordered, starts)
    return ordered, starts[:-1]


@lean_kernel
def _counting_sort(edges: Ints, labels: Ints, ordered: Ints, starts: Ints) -> None:
    for edge in range(len(edges)):
        starts[labels[edges[edge, 0]] + 2] += 1
    for group in range(2, len(starts)):
        starts[group] += starts[group - 1]
    for edge in range(len(edges)):
        source = labels[edges[edge, 0]]
        place = starts[source + 1]
        starts[source + 1] += 1
        ordered[place, 0], ordered[place, 1] = source, edges[edge, 1]
        ordered[place, 2], ordered[place, 3] = labels[edges[edge, 2]], edges[edge, 3]


@lean_kernel
def _merge_repeats(
    edges: Ints,
    starts: Ints,
    places: Ints,
    node_payouts: Ints,
    node_sizes: Ints,
    labels: Ints,
    payouts: Ints,
    sizes: Ints,
    departures: Ints,
    arrivals: Ints,
) -> int:
    """Sum equal edges in place and fill the last four arrays. Returns how many edges are left."""
    kept = 0
    for group in range(len(sizes)):
        first, starts[group] = starts[group], kept
        for edge in range(first, starts[group + 1]):
            action, target, count = edges[edge, 1], edges[edge, 2], edges[edge, 3]
            departures[group, action] += count
            arrivals[target] += count
            if places[target, action] >= starts[group]:
                edges[places[target, action], 3] += count
            else:
                places[target, action] = kept
                edges[kept, 0], edges[kept, 1], edges[kept, 2], edges[kept, 3] = group, action, target, count
                kept += 1
    starts[-1] = kept
    for node in range(len(labels)):
        sizes[labels[node]] += node_sizes[node]
        for action in range(payouts.shape[1]):
            for kind in range(payouts.shape[2]):
                payouts[labels[node], action, kind] += node_payouts[node, action, kind]
    return kept
