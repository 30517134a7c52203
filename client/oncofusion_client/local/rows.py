"""Patients' rows in a form that can be compared, and how unlikely a match is by chance."""

from collections.abc import Mapping

import numpy as np

from oncofusion.preprocessing.measurements import MEASURED, Measurements
from oncofusion.record import Array

# Of a float32. The first leaves five digits, so that a change of unit still matches. The second
# leaves under two, so that many values still match after they were saved with fewer decimals.
_DROPPED_BITS = 7
_DROPPED_BITS_IF_COARSE = 18
_FEW_MARKERS = 32  # up to which correlations are worth taking into account
_SAME_RANKS = 0.99  # a rank correlation at which two markers count as one
_SPIKE = 5  # so many patients at one value, and so many times too many, mark a limit
_NEAR_THE_CENTRE = 0.05  # of the spread: where an imputed mean or median lies
# Markers depend on each other, so a match is likelier than their separate chances suggest.
_SPARE_BITS = 16


def comparable_rows(
    measurements: Measurements, markers: Mapping[str, list[str]], coarse: bool = False
) -> Array:
    """[samples, markers of every modality]. A censored cell is infinite, and a gap is NaN."""
    parts = []
    dropped = _DROPPED_BITS_IF_COARSE if coarse else _DROPPED_BITS
    for modality, names in markers.items():
        rows = np.full((len(measurements), len(names)), np.nan, np.float32)
        if assay := measurements.assays.get(modality):
            values, censoring = assay.columns(names)
            words = np.ascontiguousarray(values + 0, np.float32).view(np.uint32)  # -0 becomes 0
            rounded = (words + (1 << dropped - 1)) >> dropped << dropped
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
    """For each row, -log2 of the chance that another patient has the same values."""
    identity = identities(rows)
    distinct = rows[np.unique(identity, return_index=True)[1]]
    bits = np.column_stack([_bits_of_each_value(column) for column in distinct.T])
    if rows.shape[1] > _FEW_MARKERS:
        return bits.sum(axis=1)[identity]
    correlations = _rank_correlations(distinct)
    # Markers that restate each other count as one, and what the others share is counted once.
    copies = np.count_nonzero(np.abs(correlations) > _SAME_RANKS, axis=0).clip(1)
    steadied = _SAME_RANKS * correlations + (1 - _SAME_RANKS) * np.eye(len(copies))
    shared = -np.linalg.slogdet(steadied).logabsdet / np.log(4)
    return (bits @ (1 / copies) - shared).clip(0)[identity]


def _bits_of_each_value(column: Array) -> Array:
    """Values that many patients get for one reason count for nothing: gaps, zeros, detection
    limits with or without their flags, and the centre, which imputation fills.
    """
    bits = np.zeros(len(column))
    known = np.isfinite(column)
    values = column[known].astype(np.float64)
    levels, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return bits
    spread = 2 * np.ptp(np.quantile(levels, [0.25, 0.75]))
    # A value that nobody else has here is no rarer than the column's resolution allows.
    rarest = min(np.diff(levels).min() / spread, 1 / len(levels))
    chance = np.maximum((counts - 1) / len(values), rarest)
    telling = (levels != 0) & (2 * counts <= len(values))
    if len(levels) > 2:
        from_centre = np.abs(levels - [[values.mean()], [np.median(values)]]).min(axis=0)
        telling &= from_centre > _NEAR_THE_CENTRE * spread / 2
        telling &= (counts < _SPIKE) | (
            counts < _SPIKE * np.convolve(counts, [1, 0, 1], "same") / 2
        )
        telling[[0, -1]] = False
    bits[known] = (-np.log2(chance) * telling)[level]
    return bits


def is_informative(rows: Array, patients: int) -> Array:
    """Whether, among so many patients, an equal row must be the same person's."""
    return surprisal(rows) >= 2 * np.log2(patients) + _SPARE_BITS


def _rank_correlations(rows: Array) -> Array:
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in rows.T])
    centred = ranks - ranks.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0).clip(1e-9)
    correlations = centred.T @ centred
    np.fill_diagonal(correlations, 1)
    return correlations
