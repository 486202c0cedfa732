"""The search for the best clustering, with the number of clusters given or not."""

import logging
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.crossfit import Clustering, Shrinkage
from latent_agents.mixture.laws import Floats
from latent_agents.mixture.moves import merges, split_all
from latent_agents.mixture.starts import first_shares, occupancy_embedding, residual_embedding
from latent_agents.mixture.sweeps import Clusters

FIRST_SHRINKAGE = {"start": 256.0, "policy": 64.0, "transition": 16.0, "reward": 4.0, "end": 4.0}
_MOST_SWEEPS = 40
_SWEEPS_BEFORE_MERGING = 10
_TOLERANCE = 2e-3
_LOOK_AHEAD = 3  # Near the limit of detection, too few clusters can score worse than one.
_MOST_RETUNINGS = 3
_GAIN_TO_SETTLE_AGAIN = 10.0
_LEAST_SWEEP_FACTOR = 1 / 8


class Search:
    """Proposes clusterings of `counts` and keeps the best by cross-fitting.

    Attributes:
        tried: the best score met for each number of clusters.
    """

    def __init__(self, counts: Counts, rng: np.random.Generator, log_level: int) -> None:
        self.counts, self._rng, self._log_level = counts, rng, log_level
        self.first_shrinkage = Shrinkage(np.array([FIRST_SHRINKAGE[family] for family in counts.families]))
        self.tried: dict[int, float] = {}

    @cached_property
    def single(self) -> Clustering:
        """All in one cluster."""
        return self.judged(
            np.ones((len(self.counts), 1)), Shrinkage(np.full(len(self.counts.families), 1024.0))
        )

    def with_size(self, size: int) -> Clustering:
        """The best clustering found with `size` clusters."""
        if size == 1:
            return self.single
        best = self._sharpened(self._fresh(size, self.first_shrinkage))
        for _ in range(size):
            rival = self._rival(best, self._merged(self._split(best), size, best.shrinkage))
            if rival is None or not rival.beats(best):
                break
            best = rival
        return best

    def any_size(self, most: int, guess: Floats | None = None) -> Clustering:
        """The best found with up to `most` clusters, growing from the shares `guess` or from one."""
        best = self.single
        if guess is not None and guess.shape[1] > 1:
            best = self._trimmed(self.refined(guess), 1)
        while rival := next((each for each in self._larger(best, most) if self._prefers(each, best)), None):
            best = self._trimmed(self._sharpened(rival), best.size + 1)
        return best

    def refined(self, guess: Floats) -> Clustering:
        """The clustering nearest to the shares `guess`."""
        return self._sharpened(self.judged(guess, self.first_shrinkage))

    def judged(self, shares: Floats, shrinkage: Shrinkage) -> Clustering:
        """Settle the shares, tune the shrinkage, and score."""
        for _ in range(_MOST_RETUNINGS):
            untuned = Clustering.of(self.counts, self._settled(shares, shrinkage, _MOST_SWEEPS), shrinkage)
            found = untuned.tuned()
            shares, shrinkage = found.shares, found.shrinkage
            if found.score < untuned.score + _GAIN_TO_SETTLE_AGAIN:
                break
        if found.size not in self.tried:
            message = f"Tried K = {found.size} on {len(shares):,} trajectories."
            logging.getLogger("latent_gym").log(self._log_level, message)
        self.tried[found.size] = max(found.score, self.tried.get(found.size, -np.inf))
        return found

    def _prefers(self, larger: Clustering, smaller: Clustering) -> bool:
        return larger.beats(smaller, significantly=True) and larger.is_worth_its_size(smaller, self.single)

    def _larger(self, best: Clustering, most: int) -> Iterator[Clustering]:
        """Rivals to `best`, the likeliest winner first."""
        if 1 < best.size < most:
            yield self.judged(
                self._merged(self._split(best), best.size + 1, best.shrinkage, most), best.shrinkage
            )
        if best.size < most:
            shrinkage = best.shrinkage if best.size > 1 else self.first_shrinkage
            for size in sorted({best.size + 1, min(best.size + _LOOK_AHEAD, most)}):
                yield self._fresh(size, shrinkage, thorough=best.size == 1 and size == 2)

    def _trimmed(self, best: Clustering, fewest: int) -> Clustering:
        while best.size > fewest:
            rival = self.judged(self._merged(best.shares, best.size - 1, best.shrinkage), best.shrinkage)
            if self._prefers(best, rival):
                break
            best = rival
        return best

    def _sharpened(self, best: Clustering) -> Clustering:
        """Sweep with less shrinkage while that pays. It does where clusters keep to regions of their own."""
        while best.size > 1 and best.shrinkage.sweep_factor > _LEAST_SWEEP_FACTOR:
            rival = self.judged(
                best.shares, best.shrinkage._replace(sweep_factor=best.shrinkage.sweep_factor / 2)
            )
            if not rival.beats(best):
                break
            best = rival
        return best

    def _fresh(self, size: int, shrinkage: Shrinkage, *, thorough: bool = True) -> Clustering:
        """The best from the spectral starts. It stops early if two lead to the same clusters."""
        starts = islice(self._starts(size, shrinkage), None if thorough else 1)
        best = self.judged(next(starts), shrinkage)
        for shares in starts:
            rival = self._rival(best, shares)
            if rival is None:
                break
            best = rival if rival.beats(best) else best
        return best

    def _starts(self, size: int, shrinkage: Shrinkage) -> Iterator[Floats]:
        """From each embedding, `size` clusters; then more of them, merged down."""
        embeddings, surplus = (residual_embedding, occupancy_embedding), size + max(2, size // 2)
        for embed in embeddings:
            yield first_shares(embed(self.counts, size - 1, self._rng), size, self._rng)
        for embed in embeddings:
            embedding = embed(self.counts, surplus - 1, self._rng)
            pool = self._settled(
                first_shares(embedding, surplus, self._rng), shrinkage, _SWEEPS_BEFORE_MERGING
            )
            yield self._merged(pool, size, shrinkage)

    def _rival(self, best: Clustering, shares: Floats) -> Clustering | None:
        """What the shares lead to, or None if that is `best` again."""
        shares = self._settled(shares, best.settled_under, _MOST_SWEEPS)
        return None if best.resembles(shares) else self.judged(shares, best.shrinkage)

    def _split(self, best: Clustering) -> Floats:
        return self._settled(
            split_all(self.counts, best.shares, self._rng), best.shrinkage, _SWEEPS_BEFORE_MERGING
        )

    def _merged(self, shares: Floats, size: int, shrinkage: Shrinkage, most: int = 0) -> Floats:
        """Merge down to `size` clusters, or stop at up to `most` if the evidence is against going on."""
        for gain, merged in islice(
            merges(self.counts, shares, shrinkage.taus), max(0, shares.shape[1] - size)
        ):
            if gain < 0 and shares.shape[1] <= most:
                break
            shares = merged
        return shares

    def _settled(self, shares: Floats, shrinkage: Shrinkage, most_sweeps: int) -> Floats:
        clusters = Clusters(self.counts, shares)
        clusters.settle(shrinkage.for_sweeps, most_sweeps, _TOLERANCE)
        return clusters.shares
