"""Patients' rows in a form that can be compared, and how unlikely a match is by chance."""

from collections.abc import Mapping

import numpy as np

from oncofusion.features.measurements import MEASURED, Measurements
from oncofusion.record import Array

_DROPPED_BITS = 7  # of a float32, leaving five digits, so that a change of unit still matches
_FEW_MARKERS = 32
_SAME_RANKS = 0.99
# Markers depend on each other, so a match is likelier than their separate chances suggest.
_SPARE_BITS = 16


def comparable_rows(measurements: Measurements, markers: Mapping[str, list[str]]) -> Array:
    """[samples, markers of every modality]. A censored cell is infinite, and a gap is NaN."""
    parts = []
    for modality, names in markers.items():
        rows = np.full((len(measurements), len(names)), np.nan, np.float32)
        if assay := measurements.assays.get(modality):
            values, censoring = assay.columns(names)
            words = np.ascontiguousarray(values + 0, np.float32).view(np.uint32)  # -0 becomes 0
            rounded = (words + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
            known = ~np.isnan(values)
            rows[known] = rounded.view(np.float32)[known]
            rows[censoring != MEASURED] = np.inf * censoring[censoring != MEASURED]
        parts.append(rows)
    return np.hstack(parts)


def identities(rows: Array) -> Array:
    """A number for each row, which equal rows share."""
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(as_bytes, return_inverse=True)[1]


def surprisal(rows: Array) -> Array:
    """For each row, -log2 of the chance that another patient has the same values.

    Gaps, zeros, censored cells and values that most patients share count for nothing.
    """
    identity = identities(rows)
    distinct = rows[np.unique(identity, return_index=True)[1]]
    bits = np.zeros(len(distinct))
    for column, weight in zip(distinct.T, _independent_shares(distinct), strict=True):
        known = np.isfinite(column)
        levels, level, counts = np.unique(column[known], return_inverse=True, return_counts=True)
        if len(levels) < 2:
            continue
        spread = 2 * np.ptp(np.quantile(levels, [0.25, 0.75]))
        # A value that nobody else has here is no rarer than the column's resolution allows.
        rarest = min(np.diff(levels).min() / spread, 1 / len(levels))
        chance = np.maximum((counts - 1) / known.sum(), rarest)
        telling = (levels != 0) & (2 * counts <= known.sum())
        bits[known] -= weight * (np.log2(chance) * telling)[level]
    return bits[identity]


def is_informative(rows: Array, patients: int) -> Array:
    """Whether, among so many patients, an equal row must be the same person's."""
    return surprisal(rows) >= 2 * np.log2(patients) + _SPARE_BITS


def _independent_shares(rows: Array) -> Array:
    """In a short panel, markers that restate each other count as one between them."""
    if rows.shape[1] > _FEW_MARKERS:
        return np.ones(rows.shape[1])
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in rows.T])
    centred = ranks - ranks.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0).clip(1e-9)
    return 1 / np.count_nonzero(np.abs(centred.T @ centred) > _SAME_RANKS, axis=0).clip(1)
