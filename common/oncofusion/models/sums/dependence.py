"""Averaged n-dependence estimators (Webb et al., 2012), on markers cut by description length."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import logsumexp, xlogy

from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, ShapeError

_EDGES = np.linspace(-4, 4, 65)
_LEVELS = 6
_STANDARD, _LEVELLED = range(2)


def _bits(counts: Array) -> Array:
    """Entropy times size, over the first axis."""
    total = counts.sum(axis=0)
    return (xlogy(total, total) - xlogy(counts, counts).sum(axis=0)) / math.log(2)


def mdl_cuts(counts: Array, most: int) -> tuple[list[int], float]:
    """Fayyad and Irani's cuts of [classes, bins], as the first bin above each, and their gain in
    bits.
    """

    def best_cut(start: int, end: int) -> list[tuple[float, int, int, int]]:
        whole, left = counts[:, start:end].sum(axis=1), counts[:, start : end - 1].cumsum(axis=1)
        if not left.size or whole.sum() < 2:
            return []
        right = (whole[:, None] - left).clip(0)
        at = int(np.argmin(_bits(left) + _bits(right)))
        gain, sides = (
            float(_bits(whole) - _bits(left[:, at]) - _bits(right[:, at])),
            (whole, left[:, at], right[:, at]),
        )
        codes = [np.count_nonzero(side > 0.5) * _bits(side) / max(side.sum(), 1) for side in sides]
        cost = (
            math.log2(whole.sum() - 1)
            + math.log2(max(1, 3 ** int(np.count_nonzero(whole > 0.5)) - 2))
            - codes[0]
            + codes[1]
            + codes[2]
        )
        return [(gain, start, start + at + 1, end)] if gain > max(float(cost), 1e-9) else []

    cuts, gained, open_cuts = list[int](), 0.0, best_cut(0, counts.shape[1])
    while open_cuts and len(cuts) < most:
        open_cuts.sort()
        gain, start, cut, end = open_cuts.pop()
        cuts, gained = [*cuts, cut], gained + gain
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


class Dependence(SumFitted):
    most_questions = 4
    parents: int
    most_markers: int  # by information gain, since tables grow as a power of their number

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        parts = yield from self._fit_task(of_origins=False)
        return parts + ((yield from self._fit_task(of_origins=True)) if self.recipe.origins else [])

    def _fit_task(self, of_origins: bool) -> Asking[list[Array]]:
        width, design = len(self.recipe.markers()), FeatureSpec(_STANDARD, of_origins=of_origins)
        counts = yield from steps.histograms(self, design, width, _EDGES)
        cuts, gains = (
            np.full((self.members, width, _LEVELS - 1), 99.0),
            np.zeros((self.members, width)),
        )
        for member, marker in np.ndindex(gains.shape):
            found, gains[member, marker] = mdl_cuts(counts[member, :, marker], _LEVELS - 1)
            cuts[member, marker, : len(found)] = _EDGES[np.array(found, int) - 1]
        chosen = steps.best(gains, self.most_markers)
        cuts, order = (
            np.take_along_axis(cuts, chosen[..., None], axis=1),
            min(self.parents + 1, width),
        )
        shape = (
            self.members,
            math.comb(chosen.shape[1], order),
            counts.shape[1],
            *[_LEVELS] * order,
        )
        design = FeatureSpec(_LEVELLED, [chosen, cuts], of_origins)
        tables = yield Query(design, statistics.joint_counts, shape, [np.array([_LEVELS, order])])
        return [
            chosen,
            cuts,
            tables.clip(0) * self.recipe.patients,
            steps.best(gains.sum(axis=0), width),
        ]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        if stage == _STANDARD:
            return self.standard_scores(inputs)
        return (steps.columns(inputs.matrix(), parts[0])[..., None] > parts[1][:, None]).sum(axis=3)

    def predict(self, parts: list[Array], inputs: Inputs) -> Scores:
        detection, origins = (
            self._log_joints(own, inputs) if own else None for own in (parts[:4], parts[4:])
        )
        if detection is None:
            raise ShapeError("no tables")
        return Scores.of(detection[..., 1] - detection[..., 0], origins, inputs)

    def _log_joints(self, parts: list[Array], inputs: Inputs) -> Array:
        _, cuts, tables, _ = parts
        cells, sizes = self.features(_LEVELLED, parts, inputs), 1 + (cuts < 99).sum(axis=2)
        return np.stack(
            [log_joint(*own, tables.ndim - 4) for own in zip(tables, cells, sizes, strict=True)]
        )

    def ranked(self, parts: list[Array]) -> Array:
        return parts[3]
