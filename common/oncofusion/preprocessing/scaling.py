"""One modality's markers, and the ordered steps from their values to standard scores."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import Measurements, Notation
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.steps import (
    AnyStep,
    Context,
    Limiting,
    NormalScoring,
    Standardising,
    Step,
    Transforming,
    applied,
)
from oncofusion.record import Array, Floats, Record, require_shapes
from oncofusion.study.plan import Limits

_OTHER_UNIT = 10  # times apart. Units differ by at least this, and patients' middle halves do not
_MIN_BIN_WIDTH = 1e-4  # in standard scores. A narrower bin is a tie, and carries no code


class Scaling(Record):
    markers: list[str] = Field(min_length=1)
    ppm: float = Field(0, ge=0, le=100)  # within which m/z markers match
    notations: list[Notation] = []  # in which the training sites wrote fractions
    steps: list[AnyStep]
    # The sites' scales differ, so the steps take values that are relative to a site's own controls.
    needs_reference: bool = False
    is_reference: bool = False  # its centre and scale are those of one site's controls
    vague: list[
        str
    ] = []  # markers whose scale is a guess, as noise hid it. No value is odd for them
    quartiles: Floats  # [markers, 2], in the markers' units
    knots: Floats  # [markers, bins + 1]: quantiles, as standard scores
    bin_means: Floats  # [markers, bins]: the mean of each piecewise-linear code in training

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.markers)
        bins = self.bin_means.shape[-1]
        for step in self.steps:
            for name, array in step.arrays().items():
                rest = array.shape[1:] if isinstance(step, NormalScoring) else ()
                require_shapes((count, *rest), **{name: array})
        for needed in (Limiting, Transforming, Standardising):
            self.step(needed)
        require_shapes((count, 2), quartiles=self.quartiles)
        require_shapes((count, bins + 1), knots=self.knots)
        require_shapes((count, bins), bin_means=self.bin_means)
        return self

    def step[StepT: Step](self, kind: type[StepT]) -> StepT:
        for step in self.steps:
            if isinstance(step, kind):
                return step
        raise ValueError(f"the preprocessing lacks the step {kind.__name__}")

    @property
    def is_known(self) -> Array:
        """[markers]"""
        vague = set(self.vague)
        return np.array([name not in vague for name in self.markers])

    def subset(self, markers: Array) -> Self:
        return self.changed(
            markers=[self.markers[index] for index in markers],
            steps=[step.subset(markers) for step in self.steps],
            quartiles=self.quartiles[markers],
            knots=self.knots[markers],
            bin_means=self.bin_means[markers],
        )

    def restandardised(self, mean: Array, deviation: Array) -> Self:
        """So that standard scores which had this mean and deviation get 0 and 1."""
        *earlier, last = self.steps
        if isinstance(last, NormalScoring):
            last = last.changed(scores=(last.scores - mean[:, None]) / deviation[:, None])
        elif isinstance(last, Standardising):
            last = Standardising(
                centre=last.centre + last.scale * mean, scale=last.scale * deviation
            )
        knots = (self.knots - mean[:, None]) / deviation[:, None]
        return self.changed(steps=[*earlier, last], knots=knots)

    def standardise(self, measurements: Measurements, modality: str) -> Array:
        """[samples, markers], NaN where missing."""
        if (assay := measurements.assays.get(modality)) is None:
            return np.full((len(measurements), len(self.markers)), np.nan, np.float32)
        values, censoring = assay.columns(self.markers, self.ppm)
        return self.through_steps(values, Context(censoring, measurements.batch, measurements.site))

    def through_steps(self, values: Array, context: Context) -> Array:
        return applied(self.steps, values, context).astype(np.float32)

    def raw(self, scores: Array) -> Array:
        """[samples, markers]: standard scores back in the markers' units."""
        for step in reversed(self.steps):
            scores = step.invert(scores)
        return scores

    def require_same_scale(self, quartiles: Array, place: str) -> None:
        apart = np.flatnonzero(orders_apart(quartiles, self.quartiles) & self.is_known)
        if len(apart):
            names = some((self.markers[index] for index in apart), 10)
            on_percent = ' For percent, give scale = "percent" in site.toml.'
            raise OncoFusionError(
                f"{place} {names} lies orders of magnitude from the model's training values. Is "
                "the unit another? A column can name it, as in 'CEA (ng/mL)'."
                + (on_percent if self.notations else "")
                + " If the whole assay has another scale, run `oncofusion recalibrate`."
                * (2 * len(apart) > len(self.markers))
            )


def orders_apart(first: Array, second: Array) -> Array:
    """For [markers, 2] quartiles: whether one middle half lies far beyond the other."""
    positive = (first[:, 1] > 0) & (second[:, 1] > 0)
    first_is_higher = first[:, 0] > _OTHER_UNIT * second[:, 1]
    second_is_higher = second[:, 0] > _OTHER_UNIT * first[:, 1]
    return positive & (first_is_higher | second_is_higher)


def apply_stated_limits(
    markers: list[str], lower: Array, upper: Array, stated: dict[str, Limits]
) -> tuple[Array, Array]:
    """Limits that the plan states replace the flagged ones."""
    lower = lower.copy()
    upper = upper.copy()
    indices, factors = Panel(markers).locate([*stated])
    for limits, index, factor in zip(stated.values(), indices, factors, strict=True):
        if index >= 0 and limits.lower is not None:
            lower[index] = limits.lower / factor
        if index >= 0 and limits.upper is not None:
            upper[index] = limits.upper / factor
    return lower, upper


def piecewise_linear(scores: Array, knots: Array) -> Array:
    """[rows, markers] to [rows, bins, markers]: how far each score has filled each quantile bin."""
    widths = np.diff(knots, axis=1).T
    slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > _MIN_BIN_WIDTH)
    return ((scores[:, None, :] - knots[:, :-1].T) * slopes).clip(0, 1)
