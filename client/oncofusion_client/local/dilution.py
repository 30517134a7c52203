"""Tumour DNA diluted into normal DNA, as in plasma, and then sequenced."""

from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import METHYLATION
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.record import Array

FRACTIONS = (0.5, 0.25, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
TRAINING_FRACTIONS = FRACTIONS[:6]  # below 1%, a diluted cancer is a mislabelled control
_ROUNDING = 1e-4


def mixed(
    measurements: Measurements,
    rows: Array,
    backgrounds: Array,
    fractions: Array,
    coverage: int,
    rng: np.random.Generator,
) -> Measurements:
    """Each background sample, with that fraction of its methylation taken from one of `rows`."""
    assay = measurements.assays[METHYLATION.name]
    result = measurements[backgrounds]
    shares = (
        fractions[:, None] * assay.values[rows]
        + (1 - fractions[:, None]) * assay.values[backgrounds]
    )
    if (shares < 0).any() or (shares > 1 + _ROUNDING).any():
        raise OncoFusionError("Dilution needs methylation as fractions from 0 to 1.")
    reads = rng.binomial(coverage, np.nan_to_num(shares).clip(0, 1))
    values = np.where(np.isnan(shares), np.nan, reads / coverage).astype(np.float32)
    methylation = replace(result.assays[METHYLATION.name], values=values)
    return replace(result, assays=result.assays | {METHYLATION.name: methylation})


def backgrounds_for(
    cancer: Array, groups: Array, usable: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The usable rows, each with a control of its own group. A control is its own background."""
    rows = [np.zeros(0, np.intp)]
    backgrounds = [np.zeros(0, np.intp)]
    for group in np.unique(groups[usable]):
        controls, cancers = (
            np.flatnonzero(usable & (groups == group) & (cancer == label)) for label in (0, 1)
        )
        if len(controls):
            rows += [controls, cancers]
            backgrounds += [controls, np.resize(rng.permutation(controls), len(cancers))]
    return np.concatenate(rows), np.concatenate(backgrounds)
