"""Platt scaling and specificity thresholds, from the training sites' out-of-fold scores."""

import math

import numpy as np
from pydantic import Field
from scipy.optimize import minimize

from oncofusion.record import Array, Record
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.losses import logistic_loss
from oncofusion.stats.score_grid import upper_edge

_MIN_SLOPE = 0.01  # a calibration must never reverse or flatten the order of scores
_PARTS = 20  # in cross-fitting
_TAIL_SHARE = 0.25  # of the controls, from which a tail is fitted


class Calibration(Record):
    slope: float = Field(gt=0)
    intercept: float
    threshold_95: float  # on the raw score; a call is a score above it
    threshold_99: float
    threshold_youden: float
    threshold_target: float | None = None  # if the plan names a specificity
    prevalence: float = Field(gt=0, lt=1)  # that the probabilities assume

    def apply(self, raw: Array) -> Array:
        return (self.slope * raw + self.intercept).astype(np.float32)


def calibrate(
    cancers: Distribution, controls: Distribution, *, target: float | None = None
) -> Calibration:
    slope, intercept = fit_line(cancers, controls)
    return Calibration(
        slope=slope,
        intercept=intercept,
        prevalence=cancers.total / (cancers.total + controls.total),
        threshold_95=threshold_for(controls, 0.95),
        threshold_99=threshold_for(controls, 0.99),
        threshold_target=threshold_for(controls, target) if target else None,
        threshold_youden=controls.points[
            np.argmax(cancers.share_above(controls.points) - controls.share_above(controls.points))
        ],
    )


def calibrate_on_grid(
    cancers: Distribution, controls: Distribution, target: float | None = None
) -> Calibration:
    """For binned scores. Thresholds go to the top of their bins, above any tie within."""
    found = calibrate(cancers, controls, target=target)
    return found.changed(
        threshold_95=upper_edge(found.threshold_95),
        threshold_99=upper_edge(found.threshold_99),
        threshold_target=None
        if found.threshold_target is None
        else upper_edge(found.threshold_target),
        threshold_youden=upper_edge(found.threshold_youden),
    )


def threshold_for(controls: Distribution, specificity: float) -> float:
    """A new control falls below the score of rank p (n + 1) with probability p.

    With too few controls for that rank, an exponential tail carries on from the highest.
    """
    count = controls.total
    rank = specificity * (count + 1)
    if rank <= count:
        below, above = controls.at_rank(np.floor(rank) + np.arange(2))
        return float(below + (rank % 1) * (above - below))
    tail = controls.at_rank(count - np.arange(1 + max(2, int(count * _TAIL_SHARE))))
    mean_excess = tail[:-1].mean() - tail[-1]
    return float(tail[0] - mean_excess * np.log((1 - specificity) * (count + 1)))


def controls_for_threshold(specificity: float) -> tuple[int, int]:
    """So that the highest reaches the specificity: on average, and 19 times in 20."""
    return (
        math.ceil(round(specificity / (1 - specificity), 6)),
        math.ceil(math.log(0.05) / math.log(specificity)),
    )


def cross_fitted_calls(scores: Array, cancer: Array, patient: Array, specificity: float) -> Array:
    """At thresholds from a site's own controls, none of which is the patient's own."""
    part = np.random.default_rng(0).permutation(patient.max() + 1)[patient] % _PARTS
    thresholds = [
        threshold_for(Distribution.of(scores[(cancer == 0) & (part != number)]), specificity)
        for number in range(_PARTS)
    ]
    return scores > np.array(thresholds)[part]


def fit_line(
    cancers: Distribution, controls: Distribution, platt: bool = True
) -> tuple[float, float]:
    scores = np.concatenate([cancers.points, controls.points]).astype(np.float64)
    weights = np.concatenate([cancers.weights, controls.weights]) / (cancers.total + controls.total)
    # Platt's soft targets keep the fit finite when the classes separate.
    targets = np.repeat(
        [(cancers.total + 1) / (cancers.total + 2), 1 / (controls.total + 2)] if platt else [1, 0],
        [len(cancers.points), len(controls.points)],
    )

    def loss(line: Array) -> tuple[float, Array]:
        losses, slopes = logistic_loss(line[0] * scores + line[1], targets)
        errors = weights * slopes
        return weights @ losses, np.array([errors @ scores, errors.sum()])

    bounds = [(_MIN_SLOPE if platt else -100, 100), (None, None)]
    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return slope, intercept
