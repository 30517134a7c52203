"""What a score means in the clinic: predictive values, calibration and net benefit."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, expit, logit

from oncofusion.record import Array
from oncofusion.stats.calibration import fit_line
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Effect, Estimate, Tally, wilson

_MEAN_ABSOLUTE_NOISE = 0.8  # of a standard normal
_CERTAIN_LOGIT = 30


def predictive_values(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> tuple[Estimate, Estimate]:
    """PPV and NPV. The interval of each likelihood ratio joins the two rates' (Zou's MOVER)."""

    def predictive(hit: Estimate, miss: Estimate, prior: float) -> Estimate:
        (top, top_low, top_high), (bottom, bottom_low, bottom_high) = (
            np.log(np.maximum([rate.value, rate.low, rate.high], 1e-12)) for rate in (hit, miss)
        )
        low = top - bottom - math.hypot(top - top_low, bottom_high - bottom)
        high = top - bottom + math.hypot(top_high - top, bottom - bottom_low)
        value, low, high = expit(logit(prior) + np.array([top - bottom, low, high]))
        return Estimate(value=value, low=low, high=high)

    return (
        predictive(sensitivity, _complement(specificity), prevalence),
        predictive(specificity, _complement(sensitivity), 1 - prevalence),
    )


def _complement(rate: Estimate) -> Estimate:
    return Estimate(value=1 - rate.value, low=1 - rate.high, high=1 - rate.low)


def f1_score(detected: Tally, cleared: Tally, odds: float) -> Estimate:
    """By Wilson's interval for the share of hits among hits, misses and false alarms.

    `odds` is the number of cancers per control.
    """
    involved = detected.n + (1 - cleared.mean) * detected.n / odds
    share = wilson(detected.y / involved, involved * detected.patients / detected.n)
    return Estimate(**{name: 2 * value / (1 + value) for name, value in share})


class CalibrationCurve:
    """Calibration, from the pooled distributions of calibrated logits."""

    def __init__(self, cancers: Distribution, controls: Distribution, patients: int) -> None:
        self._classes = (cancers, controls)
        self._patients = patients
        self._logits = np.concatenate([cancers.points, controls.points]).astype(np.float64)
        self._weights = np.concatenate([cancers.weights, controls.weights])
        self._cancer = np.arange(len(self._logits)) < len(cancers.points)

    def slope(self) -> Effect:
        slope, intercept = fit_line(*self._classes, platt=False)
        curvatures = self._curvatures(slope * self._logits + intercept)
        centred = self._logits - np.average(self._logits, weights=curvatures + 1e-300)
        return self._effect(slope, float(curvatures @ centred**2))

    def intercept(self) -> Effect:
        """With the slope held at 1: calibration in the large."""
        reach = np.abs(self._logits).max() + _CERTAIN_LOGIT
        shift = brentq(
            lambda by: self._weights @ (expit(self._logits + by) - self._cancer), -reach, reach
        )
        return self._effect(shift, self._curvatures(self._logits + shift).sum())

    def deciles(self) -> Array:
        """[3, groups]: samples, mean predicted risk, and share of cancers."""
        whole = Distribution.of(self._logits, self._weights)
        group = np.unique(
            (10 * whole.share_below(self._logits.astype(np.float32))).astype(int),
            return_inverse=True,
        )[1]
        sizes, predicted, observed = (
            np.bincount(group, self._weights * part)
            for part in (1, expit(self._logits), self._cancer)
        )
        return np.array([sizes, predicted / sizes, observed / sizes])

    def error(self) -> Estimate:
        """The mean gap over deciles. The low end allows for the gap that noise alone makes."""
        sizes, predicted, observed = self.deciles()
        shares = sizes / sizes.sum()
        gaps = np.abs(predicted - observed)
        noise = np.sqrt(
            np.maximum(predicted * (1 - predicted), observed * (1 - observed))
            / (shares * self._patients)
        )
        value = shares @ gaps
        reach = 1.96 * np.linalg.norm(shares * noise)  # 95%
        return Estimate(
            value=value,
            low=max(0.0, value - reach - _MEAN_ABSOLUTE_NOISE * shares @ noise),
            high=min(1.0, value + reach),
        )

    def hosmer_lemeshow(self) -> tuple[float, float]:
        """The statistic and its p value, with a degree of freedom per group, as on new data."""
        sizes, predicted, observed = self.deciles()
        terms = sizes * (observed - predicted) ** 2 / (predicted * (1 - predicted)).clip(1e-12)
        statistic = float(terms.sum() * self._patients / sizes.sum())
        return statistic, float(chdtrc(len(sizes), statistic))

    def _curvatures(self, logits: Array) -> Array:
        return self._weights * expit(logits) * expit(-logits)

    def _effect(self, value: float, information: float) -> Effect:
        variance = self._weights.sum() / self._patients / max(information, 1e-12)
        return Effect(value=value, variance=variance, patients=self._patients)


def net_benefit(cancers: Distribution, controls: Distribution, risks: Array) -> Array:
    """Of acting above each risk, at the study's own prevalence (Vickers and Elkin, 2006)."""
    true, false = (part.total * part.share_above(logit(risks)) for part in (cancers, controls))
    return (true - false * risks / (1 - risks)) / (cancers.total + controls.total)


def holm(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)].tolist()
