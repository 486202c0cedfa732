"""The default decoder: a local search for the partition with the greatest evidence."""

from dataclasses import dataclass

import numpy as np

from latent_agents.tabular.counts import Ints
from latent_agents.tabular.decoders.evidence import Partition
from latent_agents.tabular.decoders.graph import Graph
from latent_agents.tabular.decoders.moves import move_nodes
from latent_agents.tabular.decoders.spectral import spectral_labels
from latent_agents.tabular.experience import Experience


@dataclass(frozen=True)
class EvidenceSearch:
    spectral_start: bool = True
    singleton_start: bool = True
    splits: bool = True

    def __call__(self, experience: Experience, states: Ints, rng: np.random.Generator) -> Ints:
        ids = Graph.of_ids(experience, len(states))
        best = _refined(ids, Partition.of(ids, states), rng)

        def better(labels):
            return max(best, _refined(ids, Partition.of(ids, labels), rng), key=lambda each: each.evidence)

        if self.spectral_start:
            best = better(spectral_labels(ids, len(best), rng))
        if self.singleton_start:
            if len(ids) <= 8 * len(best) or Partition(np.arange(len(ids)), ids).evidence > best.evidence:
                best = better(np.arange(len(ids)))
        if self.splits:
            best = better(2 * best.labels + rng.integers(2, size=len(ids)))
        return best.labels


def _refined(ids: Graph, partition: Partition, rng: np.random.Generator) -> Partition:
    for _ in range(25):
        for _ in range(4):
            labels, gains = move_nodes(ids, partition.labels, partition, rng.permutation(len(ids)))
            if gains.any():
                partition = Partition.of(ids, labels)
            if np.count_nonzero(gains) <= 0.005 * len(ids):
                break
        own = np.arange(len(partition))
        gains = move_nodes(partition.states, own, partition, own, apply=False)[1]
        if not gains.any():
            break
        order = np.argsort(-gains)[: min(np.count_nonzero(gains), len(partition) // 2)]
        partition = Partition.of(
            ids, move_nodes(partition.states, own, partition, order)[0][partition.labels]
        )
    return partition
