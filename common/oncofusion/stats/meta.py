"""Random-effects summary of the sites' figures: logit scale, REML, Hartung-Knapp."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit, stdtrit

from oncofusion.record import Array
from oncofusion.stats.estimates import Z95, Estimate, Figure, wilson

_FEW_EVENTS = 10


class MetaEstimate(Estimate):
    prediction_low: float  # where the figure of a new site is expected to lie
    prediction_high: float
    tau2: float
    i2: float
    sites: int


def random_effects(figures: Sequence[Figure], proportions: bool = False) -> MetaEstimate | None:
    """None for fewer than two sites."""
    if len(figures) < 2:
        return None
    values, sizes = np.array([(figure.value, figure.effective_size) for figure in figures]).T
    if not values.any() or (values == 1).all():
        return _unanimous(values[0], sizes)
    sparse = proportions and (np.minimum(values, 1 - values) * sizes).min() < _FEW_EVENTS
    if sparse or any(figure.degenerate for figure in figures):
        effects, variances = _working_effects(values, sizes)
    else:
        effects, variances = np.array([figure.on_logit_scale() for figure in figures]).T
    return _summarise(effects, variances, expit)


def plain_random_effects(figures: Sequence[tuple[float, float]]) -> MetaEstimate | None:
    """For values and variances with noise added, which can lie beyond 0 and 1."""
    if len(figures) < 2:
        return None
    values, variances = np.array(figures).T
    return _summarise(values, variances, lambda value: min(1.0, max(0.0, value)))


def _summarise(effects: Array, variances: Array, back: Callable[[float], float]) -> MetaEstimate:
    count, tau2 = len(effects), _between_site_variance(effects, variances)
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
        value=back(centre),
        low=back(centre - reach),
        high=back(centre + reach),
        prediction_low=back(centre - prediction_reach),
        prediction_high=back(centre + prediction_reach),
        tau2=tau2,
        i2=tau2 / (tau2 + typical),
        sites=count,
    )


def _unanimous(value: float, sizes: Array) -> MetaEstimate:
    """Every site is at 0, or at 1. A new site is given the smallest site's interval."""
    alone = wilson(value, sizes.min())
    return MetaEstimate(
        **dict(wilson(value, sizes.sum())),
        prediction_low=alone.low,
        prediction_high=alone.high,
        tau2=0,
        i2=0,
        sites=len(sizes),
    )


def _working_effects(values: Array, sizes: Array) -> tuple[Array, Array]:
    """The binomial-normal model, by penalised quasi-likelihood (Breslow and Clayton, 1993).

    With few events a site's own logit is biased or infinite, so linearise at its fitted value.
    """
    fitted = logit((values * sizes + 0.5) / (sizes + 1))
    for _ in range(50):
        slopes = expit(fitted) * expit(-fitted)
        effects, variances = fitted + (values - expit(fitted)) / slopes, 1 / (sizes * slopes)
        tau2 = _between_site_variance(effects, variances)
        centre = np.average(effects, weights=1 / (variances + tau2))
        step = centre + tau2 / (tau2 + variances) * (effects - centre) - fitted
        if np.abs(step).max() < 1e-4:
            break
        fitted = (fitted + step.clip(-1, 1)).clip(-15, 15)
    return effects, variances


def _between_site_variance(effects: Array, variances: Array) -> float:
    def deviance(tau2: Array | float) -> Array:
        weights = 1 / np.add.outer(tau2, variances)
        total, weighted = weights.sum(axis=-1), weights @ effects
        return (
            np.log(total)
            - np.log(weights).sum(axis=-1)
            + weights @ effects**2
            - weighted**2 / total
        )

    # The restricted likelihood can have two peaks: bracket the higher one first.
    grid = np.append(0, np.geomspace(1e-6, 1, 60) * (np.ptp(effects) ** 2 + 1))
    best = int(np.argmin(deviance(grid)))
    if not best:
        return 0.0
    bounds = grid[best - 1], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8}).x)
