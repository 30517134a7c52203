"""Choosing features from their correlations with the class and with each other."""

import numpy as np
from sklearn.linear_model import lars_path_gram

from oncofusion.record import Array


def least_redundant(relevance: Array, correlations: Array, count: int) -> list[int]:
    """mRMR: each next feature has the most relevance, less its mean overlap with those before."""
    chosen: list[int] = []
    overlap = np.zeros(len(relevance))
    left = np.abs(relevance)
    for _ in range(min(count, len(relevance))):
        chosen.append(int(np.argmax(left - overlap / max(1, len(chosen)))))
        overlap += np.abs(correlations[chosen[-1]])
        left[chosen[-1]] = -np.inf
    return chosen


def lasso(relevance: Array, correlations: Array, patients: float) -> Array:
    """The coefficients on the LASSO's path that have the lowest AIC."""
    steady = correlations + 1e-3 * np.eye(len(relevance))
    path = lars_path_gram(relevance, steady, n_samples=1, method="lasso")[2][:, 1:]
    if not path.size:
        return relevance
    unexplained = 1 - 2 * relevance @ path + np.einsum("ia,ij,ja->a", path, steady, path)
    return path[
        :, np.argmin(patients * np.log(unexplained.clip(1e-3)) + 2 * np.count_nonzero(path, axis=0))
    ]


def backward_aic(line: Array, hessian: Array) -> Array:
    """Which features stay. One goes while its Wald statistic is under 2, which lowers the AIC."""
    kept = np.ones(len(line), bool)
    covariance = np.linalg.inv(hessian)
    line = line.copy()
    while kept.sum() > 1:
        wald = np.where(kept, line**2 / np.diag(covariance).clip(1e-12), np.inf)
        weakest = np.argmin(wald)
        if wald[weakest] >= 2:
            break
        shift = covariance[weakest] / covariance[weakest, weakest]
        line = line - shift * line[weakest]
        covariance = covariance - np.outer(shift, covariance[weakest])
        kept[weakest] = False
    return kept
