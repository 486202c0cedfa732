"""The method of moments for mixtures seen through three conditionally independent views."""

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import svds

Floats = NDArray[np.float64]

MAX_COMPONENTS = 64
MAX_SYMBOLS = 1_000_000
_DENSE_UP_TO = 256
_RESTARTS = 4
_ROWS_AT_ONCE = 8192


class DegenerateViewsError(ValueError):
    """The views span fewer directions than there are components."""


class ThreeViewMixture(NamedTuple):
    """Estimates by the method of moments, which sampling noise can make slightly negative.

    Attributes:
        weights: each component's share, greatest first; they sum to 1.
        means: for each view, its mean given the component, shape (features, components).
    """

    weights: Floats
    means: tuple[Floats, Floats, Floats]


def decompose_three_views(
    view1: Any,
    view2: Any,
    view3: Any,
    n_components: int | None = None,
    *,
    weights: ArrayLike | None = None,
    seed: int | np.random.Generator | None = None,
) -> ThreeViewMixture:
    """Recover a mixture from three views that are independent given the component.

    With K_pq = E[v_p v_q'], the outer views are mapped onto the middle one: u1 = K_23 K_13^+ v1 and
    u3 = K_21 K_31^+ v3. Then E[u1 u3'] and E[u1 x u3 x v2] are weighted sums of the squares and cubes of the
    middle view's means. The first whitens the second, and only that small tensor is built and decomposed
    (Anandkumar, Ge, Hsu, Kakade and Telgarsky, 2014). In each view the means must be linearly independent.

    Args:
        view1, view2, view3: one entry a sample: integer symbols from 0, or the rows of a dense or sparse
            matrix.
        n_components: by default, the number of singular values of K_23 above the sampling noise. That rule
            is for symbols, or rows that are probabilities.
        weights: how many samples each row stands for.
        seed: fixes the result.

    Raises:
        ValueError: for views that do not match, or that span fewer than `n_components` directions.
    """
    rng = np.random.default_rng(seed)
    views = [_as_rows(view) for view in (view1, view2, view3)]
    counts = np.ones(views[0].shape[0]) if weights is None else np.asarray(weights, np.float64)
    if any((view.shape[0],) != counts.shape for view in views):
        raise ValueError(
            f"views of {[view.shape[0] for view in views]} rows do not match {counts.size} weights"
        )
    if not (np.isfinite(counts).all() and (counts >= 0).all() and counts.sum() > 0):
        raise ValueError("weights must be finite and not negative, with at least one sample")
    shares = counts / counts.sum()
    weighted = [view.T * shares for view in views[:2]]

    k13, k21, k23 = (weighted[p] @ views[q] for p, q in ((0, 2), (1, 0), (1, 2)))
    rank = _rank_above_noise(k23, counts.sum(), rng) if n_components is None else n_components
    if not 1 <= rank <= min(MAX_COMPONENTS, *(view.shape[1] for view in views)):
        raise ValueError(
            f"n_components must be from 1 to {MAX_COMPONENTS}, and no more than a view's features"
        )
    left, strengths, right = _leading_svd(k13, rank, rng)
    _require_full_rank(strengths)
    # u1 = onto1 @ (left / strengths)' v1, and u3 = onto3 @ (right / strengths)' v3.
    onto1, onto3 = k23 @ right, k21 @ left
    basis = np.linalg.qr(np.hstack([onto1, onto3]))[0]
    second_moment = (basis.T @ onto1 / strengths) @ (onto3.T @ basis)
    squares, axes = np.linalg.eigh((second_moment + second_moment.T) / 2)
    squares, axes = squares[-rank:], basis @ axes[:, -rank:]
    _require_full_rank(squares)
    whiten = axes / np.sqrt(squares)
    maps = left / strengths @ (onto1.T @ whiten), whiten, right / strengths @ (onto3.T @ whiten)
    tensor = np.zeros((rank, rank * rank))
    for start in range(0, len(shares), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        one, two, three = (view[rows] @ each for view, each in zip(views, maps, strict=True))
        tensor += (one.T * shares[rows]) @ np.einsum("ni,nj->nij", two, three).reshape(len(one), -1)
    sizes, directions = _symmetric_parts(tensor.reshape(rank, rank, rank), rng)
    middle = (axes * np.sqrt(squares)) @ directions * sizes
    outer = np.linalg.pinv(middle).T * sizes**2
    means = np.asarray(k21.T @ outer), middle, np.asarray(k23.T @ outer)
    return ThreeViewMixture(sizes**-2 / np.sum(sizes**-2), means)


def _as_rows(view: Any) -> Any:
    values: Any = sparse.csr_array(view.tocsr()) if hasattr(view, "tocsr") else np.asarray(view)
    if values.ndim == 1 and values.size and values.dtype.kind in "iu" and values.min() >= 0:
        if values.max() >= MAX_SYMBOLS:
            raise ValueError(
                f"symbols must be below {MAX_SYMBOLS:,}, got {values.max():,}; number them from 0"
            )
        return sparse.csr_array((np.ones(len(values)), values, np.arange(len(values) + 1)))
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not np.isfinite(values.sum()):
        raise ValueError("a view must be integer symbols from 0, or a matrix of finite numbers")
    return values


def _require_full_rank(values: Floats) -> None:
    if not values.min() > 1e-10 * values.max():
        raise DegenerateViewsError(f"the views span fewer than {len(values)} components")


def _leading_svd(matrix: Any, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Left vectors, values and right vectors, greatest first."""
    if min(matrix.shape) > _DENSE_UP_TO and abs(matrix).max() > 0:
        left, values, right = svds(matrix, rank, rng=rng)
    else:
        left, values, right = np.linalg.svd(sparse.coo_array(matrix).toarray(), full_matrices=False)
    order = np.argsort(-values)[:rank]
    return left[:, order], values[order].astype(np.float64), right[order].T


def _rank_above_noise(k23: Any, n_samples: float, rng: np.random.Generator) -> int:
    noise = 1.2 * sum(np.sqrt(abs(k23).sum(axis=axis).max() / n_samples) for axis in (0, 1))
    return max(1, int(np.sum(_leading_svd(k23, MAX_COMPONENTS, rng)[1] > noise)))


def _symmetric_parts(tensor: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Sizes, least first, and unit directions such that the tensor is near sum_k size_k direction_k^3."""
    from tensorly import cp_to_tensor  # Only this method needs TensorLy, which is slow to load.
    from tensorly.decomposition import parafac

    tensor = np.mean([tensor.transpose(order) for order in permutations(range(3))], axis=0)
    fits = []
    for _ in range(_RESTARTS):
        # A random slice has the directions as its eigenvectors, so that it makes a good start.
        start = np.linalg.eigh(tensor @ rng.standard_normal(len(tensor)))[1]
        fits.append(parafac(tensor, len(tensor), init=(None, [start] * 3), n_iter_max=50, l2_reg=1e-12))
    directions = min(fits, key=lambda fit: np.linalg.norm(cp_to_tensor(fit) - tensor)).factors[0]
    directions = directions / np.linalg.norm(directions, axis=0)
    cubes = np.einsum("ijk,ir,jr,kr->r", tensor, directions, directions, directions, optimize=True)
    sizes = np.linalg.lstsq((directions.T @ directions) ** 3, cubes)[0]
    order = np.argsort(np.abs(sizes))
    return np.abs(sizes)[order], (directions * np.sign(sizes))[:, order]
