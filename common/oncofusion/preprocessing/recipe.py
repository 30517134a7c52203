"""The preprocessing that one fold's training sites agree on, and how to apply it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.origins import possible_origins
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.record import Array, Floats, Record, require_shapes

_MIN_QUALITY = 0.01  # a poor sample counts for little, but only an absent one for nothing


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


class Levels(Record):
    """Each marker's scores in training, by which a site can tell that its own have drifted."""

    # They go into the released model, where more digits would only show who took part.
    ROUNDING: ClassVar[float] = 0.1

    control_mean: Floats
    control_deviation: Floats
    cancer_mean: Floats


class Intercepts(Record):
    by_site: bool  # each site with both classes has its own
    shared_prevalence: float = Field(gt=0, lt=1)  # at the other sites together


class ModalityRecipe(Record):
    scaling: Scaling
    quality: list[QualityRule]
    chosen: Floats  # [members, markers]: 1 where that member selected the marker
    # Chances, per class, of keeping a modality or marker in training. They make both classes
    # observed equally often, so that being measured is no evidence of cancer.
    keep_modality: Floats  # [2]
    keep_marker: Floats  # [2, markers]
    missing: Floats  # [markers]: the share of those with the modality who lack each
    levels: Levels | None = None  # None if no site may take a reference of its own

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.scaling.markers)
        require_shapes((len(self.chosen), count), chosen=self.chosen)
        require_shapes((count,), missing=self.missing, **dict(self.levels or {}))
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
    def join(cls, parts: list[Inputs]) -> Self:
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

    def __getitem__(self, rows: Array | slice) -> Inputs:
        return Inputs([part[rows] for part in self.scores], self.quality[rows], self.possible[rows])


class Recipe(Record):
    modalities: dict[str, ModalityRecipe] = Field(min_length=1)
    origins: list[str]
    patients: int = Field(gt=0)  # in training, over all sites
    prevalence: float | None = Field(None, gt=0, lt=1)  # among them
    origin_weights: list[PositiveFloat] = []  # in the loss. With none, all are 1
    intercepts: Intercepts | None = None  # None if training has no offsets

    @model_validator(mode="after")
    def _a_weight_each(self) -> Self:
        if len(self.origin_weights) not in (0, len(self.origins)):
            raise ValueError("the weights do not fit the origins")
        return self

    @property
    def adapts_to_labels(self) -> bool:
        """At a site, through its offsets or its reference."""
        parts = self.modalities.values()
        return bool(
            self.intercepts or any(own.levels or own.scaling.needs_reference for own in parts)
        )

    def without_adapting(self) -> Self:
        """With no offsets, and no reference for a site that has drifted."""
        parts = {name: part.changed(levels=None) for name, part in self.modalities.items()}
        return self.changed(modalities=parts, intercepts=None)

    def with_scalings(self, scalings: Mapping[str, Scaling]) -> Self:
        """As a site with references of its own reads its samples."""
        changed = {
            name: self.modalities[name].changed(scaling=own) for name, own in scalings.items()
        }
        return self.changed(modalities=self.modalities | changed)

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
        scores = []
        quality = np.ones((samples, len(self.modalities)), np.float32)
        for index, (name, modality) in enumerate(self.modalities.items()):
            assay = measurements.assays.get(name)
            scores.append(modality.scaling.standardise(measurements, name))
            quality[:, index] = precision(modality.quality, assay, samples)
        return Inputs(scores, quality, possible_origins(self.origins, measurements.sex))
