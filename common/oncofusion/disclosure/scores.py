"""A site's scores as counts on the public grid, which leave only under the secure sum.

Counts are not merged into groups, so thresholds do not depend on how patients are spread over
sites. Scores are blurred a little first, or replaced where no other site's would hide them.
"""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from oncofusion.disclosure.groups import merged_runs
from oncofusion.record import Array
from oncofusion.stats import score_grid

# Of the scores' spread. The least adds 0.25% to their variance, and keeps someone who can compute a
# patient's score from seeing whether that very bin is filled. Lone scores in a tail get the most.
_LEAST_BLUR = 0.05
_MOST_BLUR = 0.5
_MOST_LOGITS = 0.25  # more would move the 99% point of a pooled curve, and bend its calibration
_SPAN_OF_A_FEW = 0.2  # in spreads. So few scores have no tail whose lengthening could be undone
_BLUR_AMONG_STAND_INS = 0.5
_STEEPEST_TAIL = 1.5  # the fall in log density over one spread that a blur is corrected for


class Company(Enum):
    """Whose scores of a class join this site's in the sum."""

    NONE = auto()  # at most a few withheld patients'
    ONE_SITE = auto()  # which sends stand-ins, among which a real score would stand out
    MANY = auto()


def class_counts(
    scores: Array,
    cancer: Array,
    patient: Array,
    company: Sequence[Company],
    minimum: int,
    draws: Array,
) -> Array:
    """[2, bins]: controls and cancers. `company` has an entry for each.

    `draws` are secret and standard normal. A sample keeps its draw in every model and fold, so that
    no mean over those takes the blur away.
    """
    counts = []
    for label in (0, 1):
        own = scores[cancer == label]
        patients = patient[cancer == label]
        size = len(np.unique(patients))
        if not size:
            shown = own
        elif company[label] is Company.NONE:
            # Under cross-validation, a fold can have a little less than a group.
            shown = stand_ins(own, patients, min(minimum, size))
        else:
            spread = (own if size >= minimum else scores).std()
            if company[label] is Company.ONE_SITE:
                shifts = _BLUR_AMONG_STAND_INS * spread * draws[cancer == label]
            else:
                shifts = _blur(own, spread, minimum, draws[cancer == label])
            shown = own + shifts * ~_in_large_tie(own, patients, minimum)
        counts.append(score_grid.counts_of(shown))
    return np.array(counts)


def _blur(scores: Array, spread: float, minimum: int, draws: Array) -> Array:
    """How far each score moves: far enough to lie among a group of its neighbours."""
    if not spread:
        return np.zeros(len(scores))
    ordered = np.sort(scores)
    rank = np.searchsorted(ordered, scores)
    first = (rank - minimum // 2).clip(0, max(0, len(scores) - minimum))
    last = (first + minimum - 1).clip(max=len(scores) - 1)
    span = ordered[last] - ordered[first] if len(scores) >= minimum else _SPAN_OF_A_FEW * spread
    width = np.clip(
        span / 2 / spread, _LEAST_BLUR, np.clip(_MOST_LOGITS / spread, _LEAST_BLUR, _MOST_BLUR)
    )
    # Blurring lengthens a tail, and so would raise the thresholds. A drift inward makes up for it.
    outward = ((scores - scores.mean()) / spread).clip(-_STEEPEST_TAIL, _STEEPEST_TAIL)
    return spread * (width * draws - width**2 / 2 * outward)


def stand_ins(scores: Array, patient: Array, minimum: int) -> Array:
    """As many made-up scores, drawn only from the means of groups of neighbouring patients.

    They follow a normal curve between and beyond those means, so that a tail keeps its length.
    """
    order = np.argsort(-scores, kind="stable")
    scores = scores[order].astype(np.float64)
    patient = patient[order]
    normal = ndtri(1 - (np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom's scores
    groups = _groups(scores, patient, minimum)
    tied = _in_large_tie(scores, patient, minimum)
    # A group that is mostly one tie takes its score: the mean would expose the few others.
    is_tie = [2 * tied[group].sum() >= len(tied[group]) for group in groups]
    centres = [
        np.quantile(scores[group][tied[group]], 0.5, method="lower")
        if tie
        else scores[group].mean()
        for group, tie in zip(groups, is_tie, strict=True)
    ]
    if len(groups) > 1:
        places = [normal[group].mean() for group in groups]
        curve = make_interp_spline(places[::-1], centres[::-1], k=1)(normal)
    else:
        curve = normal * _coarse(scores.std(ddof=len(scores) > 1))
    for group, centre, tie in zip(groups, centres, is_tie, strict=True):
        curve[group] = centre if tie else curve[group] - curve[group].mean() + centre
    return curve


def _groups(descending: Array, patient: Array, minimum: int) -> list[slice]:
    """From the top, each with `minimum` patients or more. No group's edge divides a tie."""
    starts = np.flatnonzero(np.diff(descending, prepend=np.inf))
    # A patient counts where their highest score is.
    is_highest = np.isin(np.arange(len(patient)), np.unique(patient, return_index=True)[1])
    run = merged_runs(np.add.reduceat(is_highest * 1, starts), minimum)
    edges = [*starts[np.unique(run, return_index=True)[1]].tolist(), len(descending)]
    return [slice(start, end) for start, end in pairwise(edges)]


def _in_large_tie(scores: Array, patient: Array, minimum: int) -> Array:
    """Where a group of patients shares the score, which then belongs to none of them."""
    level = np.unique(scores, return_inverse=True)[1]
    person = np.unique(patient, return_inverse=True)[1]
    pairs = np.unique(level * len(scores) + person)
    return np.bincount(pairs // max(1, len(scores)))[level] >= minimum


def _coarse(spread: float) -> float:
    """To the nearest half power of two, since an exact spread can single out one score."""
    return spread and 2 ** (np.round(2 * np.log2(spread)) / 2)
