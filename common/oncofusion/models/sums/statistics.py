"""The fixed menu of sums that a site computes for such methods. Each has a row per member."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import expit

from oncofusion.disclosure.tables import (
    released_histograms,
    with_small_cells_pooled,
)
from oncofusion.record import Array


@dataclass(frozen=True)
class QueriedRows:
    features: Array  # [members, patients, features]
    classes: Array
    class_count: int
    trains: Array  # [members, patients]
    minimum: int
    secret_weights: Array | float = 1.0  # [members, patients]

    def by_class(self) -> Array:
        """[members, classes, patients]"""
        return (self.trains[:, None] & (self.classes == np.arange(self.class_count)[:, None])) * 1.0


def moments(rows: QueriedRows) -> Array:
    """[3, members, classes, features]: counts, sums and sums of squares."""
    return np.stack([rows.by_class() @ rows.features**power for power in (0, 1, 2)])


def covariances(rows: QueriedRows, prevalence: Array) -> Array:
    """[members, features]: the sum of each feature times the label's distance from its mean."""
    residuals = (rows.classes - prevalence) * rows.trains * rows.secret_weights
    return np.einsum("mp,mpf->mf", residuals, rows.features)


def products(rows: QueriedRows, directions: Array) -> Array:
    """X'XV, for directions V of [members, features, directions]."""
    return rows.features.mT @ (rows.features @ directions * rows.trains[..., None])


def newton_terms(rows: QueriedRows, lines: Array, class_weights: Array, hinge: Array) -> Array:
    """[members, lines, coefficients + 2, coefficients]: the Hessian, the gradient, then the loss.

    One line separates class 1 from class 0, and several each separate one class from the rest.
    """
    design = np.concatenate([rows.features, np.ones((*rows.trains.shape, 1))], axis=2)
    targets = np.arange(lines.shape[1]) + (lines.shape[1] == 1)
    signs = np.where(rows.classes == targets[:, None], 1, -1)
    margins = lines @ design.mT * signs
    if hinge.item():
        short = (1 - margins).clip(0)
        losses = short**2
        slopes = -2 * short
        curvatures = 2.0 * (short > 0)
    else:
        losses = np.logaddexp(0, -margins)
        slopes = -expit(-margins)
        curvatures = expit(margins) * expit(-margins)
    weights = (rows.trains * class_weights[:, rows.classes])[:, None]
    hessians = (design.mT[:, None] * (curvatures * weights)[:, :, None]) @ design[:, None]
    gradients = (slopes * signs * weights) @ design
    total = (losses.clip(max=30) * weights).sum(axis=2, keepdims=True) + 0 * gradients
    return np.concatenate([hessians, gradients[:, :, None], total[:, :, None]], axis=2)


def histograms(rows: QueriedRows, edges: Array, thinning: Array) -> Array:
    """[members, classes, features, bins], with small bins merged."""
    cells = np.searchsorted(edges, rows.features)
    counts = np.stack([rows.by_class() @ (cells == cell) for cell in range(len(edges) + 1)], axis=3)
    means = (rows.by_class() @ rows.features)[..., None] / counts.sum(axis=3, keepdims=True).clip(1)
    return released_histograms(counts, np.append(edges, edges[-1]), means, thinning, rows.minimum)


def joint_counts(rows: QueriedRows, settings: Array) -> Array:
    """[members, sets of features, classes, cells], for features that are already levels.

    Cells of fewer patients than a group share one count, spread as if features were independent.
    """
    levels, order = map(int, settings)
    cells = rows.features.astype(np.intp)
    classes = rows.by_class()
    tables = []
    single = np.stack([classes @ (cells == level) for level in range(levels)], axis=3)
    single = with_small_cells_pooled(single, np.ones(levels), rows.minimum)
    for chosen in combinations(range(cells.shape[2]), order):
        joint = cells[..., chosen] @ levels ** np.arange(order)[::-1]
        expected = np.ones((*classes.shape[:2], 1))
        for feature in chosen:
            expected = (expected[..., None] * (single[:, :, feature, None] + 1e-6)).reshape(
                *classes.shape[:2], -1
            )
        place = (
            np.arange(len(cells))[:, None] * rows.class_count + rows.classes.clip(0)
        ) * levels**order + joint
        counts = np.bincount(place[rows.trains], minlength=expected.size).reshape(expected.shape)
        tables.append(with_small_cells_pooled(counts, expected, rows.minimum))
    return np.stack(tables, axis=1)


Statistic = Callable[..., Array]
STATISTICS: dict[str, Statistic] = {
    statistic.__name__: statistic
    for statistic in (moments, products, newton_terms, histograms, joint_counts, covariances)
}
