import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial

from latent_agents.tabular.counts import END, Counts
from latent_agents.tabular.decoders.evidence import Partition
from latent_agents.tabular.decoders.graph import Graph
from latent_agents.tabular.decoders.moves import move_nodes
from latent_agents.tabular.experience import Experience

N_IDS, N_ACTIONS, N_STATES = 14, 3, 4


def sample(seed, n_steps):
    rng = np.random.default_rng(seed)
    sources = rng.integers(N_IDS, size=n_steps)
    targets = np.where(rng.random(n_steps) < 0.1, END, rng.integers(N_IDS, size=n_steps))
    steps = np.column_stack(
        [sources, rng.integers(N_ACTIONS, size=n_steps), targets, rng.integers(2, size=n_steps)]
    )
    experience = Experience(N_ACTIONS)
    experience.add(steps.astype(float), N_IDS)
    return steps, experience, rng.permutation(N_IDS) % N_STATES


def log_sequence(counts, weights):
    """The log probability of one sequence with these counts, under a Dirichlet prior."""
    if not counts.sum():
        return 0.0
    orders = math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts)
    return dirichlet_multinomial.logpmf(counts, weights, counts.sum()) - orders


def brute_evidence(steps, labels, fitted):
    """From the raw steps, with the prior weights of the partition `fitted`."""
    staying, each, _ = fitted.transition_fit.weights
    total = 0.0
    for state in range(N_STATES):
        members = np.flatnonzero(labels == state)
        arrivals = np.array([np.sum(steps[:, 2] == member) for member in members])
        total += log_sequence(arrivals, np.full(len(members), 2)) + math.lgamma(len(members))
        for action in range(N_ACTIONS):
            own = steps[(labels[steps[:, 0]] == state) & (steps[:, 1] == action)]
            successors = np.bincount(labels[own[own[:, 2] != END, 2]], minlength=N_STATES)
            total += log_sequence(successors, np.where(np.arange(N_STATES) == state, staying, each))
            payouts = np.bincount(2 * own[:, 3] + (own[:, 2] == END), minlength=4)
            total += log_sequence(payouts, np.full(4, fitted.payout_fit.weights[0]))
    return total


@pytest.mark.parametrize(("seed", "n_steps"), [(0, 60), (1, 600), (2, 20_000)])
def test_evidence_matches_scipy_up_to_a_constant(seed, n_steps):
    steps, experience, labels = sample(seed, n_steps)
    ids, gaps = Graph.of_ids(experience, N_IDS), []
    for each in labels, np.roll(labels, 1), np.sort(labels):
        partition = Partition.of(ids, each)
        gaps.append(
            partition.evidence - partition.label_fit.evidence - brute_evidence(steps, each, partition)
        )
    assert gaps == pytest.approx([gaps[0]] * 3, abs=1e-6)


@pytest.mark.parametrize(("seed", "n_steps"), [(0, 200), (1, 600), (2, 20_000)])
def test_moves_gain_what_they_claim(seed, n_steps):
    steps, experience, labels = sample(seed, n_steps)
    ids = Graph.of_ids(experience, N_IDS)
    partition = Partition.of(ids, labels)
    before, checked = brute_evidence(steps, labels, partition), 0
    for length in range(1, N_IDS):
        moved, gains = move_nodes(ids, labels, partition, np.arange(length))
        if len(set(moved)) == N_STATES > moved.max() and (gains > 0).any():
            gained = brute_evidence(steps, moved, partition) - before
            assert gains[gains > 0].sum() == pytest.approx(gained, abs=1e-4)
            checked += 1
    assert checked


def test_counts_match_a_counter_through_growth_and_pooling():
    rng = np.random.default_rng(0)
    edges = np.column_stack(
        [rng.integers(40, size=9000), rng.integers(3, size=9000), rng.integers(END, 40, 9000)]
    )
    counts, names = Counts(3), rng.integers(7, size=40)
    counts.make_room(40)
    for part in np.array_split(edges, 11):
        counts.add(part, np.ones((len(part), 4)), np.arange(40))
    for table, name in (counts, [*range(40), END]), (counts.renamed(names), [*names, END]):
        expected = Counter((name[source], action, name[target]) for source, action, target in edges)
        assert dict(zip(map(tuple, table.edges), table.statistics[:, 0], strict=True)) == expected
        assert table.visits.sum() == 9000
