"""The published distance between trajectories, from two windows of each.

The second and fourth quarters give empirical laws h1 and h2 of each row, zero where it was not visited. If
the chain mixes in the gap, their noise is independent and drops out of the products

    M = mean of h1 h2',    dist(n, m) = max over rows of <V'(h1(n) - h1(m)), V'(h2(n) - h2(m))>

where V holds the top K eigenvectors of M + M'. Kausik, Tan and Tewari (ICML 2023).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from latent_agents.mixture.events import Vocabulary
from latent_agents.mixture.laws import Floats, Ints
from latent_agents.mixture.starts import top_eigenpairs
from latent_gym.data.sequences import ranges
from latent_gym.data.trajectories import Trajectories

SUBSPACES = ("estimated", "random", "none")
_MOST_PAIRS = 500
_SHARE_OF_MEDIAN = 0.9
_WIDEST_DENSE = 400
_NOISE_MARGIN = 1.5

Distances = NDArray[np.float32]


@dataclass(frozen=True)
class WindowedRow:
    """One row's laws over the outcomes seen there, of `width` that are possible.

    Attributes:
        first, second: (N, outcomes) h1 and h2 of the trajectories to cluster.
        values, vectors: the eigenpairs of (M + M') / 2 in the other trajectories, by falling value.
        noise: minus the least eigenvalue, which would be 0 with unlimited data.
    """

    first: csr_array
    second: csr_array
    width: int
    values: Floats
    vectors: Floats
    noise: float

    def projected(self, subspace: str, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """V'h1 and V'h2."""
        if subspace == "none":
            return self.first.toarray(), self.second.toarray()
        if subspace == "random":
            basis = np.linalg.qr(rng.normal(size=(self.width, rank)))[0][: self.first.shape[1]]
        else:  # Outcomes never seen have eigenvalue 0, and rank above the negative ones.
            basis = self.vectors[:, :rank] * (self.values[:rank] > 0)
        return self.first @ basis, self.second @ basis


class Windows:
    """The windows of trajectories with two steps or more. The first `n_clustered` are those to cluster.

    Args:
        min_frequency: the least share of the windows' steps that makes a state and action frequent. None
            takes nine tenths of the share that the median step's pair has.
        most_rank: the largest subspace that will be asked for.
    """

    def __init__(
        self,
        data: Trajectories,
        vocabulary: Vocabulary,
        n_clustered: int,
        min_frequency: float | None,
        most_rank: int,
        rng: np.random.Generator,
    ) -> None:
        self._count, self._n_clustered, self._most_rank, self._rng = len(data), n_clustered, most_rank, rng
        steps, lengths = vocabulary.steps(data), data.lengths
        opens, closes = np.concatenate([lengths // 4, 3 * lengths // 4]), np.append(lengths // 2, lengths)
        picked = ranges(np.tile(lengths.cumsum() - lengths, 2) + opens, closes - opens)
        self._window_of = np.arange(2 * len(data)).repeat(closes - opens)
        pairs = vocabulary.keys("policy", steps)[picked]
        widths = vocabulary.widths
        self._outcomes = {
            "transition": (steps.next_states[picked], widths["transition"]),
            "occupancy": (pairs, widths["transition"] * widths["policy"]),
        }
        if steps.rewards is not None:
            classes = vocabulary.reward_cuts.searchsorted(steps.rewards[picked], "right")
            self._outcomes["reward"] = classes, widths["reward"]
        self._frequent = _visits_to_frequent_pairs(pairs, min_frequency)

    def rows(self, statistic: str) -> list[WindowedRow]:
        """Each frequent pair's "transition" or "reward" row, or the one row of "occupancy"."""
        outcomes, width = self._outcomes[statistic]
        groups: list[Any] = [slice(None)] if statistic == "occupancy" else self._frequent
        return [self._row(self._window_of[visits], outcomes[visits], width) for visits in groups]

    def _row(self, windows: Ints, outcomes: Ints, width: int) -> WindowedRow:
        seen, columns = np.unique(outcomes, return_inverse=True)
        count, split = self._count, self._n_clustered
        visits = np.bincount(windows, minlength=2 * count)
        laws = csr_array((1 / visits[windows], (windows, columns)), (2 * count, len(seen)))
        visitors = np.count_nonzero(visits[split:count] * visits[count + split :])
        moment: Any = laws[split:count].T @ laws[count + split :] / max(1, int(visitors))
        moment = (moment + moment.T) / 2
        if len(seen) <= _WIDEST_DENSE:
            values, vectors = (np.flip(part, -1) for part in np.linalg.eigh(moment.toarray()))
            noise = -values[-1]
        else:
            values, vectors = top_eigenpairs(moment.dot, len(seen), self._most_rank, self._rng, 1e-6)
            noise = top_eigenpairs((-moment).dot, len(seen), 1, self._rng)[0][0]
        values, vectors = values[: self._most_rank], vectors[:, : self._most_rank].copy()
        return WindowedRow(laws[:split], laws[count : count + split], width, values, vectors, max(0, noise))


def distances(rows: list[WindowedRow], subspace: str, rank: int, rng: np.random.Generator) -> Distances:
    """(N, N) the largest product over the rows, and at least 0."""
    count = rows[0].first.shape[0]
    largest = np.zeros((count, count), np.float32)
    for row in rows:
        first, second = row.projected(subspace, rank, rng)
        own, ones = (first * second).sum(axis=1), np.ones(count)
        visitors = np.flatnonzero(first.any(axis=1) | second.any(axis=1))
        left = np.column_stack([first, second, own, ones]).astype(np.float32)
        right = np.column_stack([-second, -first, ones, own]).astype(np.float32)
        largest[visitors] = np.maximum(largest[visitors], left[visitors] @ right.T)
    return np.maximum(largest, largest.T)


def mean_squared_eigenvalues(rows: list[WindowedRow], count: int) -> Floats:
    """(count,) by rank, over the rows. Negative eigenvalues are noise, and count as 0."""
    table = np.zeros((len(rows), count))
    for line, row in zip(table, rows, strict=True):
        line[: len(row.values)] = np.maximum(row.values, 0) ** 2
    return np.asarray(table.mean(axis=0))


def rank_above_noise(rows: list[WindowedRow], most: int) -> int:
    """How many mean squared eigenvalues come before they drop to the level of the noise."""
    floor = _NOISE_MARGIN * np.mean([row.noise**2 for row in rows]) + 1e-20
    return int(np.count_nonzero(mean_squared_eigenvalues(rows, most) > floor))


def _visits_to_frequent_pairs(pairs: Ints, min_frequency: float | None) -> list[Ints]:
    order = pairs.argsort(kind="stable")
    _, starts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
    if min_frequency is None:
        least = _SHARE_OF_MEDIAN * float(np.quantile(counts, 0.5, weights=counts, method="inverted_cdf"))
    elif (least := min_frequency * len(pairs)) > counts.max():
        raise ValueError(
            f"min_frequency is {min_frequency}, but the highest frequency is {counts.max() / len(pairs):.3g}"
        )
    commonest = np.argsort(-counts, kind="stable")[:_MOST_PAIRS]
    return [order[starts[pair] :][: counts[pair]] for pair in commonest if counts[pair] >= least]
