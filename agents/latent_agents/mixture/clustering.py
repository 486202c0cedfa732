"""From events to a model: search on a sample of the trajectories, then sweep over all of them."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from latent_agents.mixture.counts import Counts
from latent_agents.mixture.crossfit import Clustering
from latent_agents.mixture.events import Events
from latent_agents.mixture.laws import SHARED, Floats, Ints, Rows
from latent_agents.mixture.model import Model
from latent_agents.mixture.search import FIRST_SHRINKAGE, Search
from latent_agents.mixture.sweeps import Clusters

_MOST_SWEEPS = 100
_TOLERANCE = 1e-3
_LEAST_SAMPLE = 2000
_LEAST_SAMPLE_ENTRIES = 200_000
_SAMPLE_ENTRIES_A_COLUMN = 150
_LARGE_SAMPLE_ENTRIES = 1_000_000
_CLEAR_GAIN_A_PARAMETER = 0.1


@dataclass(frozen=True)
class Result:
    """A model, its (N, K) leave-one-out shares, and each K's cross-fitted score on the sample searched."""

    model: Model
    shares: Floats
    converged: bool
    tried: dict[int, float]


class Clusterer:
    """Finds mixtures in one set of events. The order of the trajectories has no effect.

    Attributes:
        fingerprints: (N,) equal for trajectories with equal counts.
        distinct: one trajectory for each fingerprint, in the order of these.
    """

    def __init__(
        self,
        events: Mapping[str, Events],
        pooled: Model,
        rng: np.random.Generator,
        *,
        use_policy: bool,
        log_level: int,
    ) -> None:
        self._events, self._pooled, self._rng, self._log_level = events, pooled, rng, log_level
        self._shrinkage = FIRST_SHRINKAGE | ({} if use_policy else {"policy": SHARED})
        laws = pooled.informative_laws(use_policy)
        self.fingerprints = pooled.fingerprints(events)
        by_fingerprint = self.fingerprints.argsort()
        self.distinct = by_fingerprint[Rows.of(self.fingerprints[by_fingerprint]).starts]
        self._order: Ints = rng.permutation(by_fingerprint)
        self._counts = Counts.of(events, laws, self._order)

    def with_size(self, size: int) -> Result:
        """`size` components, less those that end with no trajectory."""
        for search in self._searches():
            best = search.with_size(size)
            if size == 1 or self._is_clear(best, search):
                break
        return self._finished(best, search)

    def any_size(self, most: int, guess: Floats | None = None) -> Result:
        """As many components as cross-fitting supports. The search starts from the (N, K) shares `guess`."""
        for search in self._searches():
            best = search.any_size(most, None if guess is None else guess[self._order[: len(search.counts)]])
            if self._is_clear(best, search):
                break
        return self._finished(best, search)

    def refined(self, guess: Floats) -> Result:
        """What the (N, K) shares `guess` lead to, with no search for other clusters."""
        search = Search(self._counts, self._rng, self._log_level)
        return self._finished(search.refined(guess[self._order]), search)

    def _searches(self) -> Iterator[Search]:
        """On ever larger samples, for as long as that is affordable."""
        matrix, count = self._counts.matrix, len(self._counts)
        entries = max(_LEAST_SAMPLE_ENTRIES, _SAMPLE_ENTRIES_A_COLUMN * matrix.shape[1], matrix.nnz // 25)
        size = max(_LEAST_SAMPLE, int(matrix.indptr.searchsorted(entries)))
        while 1.5 * size < count:
            yield Search(self._counts.take(slice(size)), self._rng, self._log_level)
            if matrix.indptr[size] > _LARGE_SAMPLE_ENTRIES:
                return
            size *= 4
        yield Search(self._counts, self._rng, self._log_level)

    def _is_clear(self, best: Clustering, search: Search) -> bool:
        """Whether the clusters stand so far above the noise that more data would only refine them."""
        if search.counts is self._counts:
            return True
        free = np.count_nonzero(search.counts.pooled) - 2 * search.counts.n_rows
        gain = (best.scores - search.single.scores).mean() * len(search.counts)
        return bool(best.size > 1 and gain > _CLEAR_GAIN_A_PARAMETER * (best.size - 1) * free)

    def _finished(self, best: Clustering, search: Search) -> Result:
        counts = self._counts
        logging.getLogger("latent_gym").log(
            self._log_level, "Assigning %s trajectories to K = %d.", f"{len(counts):,}", best.size
        )
        shares = np.pad(best.shares, ((0, len(counts) - len(best.shares)), (0, 0)))
        while True:
            clusters = Clusters(counts, shares)
            converged = clusters.settle(best.shrinkage.for_sweeps, _MOST_SWEEPS, _TOLERANCE)
            shares = np.empty_like(clusters.shares)
            shares[self._order] = clusters.shares
            used = np.unique(shares[self.distinct].argmax(axis=1))
            if len(used) == shares.shape[1]:
                break
            shares = clusters.shares[:, used] / clusters.shares[:, used].sum(axis=1, keepdims=True)
        shares = shares[:, np.argsort(-shares.sum(axis=0))]
        shrinkage = self._shrinkage | dict(zip(counts.families, best.shrinkage.taus.tolist(), strict=True))
        return Result(self._pooled.divided(self._events, shares, shrinkage), shares, converged, search.tried)
