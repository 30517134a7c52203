"""Distributions of scores, known only through the size and mean of each bin."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import model_validator

from oncofusion.record import Array, Doubles, Floats, Record, require_shapes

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

    def spread(self) -> "Distribution":
        """Undo a histogram's binning as far as its neighbours allow, keeping each bin's mean.

        A tail quantile often lies inside the outermost bin, where the mean alone is too coarse.
        """
        if len(self.points) < 2:
            return self
        slopes = np.diff(self.points) / ((self.weights[1:] + self.weights[:-1]) / 2)
        slopes = np.minimum(np.append(slopes[0], slopes), np.append(slopes, slopes[-1]))
        offsets = (np.arange(_POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN - 0.5
        points = self.points[:, None] + (slopes * self.weights)[:, None] * offsets
        weights = np.repeat(self.weights / _POINTS_PER_BIN, _POINTS_PER_BIN)
        return Distribution.of(points.ravel(), weights)
