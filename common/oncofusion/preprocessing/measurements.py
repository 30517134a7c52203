"""Samples as they were measured. These objects exist only where the rows are."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from oncofusion.modalities import COVARIATES
from oncofusion.preprocessing.names import Panel
from oncofusion.record import Array

BELOW = -1
MEASURED = 0
ABOVE = 1
UNKNOWN_LIMIT = 0.0  # the value of a censored cell that gives no number, such as `<LOD`
# No fraction reaches this, even after normalisation has pushed it a little past 1.
BEYOND_A_FRACTION = 1.5
Notation = Literal["fraction", "percent"]


@dataclass(frozen=True)
class Assay:
    """One modality. `values` is [samples, markers], NaN where missing; `censoring` matches it."""

    markers: list[str]
    values: Array
    censoring: Array
    quality: dict[str, Array] = field(default_factory=dict)
    build: str = ""  # of the genome, where it matters
    open_panel: bool = False  # the rows, not a header, named the markers
    unlisted: float = np.nan  # the value of other markers: 0 for genes with no variant in anyone
    # How the file wrote what are now fractions. None until that is settled, and for other values.
    notation: Notation | None = None
    is_logged: bool = False  # the values are on a log scale already, or must stay as written

    def __getitem__(self, rows: Array) -> Assay:
        quality = {name: values[rows] for name, values in self.quality.items()}
        return replace(
            self, values=self.values[rows], censoring=self.censoring[rows], quality=quality
        )

    @cached_property
    def present(self) -> Array:
        return ~np.isnan(np.fmax.reduce(self.values, axis=1, initial=np.nan))

    @cached_property
    def panel(self) -> Panel:
        return Panel(self.markers)

    def columns(self, markers: list[str], ppm: float = 0) -> tuple[Array, Array]:
        """Values and censoring, in the order and units of `markers`."""
        source, factors = self.panel.locate(markers, ppm)
        found = source >= 0
        others = np.where(self.present, self.unlisted, np.nan).astype(np.float32)
        values = np.where(found, self.values[:, source] * factors, others[:, None])
        return values, self.censoring[:, source] * found


@dataclass(frozen=True)
class Measurements:
    assays: dict[str, Assay]
    sex: Array  # "female", "male" or ""
    age: Array
    batch: Array  # "" where unknown
    site: str = ""  # in a study, the name of the one that measured them all

    @classmethod
    def undescribed(cls, assays: dict[str, Assay], samples: int) -> Self:
        """Of unknown sex, age and batch."""
        blank = np.full(samples, "", object)
        return cls(assays, blank, np.full(samples, np.nan, np.float32), blank)

    def __len__(self) -> int:
        return len(self.sex)

    def __getitem__(self, rows: Array) -> Measurements:
        assays = {name: assay[rows] for name, assay in self.assays.items()}
        return Measurements(assays, self.sex[rows], self.age[rows], self.batch[rows], self.site)

    def with_covariates(self, names: Sequence[str]) -> Measurements:
        """Add age or sex as a modality of their own, as a plan may ask."""
        if not names:
            return self
        known = {"age": self.age, "sex": np.where(self.sex == "", np.nan, self.sex == "male")}
        markers = sorted(set(names))
        values = np.column_stack([known[name] for name in markers]).astype(np.float32)
        assay = Assay(markers, values, np.zeros(values.shape, np.int8))
        return replace(self, assays={**self.assays, COVARIATES: assay})
