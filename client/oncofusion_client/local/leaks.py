"""Ways in which a site's table gives its labels away, or holds a placeholder for a value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import bdtr, bdtrc, ndtr, pdtrc

from oncofusion.modalities import kind_of
from oncofusion.preprocessing.measurements import MEASURED, Assay
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.record import Array
from oncofusion.stats.roc import exact_auroc, rank_sum_z

_NEIGHBOURS = 6  # values beside a run, whose counts show how long rounding makes one
_MIN_FOR_CONSTANT = 20  # patients. Fewer can share a rounded value by chance
_RESTATING_AUROC = 0.99
_MARKERS_AT_ONCE = 8192
# How unlikely a run must be. A table has thousands of values, so one sign alone needs more.
_P_LONG_RUN = 1e-3
_P_LEANING_RUN = 0.02
_P_LONG_RUN_ALONE = 1e-6
_P_RESTATING = 1e-2  # over all the markers of the table
_GLANCE = 12  # patients of each class
_MAX_MISORDERED = 0.15  # of their pairs: room for one stray patient in each class


def unflagged_limits(
    modality: str, assay: Assay, rows: Array, cancer: Array, minimum: int
) -> tuple[Array, Array]:
    """Lower and upper limits, from runs of one value that are too long for chance or rounding.

    Where the site has both classes, a run must also lean to one of them.
    """
    lower, upper = (np.full(len(assay.markers), end, np.float32) for end in (-NO_LIMIT, NO_LIMIT))
    share = cancer[rows].mean()
    for marker in range(len(assay.markers)) if kind_of(modality).has_detection_limits else ():
        own = rows & (assay.censoring[:, marker] == MEASURED) & ~np.isnan(assay.values[:, marker])
        levels, level, counts = np.unique(
            assay.values[own, marker], return_inverse=True, return_counts=True
        )
        cancers = np.bincount(level, cancer[own]).astype(int)
        runs = [
            at
            for at in np.flatnonzero(counts >= minimum).tolist()
            if len(levels) > 2 * _NEIGHBOURS and _is_limit(counts, at, cancers[at], share)
        ]
        # A marker that is often undetected can have a lower limit anywhere, even near its top.
        floored = counts[: 2 * _NEIGHBOURS].max(initial=0) >= max(minimum, own.sum() / 100)
        for at in runs:
            above = counts[at + 1 :].sum()
            if above < counts[:at].sum() and (
                not floored or above < min(_NEIGHBOURS, int(counts[at]))
            ):
                upper[marker] = np.minimum(upper[marker], levels[at])
            else:
                lower[marker] = levels[at]
    return lower, upper


def _is_limit(counts: Array, at: int, cancers: int, share: float) -> bool:
    count = counts[at]
    above = counts[at + 1 : at + 1 + _NEIGHBOURS]
    beside = above if len(above) == _NEIGHBOURS else counts[max(0, at - _NEIGHBOURS) : at]
    chance = pdtrc(count - 1, beside.mean())
    if share in (0, 1):
        return chance <= _P_LONG_RUN_ALONE
    leaning = min(bdtr(cancers, count, share), bdtrc(cancers - 1, count, share))
    return chance <= _P_LONG_RUN and leaning <= _P_LEANING_RUN


def without_constant_markers(modality: str, assay: Assay) -> tuple[Assay, list[str]]:
    """One value for everyone is a placeholder. In a mutation table, it means no variant."""
    highest = np.fmax.reduce(assay.values, axis=0)
    constant = np.flatnonzero(highest == np.fmin.reduce(assay.values, axis=0))
    enough = (~np.isnan(assay.values[:, constant])).sum(axis=0) >= _MIN_FOR_CONSTANT
    constant = constant[enough & ~assay.censoring[:, constant].any(axis=0)]
    if not kind_of(modality).has_typical_level or not len(constant):
        return assay, []
    values = assay.values.copy()
    values[:, constant] = np.nan
    return replace(assay, values=values), [assay.markers[at] for at in constant]


def restating_markers(assay: Assay, rows: Array, cancer: Array, minimum: int) -> list[str]:
    """Those that alone separate the classes almost perfectly, beyond what chance would allow."""
    classes = [rows & assay.present & (cancer == label) for label in (0, 1)]
    if min(map(np.count_nonzero, classes)) < minimum:
        return []
    found = []
    for marker in _separating_at_a_glance(assay, classes):
        own = rows & ~np.isnan(assay.values[:, marker])
        sizes = np.bincount(cancer[own], minlength=2)
        if sizes.min() < minimum:
            continue
        area = exact_auroc(assay.values[own, marker], cancer[own], np.flatnonzero(own)).value
        chance = ndtr(-rank_sum_z(area, *sizes)) * len(assay.markers)
        if max(area, 1 - area) >= _RESTATING_AUROC and chance < _P_RESTATING:
            found.append(assay.markers[marker])
    return found


def _separating_at_a_glance(assay: Assay, classes: list[Array]) -> Iterator[int]:
    """A few patients of each class rule out most markers of a wide table cheaply."""
    glance = [np.flatnonzero(own)[:: 1 + np.count_nonzero(own) // _GLANCE] for own in classes]
    for start in range(0, len(assay.markers), _MARKERS_AT_ONCE):
        controls, cancers = (assay.values[own, start : start + _MARKERS_AT_ONCE] for own in glance)
        higher = (cancers[:, None] > controls).sum(axis=(0, 1))
        lower = (cancers[:, None] < controls).sum(axis=(0, 1))
        misordered = np.minimum(higher, lower)
        separating = np.flatnonzero(misordered <= _MAX_MISORDERED * (higher + lower))
        yield from (start + separating).tolist()
