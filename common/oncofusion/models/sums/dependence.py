"""Averaged n-dependence estimators (Webb et al., 2012), on markers cut by description length."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np
from scipy.special import logsumexp, xlogy

from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, Floats, Integers, Record

_EDGES = np.linspace(-4, 4, 65)
_LEVELS = 6  # at most, for each marker
_NO_CUT = 99.0  # beyond any standard score
_STANDARD = "standard"
_LEVELLED = "levelled"


class Task(Record):
    markers: Integers  # [members, chosen markers]
    cuts: Floats  # [members, chosen markers, levels - 1]
    tables: Floats  # [members, sets of markers, classes, *levels]
    order: Integers  # of all markers, by information gain


class Fitted(Record):
    detection: Task
    origin: Task | None = None


def _bits(counts: Array) -> Array:
    """Entropy times size, over the first axis."""
    total = counts.sum(axis=0)
    return (xlogy(total, total) - xlogy(counts, counts).sum(axis=0)) / math.log(2)


def mdl_cuts(counts: Array, most: int) -> tuple[list[int], float]:
    """Fayyad and Irani's cuts of [classes, bins], as the first bin above each, and their gain in
    bits.
    """

    def best_cut(start: int, end: int) -> list[tuple[float, int, int, int]]:
        whole = counts[:, start:end].sum(axis=1)
        left = counts[:, start : end - 1].cumsum(axis=1)
        if not left.size or whole.sum() < 2:
            return []
        right = (whole[:, None] - left).clip(0)
        at = int(np.argmin(_bits(left) + _bits(right)))
        gain = float(_bits(whole) - _bits(left[:, at]) - _bits(right[:, at]))
        sides = (whole, left[:, at], right[:, at])
        codes = [np.count_nonzero(side > 0.5) * _bits(side) / max(side.sum(), 1) for side in sides]
        cost = (
            math.log2(whole.sum() - 1)
            + math.log2(max(1, 3 ** int(np.count_nonzero(whole > 0.5)) - 2))
            - codes[0]
            + codes[1]
            + codes[2]
        )
        return [(gain, start, start + at + 1, end)] if gain > max(float(cost), 1e-9) else []

    cuts = list[int]()
    gained = 0.0
    open_cuts = best_cut(0, counts.shape[1])
    while open_cuts and len(cuts) < most:
        open_cuts.sort()
        gain, start, cut, end = open_cuts.pop()
        cuts = [*cuts, cut]
        gained = gained + gain
        open_cuts += best_cut(start, cut) + best_cut(cut, end)
    return sorted(cuts), gained


def log_joint(tables: Array, cells: Array, sizes: Array, parents: int) -> Array:
    """[samples, classes], up to a constant, from [sets of markers, classes, *levels] counts.

    `cells` is [samples, markers], and `sizes` has each marker's number of levels.
    """
    scores: dict[tuple[int, ...], Array] = defaultdict(lambda: np.zeros(1))
    for table, chosen in zip(tables, combinations(range(cells.shape[1]), parents + 1), strict=True):
        joint = table[:, *cells[:, chosen].T]
        for axis, child in enumerate(chosen):
            others = tuple(marker for marker in chosen if marker != child)
            given = table.sum(axis=1 + axis)[:, *cells[:, others].T].reshape(len(table), -1)
            if others not in scores:
                scores[others] = np.log(given + 1 / len(table) / sizes[list(others)].prod())
            scores[others] = scores[others] + np.log((joint + 1 / sizes[child]) / (given + 1))
    return logsumexp(list(scores.values()), axis=0).T


class Dependence(SumFitted[Fitted]):
    fitted = Fitted
    most_questions = 4
    parents: int
    most_markers: int  # by information gain, since tables grow as a power of their number

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        detection = yield from self._fit_task(of_origins=False)
        origin = (yield from self._fit_task(of_origins=True)) if self.recipe.origins else None
        return Fitted(detection=detection, origin=origin)

    def _fit_task(self, of_origins: bool) -> Asking[Task]:
        width = len(self.recipe.markers())
        design = FeatureSpec(_STANDARD, of_origins=of_origins)
        counts = yield from steps.histograms(self, design, width, _EDGES)
        cuts = np.full((self.members, width, _LEVELS - 1), _NO_CUT)
        gains = np.zeros((self.members, width))
        for member, marker in np.ndindex(gains.shape):
            found, gains[member, marker] = mdl_cuts(counts[member, :, marker], _LEVELS - 1)
            cuts[member, marker, : len(found)] = _EDGES[np.array(found, int) - 1]
        chosen = steps.best(gains, self.most_markers)
        cuts = np.take_along_axis(cuts, chosen[..., None], axis=1)
        order = min(self.parents + 1, width)
        shape = (
            self.members,
            math.comb(chosen.shape[1], order),
            counts.shape[1],
            *[_LEVELS] * order,
        )
        design = FeatureSpec(_LEVELLED, {"markers": chosen, "cuts": cuts}, of_origins)
        tables = yield Query(design, statistics.joint_counts, shape, [np.array([_LEVELS, order])])
        return Task(
            markers=chosen,
            cuts=cuts,
            tables=tables.clip(0) * self.recipe.patients,
            order=steps.best(gains.sum(axis=0), width),
        )

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        if stage == _STANDARD:
            return self.standard_scores(inputs)
        scores = steps.columns(inputs.matrix(), given["markers"])
        return (scores[..., None] > given["cuts"][:, None]).sum(axis=3)

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        detection = self._log_joints(fitted.detection, inputs)
        origins = self._log_joints(fitted.origin, inputs) if fitted.origin else None
        return Scores.of(detection[..., 1] - detection[..., 0], origins, inputs)

    def _log_joints(self, task: Task, inputs: Inputs) -> Array:
        """[members, samples, classes]"""
        cells = self.features(_LEVELLED, dict(task), inputs)
        sizes = 1 + (task.cuts < _NO_CUT).sum(axis=2)
        parents = task.tables.ndim - 4
        by_member = zip(task.tables, cells, sizes, strict=True)
        return np.stack([log_joint(*own, parents) for own in by_member])

    def ranked(self, fitted: Fitted) -> Array:
        return fitted.detection.order
