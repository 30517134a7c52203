"""The steps that take one modality's values to standard scores.

Each step's arrays have an entry per marker. Values are [samples, markers], with NaN where missing.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit

from oncofusion.modalities import Transform
from oncofusion.preprocessing.measurements import ABOVE, BELOW
from oncofusion.record import Array, Floats, Integers, Record

NO_LIMIT = float(np.finfo(np.float32).max)
MAX_DEVIATIONS = 6.0  # so that one slip of a decimal point cannot decide a score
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
        return ((values - self.centre) / self.scale).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def invert(self, values: Array) -> Array:
        return values * self.scale.astype(np.float64) + self.centre


AnyStep = Annotated[Limiting | Transforming | Standardising, Field(discriminator="step")]
