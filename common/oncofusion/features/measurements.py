"""Samples as they were measured. These objects exist only where the rows are."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oncofusion.record import Array

BELOW, MEASURED, ABOVE = -1, 0, 1
COVARIATES = "age and sex"


@dataclass(frozen=True)
class Assay:
    """One modality. `values` is [samples, markers], NaN where missing; `censoring` matches it."""

    markers: list[str]
    values: Array
    censoring: Array
    quality: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, rows: Array) -> "Assay":
        quality = {name: values[rows] for name, values in self.quality.items()}
        return Assay(self.markers, self.values[rows], self.censoring[rows], quality)

    @property
    def present(self) -> Array:
        return np.logical_not(np.isnan(self.values).all(axis=1))

    def columns(self, markers: list[str]) -> tuple[Array, Array]:
        """Values and censoring in the order of `markers`. A marker not measured here is NaN."""
        position = {name: index for index, name in enumerate(self.markers)}
        source = np.array([position.get(name, -1) for name in markers], np.intp)
        found = source >= 0
        return np.where(found, self.values[:, source], np.nan), self.censoring[:, source] * found


@dataclass(frozen=True)
class Measurements:
    assays: dict[str, Assay]
    sex: Array  # "female", "male" or ""
    age: Array

    def __len__(self) -> int:
        return len(self.sex)

    def __getitem__(self, rows: Array) -> "Measurements":
        assays = {name: assay[rows] for name, assay in self.assays.items()}
        return Measurements(assays, self.sex[rows], self.age[rows])

    def with_covariates(self, names: Sequence[str]) -> "Measurements":
        """Add age or sex as a modality of their own, as a plan may ask."""
        if not names:
            return self
        known = {"age": self.age, "sex": np.where(self.sex == "", np.nan, self.sex == "male")}
        markers = sorted(set(names))
        values = np.column_stack([known[name] for name in markers]).astype(np.float32)
        assay = Assay(markers, values, np.zeros(values.shape, np.int8))
        return Measurements({**self.assays, COVARIATES: assay}, self.sex, self.age)
