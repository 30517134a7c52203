"""The preprocessing that one fold's training sites agree on, and how to apply it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import expit, logit

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import ABOVE, BELOW, Assay, Measurements, Notation
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.origins import possible_origins
from oncofusion.record import Array, Floats, Integers, Record, require_shapes
from oncofusion.study.plan import Limits

NO_LIMIT = float(np.finfo(np.float32).max)
_MAX_DEVIATIONS = 6.0
_FRACTION_MARGIN = 1e-3
_MIN_QUALITY = 0.01


class Transform(IntEnum):
    IDENTITY = 0
    LOG = 1  # asinh(value / unit): a logarithm that also accepts zero
    LOGIT = 2


def bend(values: Array, curve: Array, unit: Array) -> Array:
    """Apply each marker's curve to [rows, markers]."""
    bent = values.astype(np.float64)
    logs, logits = curve == Transform.LOG, curve == Transform.LOGIT
    bent[:, logs] = np.arcsinh(bent[:, logs] / unit[logs])
    bent[:, logits] = logit(bent[:, logits].clip(_FRACTION_MARGIN, 1 - _FRACTION_MARGIN))
    return bent


def apply_stated_limits(
    markers: list[str], lower: Array, upper: Array, stated: dict[str, Limits]
) -> tuple[Array, Array]:
    """Limits that the plan states replace the flagged ones."""
    lower, upper = lower.copy(), upper.copy()
    for limits, index, factor in zip(
        stated.values(), *Panel(markers).locate([*stated]), strict=True
    ):
        if index >= 0:
            lower[index] = lower[index] if limits.lower is None else limits.lower / factor
            upper[index] = upper[index] if limits.upper is None else limits.upper / factor
    return lower, upper


def orders_apart(first: Array, second: Array) -> Array:
    """For [markers, 2] quartiles: whether one middle half lies ten times beyond the other."""
    positive = (first[:, 1] > 0) & (second[:, 1] > 0)
    return positive & ((first[:, 0] > 10 * second[:, 1]) | (second[:, 0] > 10 * first[:, 1]))


class QualityRule(Record):
    measure: str
    typical: float = Field(gt=0)
    better: Literal["higher", "lower"]

    def factor(self, values: Array) -> Array:
        """Precision relative to a typical sample's, at most 1. Unknown quality counts as typical.

        Variance falls as 1 / depth, and rises as the square of a coefficient of variation.
        """
        ratio = np.nan_to_num(values / self.typical, nan=1.0).clip(1e-6)
        return (ratio if self.better == "higher" else ratio**-2).clip(_MIN_QUALITY, 1)


def precision(rules: list[QualityRule], assay: Assay | None, samples: int) -> Array:
    known = assay.quality if assay else {}
    factors = [rule.factor(known[rule.measure]) for rule in rules if rule.measure in known]
    return np.prod([np.ones(samples), *factors], axis=0)


class Scaling(Record):
    """From one modality's raw values to standard scores. Arrays have a row per marker."""

    markers: list[str] = Field(min_length=1)
    ppm: float = Field(0, ge=0, le=100)  # within which m/z markers match
    notations: list[Notation] = []  # in which the training sites wrote fractions
    lower: Floats
    upper: Floats
    below: Floats  # what a `<` cell becomes: the lower limit, or else the low end of training
    above: Floats
    curve: Integers
    unit: Floats
    centre: Floats
    scale: Floats
    quartiles: Floats  # [markers, 2], in the markers' units
    knots: Floats  # [markers, bins + 1]: quantiles, as standard scores
    bin_means: Floats  # [markers, bins]: the mean of each piecewise-linear code in training

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count, bins = len(self.markers), self.bin_means.shape[-1]
        vectors = ("lower", "upper", "below", "above", "curve", "unit", "centre", "scale")
        require_shapes((count,), **{name: getattr(self, name) for name in vectors})
        require_shapes((count, 2), quartiles=self.quartiles)
        require_shapes((count, bins + 1), knots=self.knots)
        require_shapes((count, bins), bin_means=self.bin_means)
        if (self.scale <= 0).any() or (self.unit <= 0).any():
            raise ValueError("scale and unit must be positive")
        return self

    def subset(self, indices: Array) -> "Scaling":
        arrays = {name: value[indices] for name, value in self if isinstance(value, np.ndarray)}
        markers = [self.markers[index] for index in indices]
        return Scaling(markers=markers, ppm=self.ppm, notations=self.notations, **arrays)

    def require_same_scale(self, quartiles: Array, place: str) -> None:
        if names := [
            self.markers[at] for at in np.flatnonzero(orders_apart(quartiles, self.quartiles))
        ]:
            raise OncoFusionError(
                f"{place} {some(names, 10)} lies orders of magnitude from the model's training "
                f"values. Is the unit another? A column can name it, as in 'CEA (ng/mL)'."
                + ' For percent, give scale = "percent" in site.toml.'
                * bool(self.notations)
            )

    def raw(self, scores: Array) -> Array:
        """Standard scores back in the markers' units."""
        values = scores * self.scale.astype(np.float64) + self.centre
        logs, logits = self.curve == Transform.LOG, self.curve == Transform.LOGIT
        values[:, logs], values[:, logits] = (
            np.sinh(values[:, logs]) * self.unit[logs],
            expit(values[:, logits]),
        )
        return values

    def standardise(self, assay: Assay | None, samples: int) -> Array:
        """[samples, markers], NaN where missing. The number in a censored cell is unused."""
        if assay is None:
            return np.full((samples, len(self.markers)), np.nan, np.float32)
        values, censoring = assay.columns(self.markers, self.ppm)
        values = np.where(censoring == BELOW, self.below, values)
        values = np.where(censoring == ABOVE, self.above, values).clip(self.lower, self.upper)
        scores = (bend(values, self.curve, self.unit) - self.centre) / self.scale
        return scores.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).astype(np.float32)


def piecewise_linear(scores: Array, knots: Array) -> Array:
    """[rows, markers] to [rows, bins, markers]: how far each score has filled each quantile bin."""
    widths = np.diff(knots, axis=1).T
    slopes = np.divide(1, widths, out=np.zeros_like(widths), where=widths > 1e-4)
    return ((scores[:, None, :] - knots[:, :-1].T) * slopes).clip(0, 1)


class ModalityRecipe(Record):
    scaling: Scaling
    quality: list[QualityRule]
    chosen: Floats  # [members, markers]: 1 where that member selected the marker
    # Chances, per class, of keeping a modality or marker in training. They make both classes
    # observed equally often, so that being measured is no evidence of cancer.
    keep_modality: Floats  # [2]
    keep_marker: Floats  # [2, markers]
    missing: Floats  # [markers]: the share of those with the modality who lack each

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.scaling.markers)
        require_shapes((len(self.chosen), count), chosen=self.chosen)
        require_shapes((count,), missing=self.missing)
        require_shapes((2,), keep_modality=self.keep_modality)
        require_shapes((2, count), keep_marker=self.keep_marker)
        return self


@dataclass(frozen=True)
class Inputs:
    """Preprocessed samples. Lists follow the recipe's order of modalities."""

    scores: list[Array]  # [samples, markers], NaN where missing
    quality: Array  # [samples, modalities], in (0, 1]
    possible: Array  # [samples, origins]

    def __len__(self) -> int:
        return len(self.quality)

    @classmethod
    def join(cls, parts: list["Inputs"]) -> Self:
        scores = [np.concatenate(own) for own in zip(*(part.scores for part in parts), strict=True)]
        return cls(
            scores,
            *(
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("quality", "possible")
            ),
        )

    def matrix(self) -> Array:
        """[samples, all markers]. A missing value takes the training mean."""
        return np.nan_to_num(np.hstack(self.scores))

    def __getitem__(self, rows: Array | slice) -> "Inputs":
        return Inputs([part[rows] for part in self.scores], self.quality[rows], self.possible[rows])


class Recipe(Record):
    modalities: dict[str, ModalityRecipe] = Field(min_length=1)
    origins: list[str]
    patients: int = Field(gt=0)  # in training, over all sites
    prevalence: float | None = Field(None, gt=0, lt=1)  # among them

    def markers(self) -> list[str]:
        return [marker for part in self.modalities.values() for marker in part.scaling.markers]

    def chosen(self) -> Array:
        """[members, all markers]"""
        return np.hstack([part.chosen for part in self.modalities.values()])

    def raw(self, matrix: Array) -> list[Array]:
        """Each modality's values in its own units, from [samples, all markers]."""
        scalings = [part.scaling for part in self.modalities.values()]
        parts = np.split(
            matrix, np.cumsum([len(scaling.markers) for scaling in scalings])[:-1], axis=1
        )
        return [scaling.raw(part) for scaling, part in zip(scalings, parts, strict=True)]

    def blank_inputs(self, samples: int) -> Inputs:
        scores = [
            np.zeros((samples, len(part.scaling.markers)), np.float32)
            for part in self.modalities.values()
        ]
        return Inputs(
            scores,
            np.ones((samples, len(scores)), np.float32),
            np.ones((samples, len(self.origins)), np.float32),
        )

    def apply(self, measurements: Measurements) -> Inputs:
        samples = len(measurements)
        scores, quality = [], np.ones((samples, len(self.modalities)), np.float32)
        for index, (name, modality) in enumerate(self.modalities.items()):
            assay = measurements.assays.get(name)
            scores.append(modality.scaling.standardise(assay, samples))
            quality[:, index] = precision(modality.quality, assay, samples)
        return Inputs(scores, quality, possible_origins(self.origins, measurements.sex))
