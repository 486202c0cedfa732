"""The default decoder: a local search for the partition with the greatest evidence."""

import math
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.decoders.evidence import Partition
from latent_agents.tabular.decoders.graph import Graph
from latent_agents.tabular.decoders.moves import LEAST_GAIN, move_nodes
from latent_agents.tabular.decoders.spectral import spectral_labels
from latent_agents.tabular.experience import Experience

_ROUNDS, _SWEEPS = 25, 4
_SAFE_LEAD = 8.0  # An id whose state leads by so much log evidence is not looked at twice.
_FEW_MOVES = 0.005
_AMPLE_STEPS_AN_ID = 20
_FEW_IDS_A_STATE = 8


@dataclass(frozen=True)
class EvidenceSearch:
    """Refines the current partition and a few rivals, and keeps the one with the greatest evidence.

    Attributes:
        spectral_start: try clusters of the counts' leading singular vectors.
        singleton_start: try each id alone, which keeps problems with no hidden structure safe.
        splits: try cutting the states in two.
    """

    spectral_start: bool = True
    singleton_start: bool = True
    splits: bool = True

    def __call__(self, experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
        ids = Graph.of_ids(experience, len(states))

        def challenged(holder: Partition, labels: Ints) -> Partition:
            rival = _refined(ids, Partition.of(ids, labels), rng)
            if len(rival) > len(holder):
                rival = _coarsened(ids, rival, rng)
            return max(holder, rival, key=attrgetter("evidence"))

        current, whole = Partition.of(ids, states), Partition.of(ids, np.zeros_like(states))
        if (
            2 * len(current) > len(ids) and whole.evidence > current.evidence
        ):  # Too few data to merge up from.
            current = whole
        best = _refined(ids, current, rng)
        if best is not current:
            best = max(_coarsened(ids, best, rng), whole, key=attrgetter("evidence"))
        proven = best is current and len(best) > 1 and ids.arrivals.mean() >= _AMPLE_STEPS_AN_ID
        if self.spectral_start and not proven:
            best = challenged(best, spectral_labels(ids, len(best), rng))
        if self.singleton_start:
            singletons = Partition(np.arange(len(ids)), ids)
            if len(ids) <= _FEW_IDS_A_STATE * len(best) or singletons.evidence > best.evidence:
                best = challenged(best, singletons.labels)
        if self.splits:
            best = challenged(best, 2 * best.labels + rng.integers(2, size=len(ids)))
        return best.labels


def _refined(ids: Graph, partition: Partition, rng: np.random.Generator) -> Partition:
    """Move ids and merge states while the evidence rises."""
    unsure = np.arange(len(ids))
    for _ in range(_ROUNDS):
        for _ in range(_SWEEPS):
            labels, gains = move_nodes(ids, partition.labels, partition, rng.permutation(unsure))
            unsure = unsure[gains[unsure] > -_SAFE_LEAD]
            if n_moved := np.count_nonzero(gains > LEAST_GAIN):
                partition = Partition.of(ids, labels)
            if n_moved <= _FEW_MOVES * len(ids):
                break
        merged = _merged(ids, partition, LEAST_GAIN)
        if merged is partition:
            break
        partition = merged
    return partition


def _coarsened(ids: Graph, partition: Partition, rng: np.random.Generator) -> Partition:
    """Many small states can fit the noise so well that no one merge pays, so try many merges at once."""
    while len(partition) > 1:
        coarser = _refined(ids, _merged(ids, partition, -math.inf), rng)
        if coarser.evidence <= partition.evidence + LEAST_GAIN:
            break
        partition = coarser
    return partition


def _merged(ids: Graph, partition: Partition, least_gain: float) -> Partition:
    """Merge up to half of the states into others, the most promising first."""
    own = np.arange(len(partition))
    gains = move_nodes(partition.states, own, partition, own, math.inf)[1]
    order = np.argsort(-gains)[: min(np.count_nonzero(gains > least_gain), len(partition) // 2)]
    if not len(order):
        return partition
    return Partition.of(
        ids, move_nodes(partition.states, own, partition, order, least_gain)[0][partition.labels]
    )
