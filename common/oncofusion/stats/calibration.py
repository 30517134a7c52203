"""Platt scaling and specificity thresholds, from the training sites' out-of-fold scores."""

import numpy as np
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import expit

from oncofusion.record import Array, Record
from oncofusion.stats.distribution import Distribution

_LEAST_SLOPE = 0.01


class Calibration(Record):
    slope: float = Field(gt=0)
    intercept: float
    threshold_95: float  # on the raw score; a call is a score above it
    threshold_99: float
    threshold_youden: float
    prevalence: float = Field(gt=0, lt=1)  # that the probabilities assume

    def apply(self, raw: Array) -> Array:
        return (self.slope * raw + self.intercept).astype(np.float32)


def calibrate(cancers: Distribution, controls: Distribution) -> Calibration:
    slope, intercept = fit_line(cancers, controls)
    return Calibration(
        slope=slope,
        intercept=intercept,
        prevalence=cancers.total / (cancers.total + controls.total),
        threshold_95=threshold_for(controls, 0.95),
        threshold_99=threshold_for(controls, 0.99),
        threshold_youden=controls.points[
            np.argmax(cancers.share_above(controls.points) - controls.share_above(controls.points))
        ],
    )


def threshold_for(controls: Distribution, specificity: float) -> float:
    """A new control falls below the score of rank p (n + 1) with probability p."""
    rank = specificity * (controls.total + 1)
    return float(controls.quantile((rank - 0.5) / controls.total))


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
        logits = line[0] * scores + line[1]
        errors = weights * (expit(logits) - targets)
        value = weights @ (np.logaddexp(0, logits) - targets * logits)
        return value, np.array([errors @ scores, errors.sum()])

    bounds = [(_LEAST_SLOPE if platt else -100, 100), (None, None)]
    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-12).x
    return slope, intercept
