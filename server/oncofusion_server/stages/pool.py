"""Three kinds of figure from the sites' summaries: each site's, the pooled, the random-effects."""

import math
import operator
from functools import reduce

import numpy as np

from oncofusion.features.origins import origin_key
from oncofusion.messages.replies import Performance, Placement
from oncofusion.messages.requests import MOST_CUTS, PooledScores
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Estimate, Figure, Tally, wilson
from oncofusion.stats.meta import random_effects
from oncofusion.stats.roc import area_under_roc, average_precision, delong, roc_curve
from oncofusion_server.results import METRICS, Curve, Validation

_FALSE_POSITIVE_RATE = 0.01
_CONTROLS_FOR_CURVE = 500  # with fewer, the 99% point lies inside the outermost bins
_CUT_FACTORS = np.geomspace(1.7, 0.55, MOST_CUTS)
_CURVE_RATES = np.unique(np.append(np.linspace(0, 0.1, 101), np.linspace(0.1, 1, 181)).round(4))


def cuts_near_99(controls: Distribution) -> list[float]:
    above = _allowed_false_positives(controls) * _CUT_FACTORS
    return controls.quantile(1 - above / controls.total).tolist()


def summarise(
    sites: dict[str, Performance], scores: PooledScores | None, placements: list[Placement]
) -> Validation:
    tallies = _tallies_by_metric(sites)
    figures: dict[str, dict[str, Figure]] = {
        "auroc": {site: part.auroc for site, part in sites.items() if part.auroc},
        "auprc": {site: part.auprc for site, part in sites.items() if part.auprc},
    }
    pooled: dict[str, Estimate | None] = dict.fromkeys(METRICS)
    patients = {}
    for metric, by_site in tallies.items():
        figures[metric] = {site: tally.figure() for site, tally in by_site.items()}
        total = reduce(operator.add, by_site.values())
        pooled[metric], patients[metric] = _interval(metric, total.figure()), total.patients
    roc = None
    if scores:
        pooled |= _pooled_curve_figures(scores, placements)
        rates, sensitivities = roc_curve(scores.cancers, scores.controls)
        on_grid = sensitivities[np.searchsorted(rates, _CURVE_RATES + 1e-12) - 1]
        roc = Curve(false_positive_rate=_CURVE_RATES.tolist(), sensitivity=on_grid.tolist())
    return Validation(
        pooled=pooled,
        meta={
            metric: random_effects([*figures.get(metric, {}).values()], _is_proportion(metric))
            for metric in pooled
        },
        sites={
            site: {
                metric: _interval(metric, figures.get(metric, {}).get(site)) for metric in pooled
            }
            for site in sites
        },
        patients=patients,
        omitted={
            metric: absent
            for metric, by_site in tallies.items()
            if (absent := [site for site in sites if site not in by_site])
        },
        roc=roc,
    )


def _tallies_by_metric(sites: dict[str, Performance]) -> dict[str, dict[str, Tally]]:
    """Sites may have different names for a cancer type."""
    spelling: dict[str, str] = {}
    tallies: dict[str, dict[str, Tally]] = {}
    for site, part in sites.items():
        for metric, tally in part.tallies.items():
            prefix, is_type, level = metric.partition("/type/")
            key = prefix.casefold() + is_type + origin_key(level)
            tallies.setdefault(spelling.setdefault(key, metric), {})[site] = tally
    return dict(sorted(tallies.items()))


def _is_proportion(metric: str) -> bool:
    return metric not in ("auroc", "auprc", "brier")


def _interval(metric: str, figure: Figure | None) -> Estimate | None:
    if figure is None:
        return None
    return figure.wilson_interval() if _is_proportion(metric) else figure.logit_interval()


def _pooled_curve_figures(
    scores: PooledScores, placements: list[Placement]
) -> dict[str, Estimate | None]:
    cancers = reduce(operator.add, (part.cancers for part in placements if part.cancers))
    controls = reduce(operator.add, (part.controls for part in placements if part.controls))
    # Each tally places one class's exact scores among the other's binned ones. Subtracting the
    # fully binned figure cancels the binning error of both to first order.
    auroc = cancers.mean + controls.mean - area_under_roc(scores.cancers, scores.controls)
    above = np.sum([part.controls_above for part in placements], axis=0)
    return {
        "auroc": delong(min(1.0, max(0.0, auroc)), cancers, controls).logit_interval(),
        "auprc": average_precision(
            scores.cancers, scores.controls, cancers.patients
        ).logit_interval(),
        "curve_sensitivity_99": _curve_sensitivity(scores, above, cancers, controls),
    }


def _allowed_false_positives(controls: Distribution) -> float:
    """The lowest cut that keeps 99% specificity lies where the count steps past the allowed."""
    return math.floor(_FALSE_POSITIVE_RATE * controls.total + 1e-6) + 0.5


def _curve_sensitivity(
    scores: PooledScores, above: np.ndarray, cancers: Tally, controls: Tally
) -> Estimate | None:
    """The interval joins the cancers' sampling error with the threshold's (Zou's MOVER)."""
    allowed, cuts = _allowed_false_positives(scores.controls), scores.cuts
    if controls.patients < _CONTROLS_FOR_CURVE or not above.min() <= allowed <= above.max():
        return None
    value = float(scores.cancers.share_above(np.interp(allowed, above[::-1], cuts[::-1])))
    rate = wilson(_FALSE_POSITIVE_RATE, controls.patients)
    strict, lax = scores.cancers.share_above(
        scores.controls.quantile(1 - np.array([rate.low, rate.high]))
    )
    sampling = wilson(value, cancers.patients)
    return Estimate(
        value=value,
        low=max(0.0, value - math.hypot(value - sampling.low, max(0.0, value - strict))),
        high=min(1.0, value + math.hypot(sampling.high - value, max(0.0, lax - value))),
    )
