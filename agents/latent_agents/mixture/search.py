"""The search for the best clustering, with the number of clusters given or not."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.crossfit import CrossFit
from latent_agents.mixture.laws import Floats
from latent_agents.mixture.moves import merges, split_all
from latent_agents.mixture.starts import first_shares, occupancy_embedding, residual_embedding
from latent_agents.mixture.sweeps import Clusters

FIRST_SHRINKAGE = {"start": 256.0, "policy": 16.0, "transition": 16.0, "reward": 4.0, "end": 4.0}
_MOST_SWEEPS = 60
_SWEEPS_BEFORE_MERGING = 15
_TOLERANCE = 1e-3
_MARGIN = 2.0


@dataclass(frozen=True)
class Clustering:
    """(N, K) shares, each family's shrinkage, and (N,) cross-fitted log-likelihoods."""

    shares: Floats
    shrinkage: Floats
    scores: Floats

    @property
    def size(self) -> int:
        return int(self.shares.shape[1])

    @property
    def score(self) -> float:
        return float(self.scores.sum())

    def beats(self, other: "Clustering") -> bool:
        """More clusters must gain two standard errors and a margin; as many must gain the margin."""
        if self.size < other.size:
            return not other.beats(self)
        gains = self.scores - other.scores
        noise = 2 * gains.std() * np.sqrt(len(gains)) if self.size > other.size else 0.0
        return bool(gains.sum() > noise + _MARGIN)


class Search:
    """Proposes clusterings of `counts` and keeps the best by cross-fitting.

    Attributes:
        tried: the best score met for each number of clusters.
    """

    def __init__(self, counts: Counts, rng: np.random.Generator, log_level: int = logging.INFO) -> None:
        self._counts, self._rng, self._log_level = counts, rng, log_level
        self._first_shrinkage = np.array([FIRST_SHRINKAGE[family] for family in counts.families])
        self.tried: dict[int, float] = {}

    def with_size(self, size: int) -> Clustering:
        """The best clustering found with `size` clusters."""
        if size == 1:
            return self.single()
        best = self._best(self._fresh(size, self._first_shrinkage), self._first_shrinkage)
        for _ in range(size):
            pool = self._split(best)
            rival = self.judged(self._merged(pool, size, best.shrinkage), best.shrinkage)
            if not rival.beats(best):
                break
            best = rival
        return best

    def any_size(self, most: int, guess: Floats | None = None) -> Clustering:
        """The best clustering found with up to `most` clusters, growing from the shares `guess` or from one cluster."""
        best = self.single() if guess is None else self._trimmed(self.judged(guess, self._first_shrinkage), 1)
        while rival := next((each for each in self._larger(best, most) if each.beats(best)), None):
            best = self._trimmed(rival, best.size + 1)
        return best

    def single(self) -> Clustering:
        return self.judged(np.ones((len(self._counts), 1)), np.full(len(self._first_shrinkage), 1024.0))

    def judged(self, shares: Floats, shrinkage: Floats) -> Clustering:
        """Settle the shares, tune the shrinkage, and score."""
        for _ in range(3):
            shares = self._settled(shares, shrinkage, _MOST_SWEEPS)
            before = shrinkage
            shrinkage, scores = CrossFit(self._counts, shares, shrinkage).tuned(shrinkage)
            if np.array_equal(before, shrinkage):
                break
        found = Clustering(shares, shrinkage, scores)
        if found.size not in self.tried:
            logging.getLogger("latent_gym").log(
                self._log_level, "Tried K = %d on %s trajectories.", found.size, f"{len(shares):,}"
            )
        self.tried[found.size] = max(found.score, self.tried.get(found.size, -np.inf))
        return found

    def _larger(self, best: Clustering, most: int) -> Iterator[Clustering]:
        """Rivals to `best`, the likeliest winner first."""
        if best.size >= most:
            return
        shrinkage = best.shrinkage if best.size > 1 else self._first_shrinkage
        if best.size > 1:
            pool = self._split(best)
            yield self.judged(self._merged(pool, best.size + 1, shrinkage, most), shrinkage)
        yield self._best(self._fresh(best.size + 1, shrinkage, most), shrinkage)

    def _trimmed(self, best: Clustering, fewest: int) -> Clustering:
        while best.size > fewest:
            rival = self.judged(self._merged(best.shares, best.size - 1, best.shrinkage), best.shrinkage)
            if not rival.beats(best):
                break
            best = rival
        return best

    def _best(self, starts: Iterator[Floats], shrinkage: Floats) -> Clustering:
        best = self.judged(next(starts), shrinkage)
        for shares in starts:
            rival = self.judged(shares, best.shrinkage)
            best = rival if rival.beats(best) else best
        return best

    def _fresh(self, size: int, shrinkage: Floats, most: int = 0) -> Iterator[Floats]:
        """Starts from both embeddings, each with `size` clusters and with more that are merged down."""
        surplus = size + max(2, size // 2)
        for embed in residual_embedding, occupancy_embedding:
            embedding = embed(self._counts, surplus - 1, self._rng)
            yield first_shares(embedding, size, self._rng)
            pool = self._settled(
                first_shares(embedding, surplus, self._rng), shrinkage, _SWEEPS_BEFORE_MERGING
            )
            yield self._merged(pool, size, shrinkage, most)

    def _split(self, best: Clustering) -> Floats:
        return self._settled(
            split_all(self._counts, best.shares, self._rng), best.shrinkage, _SWEEPS_BEFORE_MERGING
        )

    def _merged(self, shares: Floats, size: int, shrinkage: Floats, most: int = 0) -> Floats:
        """Merge down to `size` clusters, or stop at up to `most` if the evidence is against going on."""
        for gain, merged in islice(merges(self._counts, shares, shrinkage), max(0, shares.shape[1] - size)):
            if gain < 0 and shares.shape[1] <= most:
                break
            shares = merged
        return shares

    def _settled(self, shares: Floats, shrinkage: Floats, most_sweeps: int) -> Floats:
        clusters = Clusters(self._counts, shares)
        clusters.settle(shrinkage, most_sweeps, _TOLERANCE)
        return clusters.shares
