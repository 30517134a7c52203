"""The fixed menu of sums that a site computes for such methods. Each has a row per member."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from oncofusion.disclosure.sums import (
    as_if_weighted,
    moments_by_class,
    products_of_pairs,
    secret_weights,
)
from oncofusion.disclosure.tables import (
    released_histograms,
    with_small_cells_pooled,
)
from oncofusion.record import Array
from oncofusion.stats.losses import logistic_loss, squared_hinge_loss

_MAX_LOSS = 30  # of one patient, so that a sum fits the secure sum's range


@dataclass(frozen=True)
class QueriedRows:
    features: Array  # [members, patients, features], with no lone values
    classes: Array
    class_count: int
    trains: Array  # [members, patients]
    minimum: int
    secret: np.random.Generator  # it repeats only while a fit asks the same statistic of one table

    def by_class(self) -> Array:
        """[members, classes, patients]"""
        return (self.trains[:, None] & (self.classes == np.arange(self.class_count)[:, None])) * 1.0

    def weights(self) -> Array:
        """[members, patients]"""
        return self.trains * secret_weights(self.trains.shape, self.secret)


def moments(rows: QueriedRows) -> Array:
    """[3, members, classes, features]: counts, sums and sums of squares."""
    by_member = [
        moments_by_class(
            own[trains], rows.classes[trains], rows.class_count, rows.minimum, rows.secret
        )
        for own, trains in zip(rows.features, rows.trains, strict=True)
    ]
    return np.stack(by_member, axis=1)


def covariances(rows: QueriedRows, prevalence: Array) -> Array:
    """[members, features]: the sum of each feature times the label's distance from its mean."""
    return np.einsum("mp,mpf->mf", (rows.classes - prevalence) * rows.weights(), rows.features)


def products(rows: QueriedRows, directions: Array) -> Array:
    """X'XV, for a few directions V of [members, features, directions]."""
    return rows.features.mT @ (rows.features @ directions * rows.weights()[..., None])


def gram(rows: QueriedRows) -> Array:
    """[members, features, features]: X'X."""
    pairs = zip(rows.features, rows.trains, strict=True)
    return np.stack(
        [products_of_pairs(own[trains], rows.minimum, rows.secret) for own, trains in pairs]
    )


def gradients(rows: QueriedRows, lines: Array, class_weights: Array, hinge: Array) -> Array:
    """[members, lines, coefficients + 1]: the loss's gradient, and then the loss.

    One line separates class 1 from class 0, and several each separate one class from the rest.
    """
    design = np.concatenate([rows.features, np.ones((*rows.trains.shape, 1))], axis=2)
    separated = np.arange(lines.shape[1]) + (lines.shape[1] == 1)
    targets = 1.0 * (rows.classes == separated[:, None])
    loss = squared_hinge_loss if hinge.item() else logistic_loss
    losses, slopes = loss(lines @ design.mT, targets)
    weights = (rows.weights() * class_weights[:, rows.classes])[:, None]
    total = (losses.clip(max=_MAX_LOSS) * weights).sum(axis=2, keepdims=True)
    return np.concatenate([(slopes * weights) @ design, total], axis=2)


def histograms(rows: QueriedRows, edges: Array, thinning: Array) -> Array:
    """[members, classes, features, bins], with small bins merged."""
    cells = np.searchsorted(edges, rows.features)
    counts = np.stack([rows.by_class() @ (cells == cell) for cell in range(len(edges) + 1)], axis=3)
    sizes, totals, _ = moments(rows)
    means = (totals / sizes.clip(1))[..., None]
    shown = released_histograms(counts, np.append(edges, edges[-1]), means, thinning, rows.minimum)
    return as_if_weighted(shown, rows.secret)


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
    return as_if_weighted(np.stack(tables, axis=1), rows.secret)


Statistic = Callable[..., Array]
STATISTICS: dict[str, Statistic] = {
    statistic.__name__: statistic
    for statistic in (moments, products, gram, gradients, histograms, joint_counts, covariances)
}
