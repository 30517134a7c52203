"""Random-effects summary of the sites' figures: logit scale, REML, Hartung-Knapp."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, stdtrit

from oncofusion.record import Array
from oncofusion.stats.estimates import Z95, Estimate, Figure


class MetaEstimate(Estimate):
    prediction_low: float  # where the figure of a new site is expected to lie
    prediction_high: float
    tau2: float
    i2: float
    sites: int


def random_effects(figures: Sequence[Figure]) -> MetaEstimate | None:
    """None for fewer than two sites."""
    count = len(figures)
    if count < 2:
        return None
    effects, variances = np.array([figure.on_logit_scale() for figure in figures]).T
    tau2 = _between_site_variance(effects, variances)
    weights = 1 / (variances + tau2)
    centre = np.average(effects, weights=weights)
    dispersion = weights @ (effects - centre) ** 2 / (count - 1)
    t = stdtrit(count - 1, 0.975)
    # Hartung-Knapp shrinks to no width when sites happen to agree, so the ordinary interval
    # stands in where it is wider (Wiksten et al., 2016).
    reach = max(t * math.sqrt(dispersion), Z95) / math.sqrt(weights.sum())
    prediction_reach = math.hypot(reach, t * math.sqrt(tau2))
    precision = 1 / variances
    typical = (count - 1) * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    return MetaEstimate(
        value=expit(centre),
        low=expit(centre - reach),
        high=expit(centre + reach),
        prediction_low=expit(centre - prediction_reach),
        prediction_high=expit(centre + prediction_reach),
        tau2=tau2,
        i2=tau2 / (tau2 + typical),
        sites=count,
    )


def _between_site_variance(effects: Array, variances: Array) -> float:
    def deviance(tau2: float) -> float:
        weights = 1 / (variances + tau2)
        residuals = effects - np.average(effects, weights=weights)
        return -np.log(weights).sum() + math.log(weights.sum()) + weights @ residuals**2

    # The restricted likelihood can have two peaks: bracket the higher one first.
    grid = np.append(0, np.geomspace(1e-6, 1, 60) * (np.ptp(effects) ** 2 + 1))
    best = int(np.argmin([deviance(tau2) for tau2 in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    found = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-10}).x
    return float(found) if deviance(found) < deviance(0) else 0.0
