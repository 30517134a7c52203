"""Random-effects summary of the sites' figures: logit scale, REML, Hartung-Knapp."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, logit, ndtr, softmax, stdtr, stdtrit

from oncofusion.record import Array
from oncofusion.stats.estimates import Z95, Effect, Estimate, Figure, wilson

_FEW_EVENTS = 10  # below it, a site's own logit is biased
_SITES_FOR_PREDICTION = 3  # two sites say next to nothing about how sites differ
_USUAL_SPREAD = 0.5  # the prior's median for the deviation between sites, on the logit scale
_SPREADS = 400  # points on the prior
_CAUTIOUS_QUANTILE = 0.8
_MAX_ITERATIONS = 50
_MAX_LOGIT = 15  # keeps the variance of a site with no event finite


class MetaEstimate(Estimate):
    prediction_low: float | None  # where a new site's figure is expected to lie, if sites can say
    prediction_high: float | None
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
    return _summarise(effects, variances, expit, _USUAL_SPREAD)


def plain_random_effects(figures: Sequence[tuple[float, float]]) -> MetaEstimate | None:
    """For values and variances with noise added, which can lie beyond 0 and 1."""
    if len(figures) < 2:
        return None
    values, variances = np.array(figures).T
    share = values.mean().clip(0.05, 0.95)
    usual_spread = _USUAL_SPREAD * share * (1 - share)  # from the logit scale
    return _summarise(values, variances, lambda value: min(1.0, max(0.0, value)), usual_spread)


def paired_differences(sites: Sequence[Effect]) -> tuple[Estimate, float]:
    """The random-effects mean of two or more sites' differences, and its p value against zero."""
    effects = np.array([site.value for site in sites])
    # Two models that agree on a few patients show no variance, which is no proof of precision.
    variances = np.array([max(site.variance, (0.5 / site.patients) ** 2) for site in sites])
    fit = _Fit(effects, variances)
    z = -abs(fit.centre) / fit.error
    p = 2 * max(ndtr(z), stdtr(len(sites) - 1, z / max(math.sqrt(fit.dispersion), 1e-12)))
    low, high = np.clip([fit.centre - fit.reach, fit.centre + fit.reach], -1, 1)
    return Estimate(value=fit.centre, low=low, high=high), float(p)


class _Fit:
    def __init__(self, effects: Array, variances: Array) -> None:
        self.tau2 = _between_site_variance(effects, variances)
        weights = 1 / (variances + self.tau2)
        self.centre = float(np.average(effects, weights=weights))
        self.error = 1 / math.sqrt(weights.sum())
        self.dispersion = weights @ (effects - self.centre) ** 2 / (len(effects) - 1)
        t = stdtrit(len(effects) - 1, 0.975)
        # Hartung-Knapp shrinks to no width when sites happen to agree, so the ordinary interval
        # stands in where it is wider (Wiksten et al., 2016).
        self.reach = max(t * math.sqrt(self.dispersion), Z95) * self.error


def _summarise(
    effects: Array, variances: Array, back: Callable[[float], float], usual_spread: float
) -> MetaEstimate:
    count = len(effects)
    fit = _Fit(effects, variances)
    precision = 1 / variances
    typical = (count - 1) * precision.sum() / (precision.sum() ** 2 - precision @ precision)
    new_site: tuple[float | None, float | None] = (None, None)
    if count >= _SITES_FOR_PREDICTION:
        low, high = _new_site(effects, variances, fit, usual_spread)
        new_site = back(low), back(high)
    return MetaEstimate(
        value=back(fit.centre),
        low=back(fit.centre - fit.reach),
        high=back(fit.centre + fit.reach),
        prediction_low=new_site[0],
        prediction_high=new_site[1],
        tau2=fit.tau2,
        i2=fit.tau2 / (fit.tau2 + typical),
        sites=count,
    )


def _new_site(
    effects: Array, variances: Array, fit: _Fit, usual_spread: float
) -> tuple[float, float]:
    """The 95% range of a new site's effect, over every spread between sites that the data allow.

    A few sites often agree by chance, so the one best estimate of the spread is often zero. Here
    the spread has a half-Cauchy prior, and the mean a flat one (Gelman, 2006).
    """
    spreads = usual_spread * np.tan(np.pi / 2 * (np.arange(_SPREADS) + 0.5) / _SPREADS)
    posterior = softmax(-_deviance(spreads**2, effects, variances) / 2)
    weights = 1 / np.add.outer(spreads**2, variances)
    centres = weights @ effects / weights.sum(axis=1)
    deviations = np.sqrt(spreads**2 + 1 / weights.sum(axis=1))
    bound = np.abs(centres).max() + 10 * deviations.max()

    def quantile(share: float) -> float:
        return brentq(lambda x: posterior @ ndtr((x - centres) / deviations) - share, -bound, bound)

    # Sites' variances are estimates too, and alone those quantiles cover only 93% with ten sites.
    high_spread = spreads[np.searchsorted(posterior.cumsum(), _CAUTIOUS_QUANTILE)]
    least = math.hypot(fit.reach, Z95 * high_spread)
    return min(quantile(0.025), fit.centre - least), max(quantile(0.975), fit.centre + least)


def _unanimous(value: float, sizes: Array) -> MetaEstimate:
    """Every site is at 0, or at 1. A new site is given the smallest site's interval."""
    alone = wilson(value, sizes.min())
    known = len(sizes) >= _SITES_FOR_PREDICTION
    return MetaEstimate(
        **dict(wilson(value, sizes.sum())),
        prediction_low=alone.low if known else None,
        prediction_high=alone.high if known else None,
        tau2=0,
        i2=0,
        sites=len(sizes),
    )


def _working_effects(values: Array, sizes: Array) -> tuple[Array, Array]:
    """The binomial-normal model, by penalised quasi-likelihood (Breslow and Clayton, 1993).

    With few events a site's own logit is biased or infinite, so linearise at its fitted value.
    """
    fitted = logit((values * sizes + 0.5) / (sizes + 1))
    for _ in range(_MAX_ITERATIONS):
        slopes = expit(fitted) * expit(-fitted)
        effects = fitted + (values - expit(fitted)) / slopes
        variances = 1 / (sizes * slopes)
        tau2 = _between_site_variance(effects, variances)
        centre = np.average(effects, weights=1 / (variances + tau2))
        step = centre + tau2 / (tau2 + variances) * (effects - centre) - fitted
        if np.abs(step).max() < 1e-4:
            break
        fitted = (fitted + step.clip(-1, 1)).clip(-_MAX_LOGIT, _MAX_LOGIT)
    return effects, variances


def _deviance(tau2: Array | float, effects: Array, variances: Array) -> Array:
    """Minus twice the restricted log likelihood, up to a constant."""
    weights = 1 / np.add.outer(tau2, variances)
    total = weights.sum(axis=-1)
    weighted = weights @ effects
    return np.log(total) - np.log(weights).sum(axis=-1) + weights @ effects**2 - weighted**2 / total


def _between_site_variance(effects: Array, variances: Array) -> float:
    deviance = partial(_deviance, effects=effects, variances=variances)
    # The restricted likelihood can have two peaks: bracket the higher one first.
    grid = np.append(0, np.geomspace(1e-6, 1, 60) * (np.ptp(effects) ** 2 + 1))
    best = int(np.argmin(deviance(grid)))
    if not best:
        return 0.0
    bounds = grid[best - 1], grid[min(best + 1, len(grid) - 1)]
    return float(minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-8}).x)
