"""Scores of a learned structure against the true one."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment


def clustering_error(true_labels: ArrayLike, labels: ArrayLike) -> float:
    """Share of items mislabelled under the best one-to-one (Hungarian) matching of the two label sets."""
    truth, found = (np.unique(np.asarray(each), return_inverse=True)[1] for each in (true_labels, labels))
    if truth.ndim != 1 or truth.shape != found.shape or not truth.size:
        raise ValueError(
            f"expected two equally long lists of labels, got shapes {truth.shape}, {found.shape}"
        )
    overlap = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(overlap, (truth, found), 1)
    return float(1 - overlap[linear_sum_assignment(overlap, maximize=True)].sum() / truth.size)
