"""Calibration and thresholds, from noised histograms of the training sites' scores."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtr, ndtri

from oncofusion.privacy.tables import RAW_SCORE_EDGES
from oncofusion.protocol.exchanges.calibrate import CALIBRATE_WITH_NOISE
from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium
from oncofusion_server.stages.calibrate import ClassScores, calibration_requests
from oncofusion_server.stages.train import Run

_POINTS = 1000
# The patients, centre and spread of a curve. Noise could otherwise fit a spike or a flat line.
_LOWEST = (10, -10, 0.2)
_HIGHEST = (np.inf, 10, 10)
_USUAL_SPREAD = 1.5  # of logits


def private_scores(
    consortium: Consortium, lineup: Lineup, runs: dict[str, Run]
) -> dict[str, ClassScores]:
    """By training."""
    requests = calibration_requests(lineup, runs)
    shapes = {"calibration": (2, len(RAW_SCORE_EDGES) + 1)}
    replies = consortium.ask(
        CALIBRATE_WITH_NOISE,
        requests,
        lambda site, reply: reply.fits(requests[site].weights, shapes),
    ).values()
    pooled = {
        name: np.sum(
            [reply.tables[name]["calibration"] for reply in replies if name in reply.tables], axis=0
        )
        for name in runs
    }
    return {
        name: ClassScores(_normal_fit(counts[1]), _normal_fit(counts[0]))
        for name, counts in pooled.items()
    }


def _normal_fit(counts: Array) -> Distribution:
    """The few scores beyond a 99% threshold drown in noise, so the whole histogram sets it."""

    def residuals(curve: Array) -> Array:
        size, centre, spread = curve
        return (
            size * np.diff(ndtr((RAW_SCORE_EDGES - centre) / spread), prepend=0, append=1) - counts
        )

    peak = RAW_SCORE_EDGES[np.argmax(np.convolve(counts, [1, 1], "valid"))]
    start = [max(counts.sum(), 2 * _LOWEST[0]), peak, _USUAL_SPREAD]
    bounds = (_LOWEST, _HIGHEST)
    size, centre, spread = least_squares(residuals, start, bounds=bounds, x_scale=[100, 1, 1]).x
    points = centre + spread * ndtri((np.arange(_POINTS) + 0.5) / _POINTS)
    return Distribution.of(points, np.full(_POINTS, size / _POINTS))
