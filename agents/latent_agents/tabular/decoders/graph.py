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
        edges, starts = _sort_by_source(edges.compress(edges[:, TARGET] != END, axis=0), n_ids)
        n_actions = payouts.shape[1]
        departures = np.bincount(edges[:, 0] * n_actions + edges[:, 1], edges[:, 3], n_ids * n_actions)
        arrivals = np.bincount(edges[:, 2], edges[:, 3], n_ids).astype(np.int64)
        sizes = np.ones(n_ids, np.int64)
        return cls(edges, starts, payouts, sizes, departures.astype(np.int64).reshape(n_ids, -1), arrivals)

    def __len__(self) -> int:
        return len(self.sizes)

    def pooled(self, labels: Ints) -> "Graph":
        """The graph with one node for each label 0, 1, 2, ..."""
        n_groups, n_actions = int(labels.max()) + 1, self.payouts.shape[1]
        edges = np.empty((min(len(self.edges), n_groups**2 * n_actions), 4), np.int64)
        starts, places = np.zeros(n_groups + 1, np.int64), np.full((n_groups, n_actions), -1)
        mine = self.payouts, self.sizes, self.departures, self.arrivals
        totals = [np.zeros((n_groups, *each.shape[1:]), np.int64) for each in mine]
        order = labels.argsort(kind="stable")
        _pool(
            self.edges, self.starts, self.payouts, self.sizes, labels, order, places, edges, starts, *totals
        )
        return Graph(edges[: starts[-1]], starts, *totals)

    @cached_property
    def incoming(self) -> tuple[Ints, Ints]:
        """`edges` and `starts` with every edge reversed."""
        return _sort_by_source(self.edges.take([2, 1, 0, 3], axis=1), len(self))


def _sort_by_source(edges: Ints, n_nodes: int) -> tuple[Ints, Ints]:
    ordered, starts = np.empty_like(edges), np.zeros(n_nodes + 2, np.int64)
    _counting_sort(edges, ordered, starts)
    return ordered, starts[:-1]


@lean_kernel
def _counting_sort(edges: Ints, ordered: Ints, starts: Ints) -> None:
    for edge in range(len(edges)):
        starts[edges[edge, 0] + 2] += 1
    for node in range(2, len(starts)):
        starts[node] += starts[node - 1]
    for edge in range(len(edges)):
        place = starts[edges[edge, 0] + 1]
        starts[edges[edge, 0] + 1] += 1
        for column in range(4):
            ordered[place, column] = edges[edge, column]


@lean_kernel
def _pool(
    node_edges: Ints,
    node_starts: Ints,
    node_payouts: Ints,
    node_sizes: Ints,
    labels: Ints,
    order: Ints,
    places: Ints,
    edges: Ints,
    starts: Ints,
    payouts: Ints,
    sizes: Ints,
    departures: Ints,
    arrivals: Ints,
) -> None:
    """Fill the last six arrays, taking the nodes in the `order` of their labels."""
    kept = 0
    for node in order:
        group = labels[node]
        for edge in range(node_starts[node], node_starts[node + 1]):
            action, target, count = node_edges[edge, 1], labels[node_edges[edge, 2]], node_edges[edge, 3]
            departures[group, action] += count
            arrivals[target] += count
            if places[target, action] >= starts[group]:
                edges[places[target, action], 3] += count
            else:
                places[target, action] = kept
                edges[kept, 0], edges[kept, 1], edges[kept, 2], edges[kept, 3] = group, action, target, count
                kept += 1
        starts[group + 1] = kept
        sizes[group] += node_sizes[node]
        for action in range(payouts.shape[1]):
            for kind in range(payouts.shape[2]):
                payouts[group, action, kind] += node_payouts[node, action, kind]
