"""Percent signs and stars, whose meaning depends on the rest of their column."""

import re

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import BELOW, BEYOND_A_FRACTION, MEASURED
from oncofusion.record import Array
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import Cells, Mark
from oncofusion_client.data.table import Table

_IN_PERCENT = re.compile(r"%|percent|\bpct\b", re.IGNORECASE)
# The marked cells' median over the plain ones'. Near 1 they are alike, and near 100 they are not.
_ALIKE = 5
_APART = 20
_LEAST_TIES = 3  # of a run's limit


def settle_marks(
    table: Table[AssaySource], markers: list[str], cells: Cells, one_scale: bool
) -> None:
    """In place. With `one_scale`, all the table's markers are fractions, or all are percents."""
    for at in np.flatnonzero((cells.marks & Mark.PERCENT).any(axis=0)):
        span = slice(None) if one_scale else at
        marked = cells.marks[:, span] & Mark.PERCENT > 0
        if not _stays_in_percent(table, markers[at], cells.values[:, span], marked):
            cells.values[:, span][marked] /= 100
        if one_scale:
            break
    starred = np.flatnonzero((cells.marks & Mark.STAR).any(axis=0))
    if high := [markers[at] for at in starred if _unstar_high(*(own[:, at] for own in cells))]:
        table.report.notes.append(
            f"{table.name}: a starred value of {some(high)} lies above all the measured ones. It "
            "is read as extrapolated, and not as a lower limit."
        )
        table.report.inferred.append(
            f'{table.name} has high starred values: give extrapolated = "*".'
        )


def _stays_in_percent(table: Table[AssaySource], name: str, values: Array, marked: Array) -> bool:
    if table.source.scale == "percent" or _IN_PERCENT.search(name):
        return True
    plain = np.abs(values[~marked & (np.abs(values) > 0)])
    if not len(plain):
        return False
    table.report.inferred.append(f"{table.name} has % in only some cells of {name!r}: use one way.")
    ratio = np.median(np.abs(values[marked])) / np.median(plain)
    if plain.max() > BEYOND_A_FRACTION or ratio < _ALIKE:
        return True
    if ratio < _APART:
        raise OncoFusionError(
            f"{table.name}, column {name!r}: some cells have a %, and the others could be "
            "percents or fractions. Write all alike."
        )
    return False


def _unstar_high(values: Array, censoring: Array, marks: Array) -> bool:
    """Bio-Plex stars values that it extrapolates at either end. Other makers star a run's limit."""
    measured = values[(censoring == MEASURED) & ~np.isnan(values)]
    if len(measured) < _LEAST_TIES:
        return False
    high = np.flatnonzero(
        (marks & Mark.STAR > 0) & (censoring == BELOW) & (values > measured.max())
    )
    _, level, ties = np.unique(values[high], return_inverse=True, return_counts=True)
    censoring[high[ties[level] < _LEAST_TIES]] = MEASURED
    return bool((ties < _LEAST_TIES).any())
