"""The steps that take one modality's values to standard scores.

Each step's arrays have a row per marker. Values are [samples, markers], with NaN where missing.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit

from oncofusion.modalities import Transform
from oncofusion.preprocessing.measurements import ABOVE, BELOW
from oncofusion.record import Array, Floats, Integers, Record, require_shapes

NO_LIMIT = float(np.finfo(np.float32).max)
NO_SCALE = NO_LIMIT  # of a marker that too few controls have. Its values count as missing
MAX_DEVIATIONS = 6.0  # so that one slip of a decimal point cannot decide a score
_TAIL = 0.1  # the slope at which normal scores go on beyond the outer quantiles
_FRACTION_MARGIN = 1e-3  # keeps the logit of 0 and of 1 finite


@dataclass(frozen=True)
class Context:
    """What a step may know of the values besides themselves. It never holds a label."""

    censoring: Array  # [samples, markers]
    batch: Array  # [samples], "" where unknown
    site: str  # "" outside a study


class Step(Record, ABC):
    @abstractmethod
    def apply(self, values: Array, context: Context) -> Array: ...

    def invert(self, values: Array) -> Array:
        """As far as it can be: a value beyond a limit stays at the limit."""
        return values

    def arrays(self) -> dict[str, Array]:
        return {name: value for name, value in self if isinstance(value, np.ndarray)}

    def subset(self, markers: Array) -> Self:
        return self.changed(**{name: value[markers] for name, value in self.arrays().items()})


def applied(steps: Iterable[Step], values: Array, context: Context) -> Array:
    for step in steps:
        values = step.apply(values, context)
    return values


class Limiting(Step):
    """One pair of detection limits for everyone. The number in a censored cell is unused."""

    step: Literal["limit"] = "limit"
    lower: Floats
    upper: Floats
    below: Floats  # what a `<` cell becomes: the lower limit, or else the low end of training
    above: Floats

    def apply(self, values: Array, context: Context) -> Array:
        values = np.where(context.censoring == BELOW, self.below, values)
        values = np.where(context.censoring == ABOVE, self.above, values)
        return values.clip(self.lower, self.upper)


class Transforming(Step):
    step: Literal["transform"] = "transform"
    transform: Integers
    unit: Floats  # below which a logarithm turns linear

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if (self.unit <= 0).any():
            raise ValueError("unit must be positive")
        return self

    def apply(self, values: Array, context: Context) -> Array:
        result = values.astype(np.float64)
        logs = self.transform == Transform.LOG
        result[:, logs] = np.arcsinh(result[:, logs] / self.unit[logs])
        logits = self.transform == Transform.LOGIT
        result[:, logits] = logit(result[:, logits].clip(_FRACTION_MARGIN, 1 - _FRACTION_MARGIN))
        return result

    def invert(self, values: Array) -> Array:
        result = values.copy()
        logs = self.transform == Transform.LOG
        result[:, logs] = np.sinh(values[:, logs]) * self.unit[logs]
        logits = self.transform == Transform.LOGIT
        result[:, logits] = expit(values[:, logits])
        return result


class Standardising(Step):
    step: Literal["standardise"] = "standardise"
    centre: Floats
    scale: Floats

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if (self.scale <= 0).any():
            raise ValueError("scale must be positive")
        return self

    def apply(self, values: Array, context: Context) -> Array:
        scale = np.where(self.scale == NO_SCALE, np.nan, self.scale)
        return ((values - self.centre) / scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def invert(self, values: Array) -> Array:
        return values * self.scale.astype(np.float64) + self.centre


class NormalScoring(Step):
    """A rising curve through the training quantiles, after which a marker is about standard normal.

    Beyond the outer quantiles it is almost flat, so that no outlier or long tail weighs much.
    """

    step: Literal["normal scores"] = "normal scores"
    quantiles: Floats  # [markers, points]
    scores: Floats  # likewise

    @model_validator(mode="after")
    def _rising(self) -> Self:
        require_shapes(self.quantiles.shape, scores=self.scores)
        for points in (self.quantiles, self.scores):
            if points.ndim != 2 or points.shape[1] < 2 or (points[:, -1] <= points[:, 0]).any():
                raise ValueError("the quantiles and their scores must rise")
            # Among points out of order, the search for one value would start from another's place.
            if (np.diff(points) < 0).any():
                raise ValueError("the quantiles and their scores must never fall")
        return self

    def apply(self, values: Array, context: Context) -> Array:
        within, beyond = _along(values, self.quantiles, self.scores)
        return within + _TAIL * np.arcsinh(beyond * self._slope)

    def unflattened(self, values: Array) -> Array:
        """With straight tails, which show how far a laboratory's values have drifted."""
        within, beyond = _along(values, self.quantiles, self.scores)
        return within + beyond * self._slope

    def invert(self, values: Array) -> Array:
        within, beyond = _along(values, self.scores, self.quantiles)
        values = within + np.sinh(beyond / _TAIL) / self._slope
        return values.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    @property
    def _slope(self) -> Array:
        return np.ptp(self.scores, axis=1) / np.ptp(self.quantiles, axis=1)


def _along(values: Array, sources: Array, targets: Array) -> tuple[Array, Array]:
    """Each marker's interpolation, and how far a value lies beyond the outer sources."""
    within = np.empty(values.shape)
    for marker, column in enumerate(values.T):
        within[:, marker] = np.interp(column, sources[marker], targets[marker])
    return within, values - values.clip(sources[:, 0], sources[:, -1])


AnyStep = Annotated[
    Limiting | Transforming | Standardising | NormalScoring, Field(discriminator="step")
]
