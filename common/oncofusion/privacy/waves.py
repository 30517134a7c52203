"""How a marker's values are summed under privacy, before anyone knows their scale.

A histogram fine enough for a narrow marker would drown a wide one in noise. So each value adds
waves of its logarithm, from far slower than a decade to far faster: the empirical characteristic
function. Slow waves show the level, and those that fade show the spread. Such sums add over sites.

A patient adds a vector of length at most 1 to a marker's row, whatever the value.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np

from oncofusion.preprocessing.measurements import ABOVE, BELOW, MEASURED
from oncofusion.preprocessing.names import Panel
from oncofusion.record import Array
from oncofusion.study.plan import Range

MAX_PRIVATE_MARKERS = 5000
FREQUENCIES = np.geomspace(0.25, 250, 32)  # in radians per decade
# Most go to the waves that measure a usual spread, from a tenth of a decade to a whole one.
_ENERGIES = 1 + 3 * np.exp(-(np.log(FREQUENCIES / 2.5) ** 2) / 2)
AMPLITUDES = np.sqrt(_ENERGIES / _ENERGIES.sum())
# A flagged cell splits its length between a count, and the waves of its printed limit.
FLAG_COUNT, FLAG_WAVES = 0.8, 0.6
_WIDE_TABLE = 18  # markers. With more, a modality gets no more of the budget
_WEIGHT_WITH_A_RANGE = 0.1  # of a marker whose gaps are all that is wanted


class Channel(IntEnum):
    """Whose waves are summed apart."""

    POSITIVE = 0
    NEGATIVE = 1
    LOWER_LIMIT = 2
    UPPER_LIMIT = 3


class Cell(IntEnum):
    """The plain counts, which come first in a row."""

    ZERO = 0
    BELOW = 1
    ABOVE = 2
    MISSING = 3  # in controls, and the next in cancers
    ABSENT = 5  # likewise, of those who lack the whole modality


CELLS = 7
ROW_LENGTH = CELLS + len(Channel) * 2 * len(FREQUENCIES)


def waves_of(rows: Array) -> Array:
    """A view of [markers, ROW_LENGTH], as [markers, channels, cosines and then sines]."""
    return rows[:, CELLS:].reshape(len(rows), len(Channel), -1)


def waves_at(decades: Array) -> Array:
    """[values] to [values, cosines and then sines], each of length 1."""
    angles = (decades[:, None] * FREQUENCIES).astype(np.float32)
    return np.hstack([np.cos(angles), np.sin(angles)]) * np.tile(AMPLITUDES, 2)


def marker_rows(values: Array, censoring: Array, cancer: Array, present: Array) -> Array:
    """From [patients, markers]."""
    rows = np.zeros((values.shape[1], ROW_LENGTH))
    for row, own, flags in zip(rows, values.T, censoring.T, strict=True):
        is_gap = np.isnan(own)
        measured = flags == MEASURED
        below, above = ((flags == side) & ~is_gap for side in (BELOW, ABOVE))
        row[:CELLS] = [
            np.count_nonzero(measured & (own == 0)),
            FLAG_COUNT * np.count_nonzero(below),
            FLAG_COUNT * np.count_nonzero(above),
            *np.bincount(cancer[is_gap & present], minlength=2),
            *np.bincount(cancer[is_gap & ~present], minlength=2),
        ]
        weights = np.array([measured, measured, below, above]) * [
            [1],
            [1],
            [FLAG_WAVES],
            [FLAG_WAVES],
        ]
        weights *= np.array([own > 0, own < 0, own > 0, own > 0])
        used = weights.any(axis=0)
        row[CELLS:] = (weights[:, used] @ waves_at(np.log10(np.abs(own[used])))).ravel()
    return rows


def in_other_units(rows: Array, factors: Array) -> Array:
    """As if each marker's values had been multiplied by its factor."""
    cosines, sines = np.split(waves_of(rows), 2, axis=2)
    turned = (cosines + 1j * sines) * np.exp(1j * np.log10(factors)[:, None, None] * FREQUENCIES)
    waves = np.concatenate([turned.real, turned.imag], axis=2)
    return np.hstack([rows[:, :CELLS], waves.reshape(len(rows), -1)])


def stated_ranges(markers: Sequence[str], stated: Mapping[str, Range]) -> Array:
    """[markers, 2] in the markers' own units, and NaN where the plan gives none."""
    ranges = np.full((len(markers), 2), np.nan)
    places, factors = Panel(markers).locate([*stated])
    for own, place, factor in zip(stated.values(), places, factors, strict=True):
        if place >= 0:
            ranges[place] = own.lower / factor, own.upper / factor
    return ranges


def share_of_a_marker(markers: int) -> float:
    """Of the budget, relative to other modalities'. A wide table must not drown a single assay."""
    return min(markers, _WIDE_TABLE) ** 0.75 / markers


def gains(
    markers: Mapping[str, Sequence[str]], stated: Mapping[str, Mapping[str, Range]]
) -> dict[str, Array]:
    """By modality: the factor of each marker's row, so that all the rows have length 1 together."""
    weights = {
        name: share_of_a_marker(len(own))
        * np.where(
            np.isnan(stated_ranges(own, stated.get(name, {}))[:, 0]), 1, _WEIGHT_WITH_A_RANGE
        )
        for name, own in markers.items()
    }
    total = sum(own.sum() for own in weights.values())
    return {name: np.sqrt(own / total) for name, own in weights.items()}


def has_every_range(
    markers: Mapping[str, Sequence[str]], stated: Mapping[str, Mapping[str, Range]]
) -> bool:
    return not any(
        np.isnan(stated_ranges(own, stated.get(name, {}))).any() for name, own in markers.items()
    )
