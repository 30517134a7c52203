"""Distributions of scores, as weighted points."""

from typing import Self

import numpy as np
from pydantic import model_validator

from oncofusion.record import Array, Doubles, Floats, Record, require_shapes


class Distribution(Record):
    """Weighted points in rising order."""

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

    def scaled_to(self, total: float) -> Distribution:
        return Distribution(points=self.points, weights=self.weights * (total / self.total))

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

    def at_rank(self, ranks: Array | float) -> Array:
        """Rank 1 is the lowest score. Unlike `quantile`, this never falls beside a tie."""
        places = np.searchsorted(np.cumsum(self.weights), np.asarray(ranks) - 1e-9)
        return self.points[places.clip(max=len(self.points) - 1)]

    def quantile(self, shares: Array | float) -> Array:
        centres = (np.cumsum(self.weights) - self.weights / 2) / self.total
        return np.asarray(np.interp(shares, centres, self.points))
