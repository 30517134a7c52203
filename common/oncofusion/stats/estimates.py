"""Figures with 95% intervals that count patients, and the tallies that they come from."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field
from scipy.special import expit, logit, ndtr

from oncofusion.record import Array, Record

Z95 = 1.959963984540054


class Estimate(Record):
    value: float
    low: float
    high: float


class Figure(Record):
    """A quantity in [0, 1] with its variance, and the number of patients behind it."""

    value: float = Field(ge=0, le=1)
    variance: float = Field(ge=0)
    patients: int = Field(gt=0)

    @property
    def degenerate(self) -> bool:
        """At 0 or 1, or when every patient agrees, the observed variance says nothing."""
        return self.variance < 1e-15 or not 0 < self.value < 1

    @property
    def effective_size(self) -> float:
        """Of a proportion with this variance. Repeat samples count for as much as they vary."""
        return self.patients if self.degenerate else self.value * (1 - self.value) / self.variance

    def on_logit_scale(self) -> tuple[float, float]:
        """By the delta method, for a figure that is not degenerate."""
        return float(logit(self.value)), self.variance / (self.value * (1 - self.value)) ** 2

    def logit_interval(self) -> Estimate:
        if self.degenerate:
            return wilson(self.value, self.patients)
        centre, variance = self.on_logit_scale()
        reach = Z95 * math.sqrt(variance)
        return Estimate(value=self.value, low=expit(centre - reach), high=expit(centre + reach))

    def wilson_interval(self) -> Estimate:
        return wilson(self.value, self.effective_size)


class Effect(Record):
    """Any quantity that is about normal, such as a difference."""

    value: float
    variance: float = Field(ge=0)
    patients: int = Field(gt=0)

    @classmethod
    def mean_of(cls, parts: Sequence[Effect]) -> Self:
        """Of independent sites, weighted by their patients."""
        sizes = np.array([part.patients for part in parts])
        values, variances = np.array([(part.value, part.variance) for part in parts]).T
        shares = sizes / sizes.sum()
        return cls(value=shares @ values, variance=shares**2 @ variances, patients=sizes.sum())

    def interval(self) -> Estimate:
        reach = Z95 * math.sqrt(self.variance)
        return Estimate(value=self.value, low=self.value - reach, high=self.value + reach)

    def p_value(self) -> float:
        return float(2 * ndtr(-abs(self.value) / (math.sqrt(self.variance) or 1 / self.patients)))


def wilson(value: float, size: float) -> Estimate:
    spread = Z95**2 / size
    centre = (value + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * value * (1 - value) + spread**2 / 4) / (1 + spread)
    low = max(0.0, centre - reach)
    high = min(1.0, centre + reach)
    return Estimate(value=value, low=min(low, value), high=max(high, value))


class Tally(Record):
    """Sums from which a mean over samples, and its variance over patients, follow.

    Tallies of disjoint patients add. For each patient, y sums the values and n counts the samples.
    """

    patients: int = Field(gt=0)
    n: float = Field(gt=0)
    y: float = Field(ge=0)
    nn: float = Field(ge=0)
    ny: float = Field(ge=0)
    yy: float = Field(ge=0)

    @classmethod
    def of(cls, values: Array, patient: Array) -> Self:
        _, index, n = np.unique(patient, return_inverse=True, return_counts=True)
        y = np.bincount(index, weights=values)
        return cls(patients=len(n), n=n.sum(), y=y.sum(), nn=n @ n, ny=n @ y, yy=y @ y)

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in self})

    @property
    def mean(self) -> float:
        return min(1.0, self.y / self.n)

    @property
    def variance(self) -> float:
        """Of the mean, with patients as clusters."""
        residuals = self.yy - 2 * self.mean * self.ny + self.mean**2 * self.nn
        return max(0.0, residuals) / self.n**2

    def figure(self) -> Figure:
        return Figure(value=self.mean, variance=self.variance, patients=self.patients)
