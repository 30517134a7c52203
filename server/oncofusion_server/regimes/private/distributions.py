"""From one modality's noised rows to the summary that preprocessing is agreed from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from oncofusion.modalities import Transform, kind_of
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.privacy.waves import FLAG_COUNT, FLAG_WAVES, Cell, Channel, stated_ranges, waves_of
from oncofusion.protocol.exchanges.describe import AssaySummary, Sketch
from oncofusion.record import Array
from oncofusion.stats.empirical_bayes import likely_shares
from oncofusion.stats.estimates import Z95
from oncofusion.study.plan import Range
from oncofusion_server.regimes.private.magnitudes import Magnitudes, fit_magnitudes

# Deviations. Noise passes this once in a billion times, so no claim about an assay comes of it.
_CERTAIN = 6
_LIKELY = 3  # enough, for one test of a whole modality
_NORMAL = ndtri((np.arange(64) + 0.5) / 64)
_LEAST_MEASURED = 0.05  # as a share, so that noise makes no marker constant
_HIGH_LIMIT = 1.5  # deviations above the mean printed limit: about the highest of a few runs
_DECADES_ABOVE_ZERO = 3  # of a concentration whose stated range starts at zero
_PARTS_OF_A_PATIENT = 100  # a sketch's sizes are whole numbers


@dataclass(frozen=True)
class Rows:
    """The sum of some sites' rows. Arrays have an entry per marker."""

    markers: list[str]
    sums: Array
    noise: Array  # in each entry of a row
    listed: Array  # [markers, 2]: the controls and cancers of the sites that list the marker


@dataclass(frozen=True)
class Distributions:
    summary: AssaySummary
    magnitudes: Magnitudes
    present: Array  # [2]: the controls and cancers who have the modality
    observed: Array  # [markers, 2]
    is_ranged: Array


def distributions_of(
    modality: str, rows: Rows, having: Array, stated: Mapping[str, Range]
) -> Distributions:
    """`having` counts the controls and cancers of the sites that have the modality."""
    present = having * (1 - _absent_shares(rows))
    with_modality = rows.listed * present / having
    missing = rows.sums[:, Cell.MISSING : Cell.MISSING + 2]
    # Both classes' gaps or neither's, since one alone would invent an imbalance.
    is_shown = missing.sum(axis=1) > _CERTAIN * np.sqrt(2) * rows.noise
    observed = (with_modality - missing.clip(0) * is_shown[:, None]).clip(0)
    patients = observed.sum(axis=1).clip(1)
    counts = rows.sums[:, [Cell.ZERO, Cell.BELOW, Cell.ABOVE]] / [1, FLAG_COUNT, FLAG_COUNT]
    noises = rows.noise[:, None] / [1, FLAG_COUNT, FLAG_COUNT]
    shares = np.column_stack(
        [likely_shares(counts[:, at] / patients, noises[:, at] / patients) for at in range(3)]
    )
    shares /= (shares.sum(axis=1, keepdims=True) / (1 - _LEAST_MEASURED)).clip(1)
    measured = 1 - shares.sum(axis=1)
    waves = waves_of(rows.sums)
    fit = fit_magnitudes(
        waves[:, Channel.POSITIVE], waves[:, Channel.NEGATIVE], patients * measured, rows.noise
    )
    points, weights = _points(fit)
    weights *= measured[:, None]
    ranges = stated_ranges(rows.markers, stated)
    is_ranged = ~np.isnan(ranges[:, 0])
    points[is_ranged] = np.tile(_stated_points(modality, ranges[is_ranged]), 2)
    weights[is_ranged] = 1 / points.shape[1]
    shares[is_ranged] = 0
    lowest = points.min(axis=1, where=weights > 0, initial=np.inf)
    highest = points.max(axis=1, where=weights > 0, initial=-np.inf)
    lowest = np.where(shares[:, 0] > 0, np.minimum(lowest, 0), lowest)
    is_flagged = counts > _CERTAIN * noises
    lower = _limits(rows, Channel.LOWER_LIMIT, counts[:, 1] * is_flagged[:, 1], 1)
    upper = _limits(rows, Channel.UPPER_LIMIT, counts[:, 2] * is_flagged[:, 2], -1)
    is_usable = (lower < upper) & (lower < highest) & (upper > lowest)
    sizes = np.hstack([weights, shares]) * observed.sum(axis=1, keepdims=True)
    summary = AssaySummary(
        markers=rows.markers,
        notations=["fraction", "percent"],  # a site does not say which, as no noise would cover it
        lower=np.where(is_usable, lower, -NO_LIMIT),
        upper=np.where(is_usable, upper, NO_LIMIT),
        flagged=counts[:, 1:].clip(0).sum(axis=1) * _PARTS_OF_A_PATIENT,
        sketches=[
            Sketch(
                means=np.column_stack([points, 0 * lowest, lowest, highest]),
                sizes=np.ceil(sizes * _PARTS_OF_A_PATIENT),
            )
        ],
        quality={},
    )
    return Distributions(summary, fit, present, observed, is_ranged)


def _absent_shares(rows: Rows) -> Array:
    """[2]. Every marker's row counts the same patients, so their mean has little noise."""
    weights = rows.listed / rows.noise[:, None] ** 2
    precision = (weights * rows.listed).sum(axis=0)
    shares = (weights * rows.sums[:, Cell.ABSENT : Cell.ABSENT + 2]).sum(axis=0) / precision
    return shares.clip(0, 0.99) * ((shares * np.sqrt(precision)).max() > _LIKELY)


def _points(fit: Magnitudes) -> tuple[Array, Array]:
    """Values and their shares. A level that is in doubt gets a wider spread, to be sure to hold."""
    spread = np.sqrt(fit.spread**2 + fit.error**2 / 2)
    magnitudes = 10.0 ** (fit.level[:, None] + spread[:, None] * _NORMAL)
    shares = np.column_stack([1 - fit.negative, fit.negative]).repeat(len(_NORMAL), axis=1)
    return np.hstack([magnitudes, -magnitudes]), shares / len(_NORMAL)


def _stated_points(modality: str, ranges: Array) -> Array:
    lower, upper = ranges.T[..., None]
    if kind_of(modality).transform is Transform.LOG:
        lower = np.where(lower == 0, upper / 10**_DECADES_ABOVE_ZERO, lower)
    places = (0.5 + _NORMAL / (2 * Z95)).clip(0, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        geometric = lower * (upper / lower) ** places
    return np.where(lower > 0, geometric, lower + (upper - lower) * places)


def _limits(rows: Rows, channel: Channel, flagged: Array, inwards: int) -> Array:
    """Only where cells are certainly flagged, and their printed limits can be made out."""
    limits = np.full(len(flagged), -inwards * NO_LIMIT)
    if len(found := np.flatnonzero(flagged)):
        waves = waves_of(rows.sums[found])[:, channel]
        fit = fit_magnitudes(waves, 0 * waves, flagged[found] * FLAG_WAVES, rows.noise[found])
        strictest = 10.0 ** (fit.level + inwards * _HIGH_LIMIT * fit.spread)
        limits[found] = np.where(fit.is_clear, strictest, limits[found])
    return limits
