"""Steps that several methods share. Each asks the sites for sums, and works on the answer."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oncofusion.disclosure.sums import most_features_in_pairs
from oncofusion.models import lbfgs
from oncofusion.models.sums import statistics
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Query, SumFitted
from oncofusion.record import Array
from oncofusion.stats.roc import area_from_counts

FIT_STEPS = 50  # at most
_NEGLIGIBLE_GAIN = 0.003  # in the summed loss; sampling error alone is about 1 per weight
_MIN_FIT_STEPS = 6  # before which the expected gain knows too little of the curvature
_INTERCEPT_PENALTY = 0.01  # keeps it finite where a class is empty
NO_PENALTY = 0.01  # for a method that has none: it only keeps a separable fit finite
MIN_SPREAD = 0.01  # of a standard score. A smaller one is rounding


@dataclass(frozen=True)
class Moments:
    """Each is [members, classes, features]."""

    counts: Array
    means: Array
    variances: Array

    def overall(self) -> tuple[Array, Array]:
        """Mean and standard deviation, [members, features]."""
        shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(1e-9)
        mean = (shares * self.means).sum(axis=1)
        return mean, np.sqrt(
            (shares * (self.variances + (self.means - mean[:, None]) ** 2)).sum(axis=1)
        )

    def correlation_with_class(self) -> Array:
        share = self.counts[:, 1] / self.counts.sum(axis=1).clip(1e-9)
        gap = self.means[:, 1] - self.means[:, 0]
        return gap * np.sqrt(share * (1 - share)) / self.overall()[1].clip(MIN_SPREAD)


def class_count(model: SumFitted[Any], design: FeatureSpec) -> int:
    return len(model.recipe.origins) if design.of_origins else 2


def moments(model: SumFitted[Any], design: FeatureSpec, width: int) -> Asking[Moments]:
    shape = (3, model.members, class_count(model, design), width)
    counts, totals, squares = (
        yield Query(design, statistics.moments, shape)
    ) * model.recipe.patients
    counts = np.rint(counts)
    means = totals / counts.clip(1)
    return Moments(counts, means, (squares / counts.clip(1) - means**2).clip(0))


def histograms(
    model: SumFitted[Any], design: FeatureSpec, width: int, edges: Array, thinning: float = 0
) -> Asking[Array]:
    """[members, classes, features, bins]"""
    shape = (model.members, class_count(model, design), width, len(edges) + 1)
    shares = yield Query(design, statistics.histograms, shape, [edges, np.array([thinning])])
    return shares.clip(0) * model.recipe.patients


def areas(counts: Array) -> Array:
    """[members, features]: each feature's AUROC, from histograms of controls and cancers."""
    return area_from_counts(counts[:, 0], counts[:, 1])


def gram(model: SumFitted[Any], design: FeatureSpec, width: int) -> Asking[Array]:
    """X'X, [members, features, features], for at most `widest_gram` features."""
    shape = (model.members, width, width)
    products = (yield Query(design, statistics.gram, shape)) * model.recipe.patients
    # What the sites left out of rare pairs can make it indefinite.
    values, vectors = np.linalg.eigh(products)
    return vectors * values.clip(0)[:, None] @ vectors.mT


def widest_gram(model: SumFitted[Any], wanted: int) -> int:
    return min(wanted, most_features_in_pairs(model.recipe.patients))


class Fit(NamedTuple):
    lines: Array  # [members, lines, features + 1], with the intercept last
    losses: Array  # [members, lines]: summed over the patients


def fit_lines(
    model: SumFitted[Any],
    design: FeatureSpec,
    width: int,
    penalty: float = 1.0,
    hinge: bool = False,
    class_weights: Array | None = None,
) -> Asking[Fit]:
    """Logistic regression or a linear SVM. `penalty` is 1 / C."""
    classes = class_count(model, design)
    shape = (model.members, classes if design.of_origins else 1, width + 1)
    weights = np.ones((model.members, classes)) if class_weights is None else class_weights
    patients = model.recipe.patients
    ridge = np.append(np.full(width, penalty), _INTERCEPT_PENALTY) / patients
    search = lbfgs.start(np.zeros(shape).reshape(-1, width + 1))
    for step in range(1, FIT_STEPS + 1):
        trial = search["trial"]
        arguments = [trial.reshape(shape), weights, np.array([hinge])]
        sums = yield Query(design, statistics.gradients, (*shape[:2], width + 2), arguments)
        sums = sums.reshape(len(trial), -1)
        loss = sums[:, -1] + trial**2 @ ridge / 2
        search = lbfgs.advance(search, loss, sums[:, :-1] + ridge * trial, 1 / (width + 1))
        if step >= _MIN_FIT_STEPS and search["expected_gain"].max() * patients < _NEGLIGIBLE_GAIN:
            break
    return Fit(search["point"].reshape(shape), search["loss"].reshape(shape[:2]) * patients)


def linear_predictor(lines: Array, features: Array) -> Array:
    """[members, samples, lines]"""
    return features @ lines[..., :-1].mT + lines[:, None, :, -1]


def columns(matrix: Array, chosen: Array) -> Array:
    """[members, samples, chosen], from [samples, markers] and each member's indices."""
    return np.moveaxis(matrix[:, chosen.astype(np.intp)], 0, 1)


def best(merits: Array, count: int) -> Array:
    return np.argsort(-merits, axis=-1, kind="stable")[..., :count]
