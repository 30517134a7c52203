"""Sketches of one modality, pooled into weighted points per marker."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from oncofusion.protocol.exchanges.describe import Sketch
from oncofusion.record import Array

_NORMAL_POINTS = 32
_ROUNDING = 1e-9  # of a sum of shares


@dataclass(frozen=True)
class Points:
    """[markers, points], rising along each row. Points of no weight come last."""

    values: Array
    weights: Array
    resolution: float = 0  # the share of a site's values that half of a group may hold

    @classmethod
    def pool(cls, sketches: list[tuple[Array, Sketch]], markers: int) -> Points:
        """Each sketch comes with the row of each of its markers."""
        values = np.zeros((markers, sum(part.means.shape[1] for _, part in sketches)), np.float32)
        weights = np.zeros_like(values)
        start = 0
        for rows, part in sketches:
            span = slice(start, start + part.means.shape[1])
            start = span.stop
            values[rows, span] = part.means
            weights[rows, span] = part.sizes
        order = np.argsort(np.where(weights > 0, values, np.inf), axis=1, kind="stable")
        values, weights = (np.take_along_axis(part, order, axis=1) for part in (values, weights))
        fewest_groups = min(part.means.shape[1] - 1 for _, part in sketches)
        filled = np.where(weights > 0, values, cls(values, weights).highest[:, None])
        return cls(filled, weights, 0.5 / max(2, fewest_groups))

    @classmethod
    def normal(cls, markers: int) -> Points:
        values = np.tile(ndtri((np.arange(_NORMAL_POINTS) + 0.5) / _NORMAL_POINTS), (markers, 1))
        return cls(values, np.ones_like(values))

    def __getitem__(self, rows: Array) -> Points:
        return Points(self.values[rows], self.weights[rows], self.resolution)

    @property
    def total(self) -> Array:
        return self.weights.sum(axis=1, dtype=np.float64)

    @property
    def lowest(self) -> Array:
        return self.values[:, 0]

    @property
    def highest(self) -> Array:
        last = (np.count_nonzero(self.weights, axis=1) - 1).clip(0)
        return self.values[np.arange(len(last)), last]

    def mean(self, values: Array) -> Array:
        return (self.weights * values).sum(axis=1, dtype=np.float64) / self.total.clip(1)

    def moments(self, values: Array) -> tuple[Array, Array]:
        """The mean and the deviation of [markers, points] that these points have become."""
        centre = self.mean(values)
        return centre, np.sqrt(self.mean((values - centre[:, None]) ** 2))

    def middle_half(self) -> Array:
        """[markers, 2]: ends that hold it for sure, even if a few large groups stand for it."""
        shares = [0.25 - self.resolution, 0.75 + self.resolution - _ROUNDING]
        return self.quantiles(np.tile(shares, (len(self.values), 1)))

    def quantiles(self, shares: Array) -> Array:
        """[markers, shares] from [markers, shares]."""
        cumulative = np.cumsum(self.weights, axis=1, dtype=np.float64) / self.total.clip(1)[:, None]
        index = np.stack([(cumulative < share[:, None]).sum(axis=1) for share in shares.T], axis=1)
        return np.take_along_axis(self.values, index.clip(0, self.values.shape[1] - 1), axis=1)

    def smooth_quantiles(self, shares: Array) -> Array:
        """Likewise, but between the points, each of which stands at the middle of its group."""
        middles = np.cumsum(self.weights, axis=1, dtype=np.float64) - self.weights / 2
        middles /= self.total.clip(1)[:, None]
        return np.array(
            [np.interp(*own) for own in zip(shares, middles, self.values, strict=True)]
        ).reshape(shares.shape)
