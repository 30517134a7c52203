"""Distributions of scores, known only through the size and mean of each bin."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import model_validator

from oncofusion.record import Array, Doubles, Floats, Integers, Record, require_shapes

_POINTS_PER_BIN = 5


class Distribution(Record):
    """Weighted points in rising order. Distributions of disjoint samples pool by union."""

    points: Floats
    weights: Doubles

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require_shapes((self.points.size,), points=self.points, weights=self.weights)
        if not self.points.size or (self.weights <= 0).any() or (np.diff(self.points) < 0).any():
            raise ValueError("a distribution needs rising points with positive weights")
        return self

    @classmethod
    def of(cls, scores: Array, weights: Array | None = None) -> Self:
        points, index = np.unique(scores.astype(np.float32), return_inverse=True)
        return cls(points=points, weights=np.bincount(index, weights))

    @classmethod
    def pool(cls, parts: Iterable["Distribution"]) -> Self:
        points, weights = zip(*((part.points, part.weights) for part in parts), strict=True)
        return cls.of(np.concatenate(points), np.concatenate(weights))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def share_below(self, scores: Array | float, ties: float = 0.5) -> Array:
        """The share of this distribution below each score, with ties counted in part."""
        cumulative = np.concatenate([[0], np.cumsum(self.weights)]) / self.total
        left, right = (np.searchsorted(self.points, scores, side) for side in ("left", "right"))
        return ((1 - ties) * cumulative[left] + ties * cumulative[right]).clip(0, 1)

    def share_above(self, scores: Array | float) -> Array:
        return 1 - self.share_below(scores, ties=1)

    def quantile(self, shares: Array | float) -> Array:
        centres = (np.cumsum(self.weights) - self.weights / 2) / self.total
        return np.asarray(np.interp(shares, centres, self.points))


class Histogram(Record):
    bins: Distribution  # the mean score and size of each
    tied: Integers  # 1 where a bin stands for one score that many patients share

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        require_shapes(self.bins.points.shape, tied=self.tied)
        return self

    def spread(self) -> Distribution:
        """Undo the binning as far as neighbouring bins allow, keeping each bin's mean.

        A tail quantile often lies inside the outermost bin, where the mean alone is too coarse.
        """
        means, sizes = self.bins.points, self.bins.weights
        if len(means) < 2:
            return self.bins
        extents = np.where(self.tied, 0, sizes)
        slopes = np.diff(means) / ((extents[1:] + extents[:-1]) / 2).clip(1)
        slopes = np.minimum(np.append(slopes[0], slopes), np.append(slopes, slopes[-1]))
        offsets = (np.arange(_POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN - 0.5
        points = means[:, None] + (slopes * extents)[:, None] * offsets
        return Distribution.of(points.ravel(), np.repeat(sizes / _POINTS_PER_BIN, _POINTS_PER_BIN))
