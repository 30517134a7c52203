"""Three kinds of figure from the sites' summaries: each site's, the pooled, the random-effects."""

import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile

import numpy as np

from oncofusion.preprocessing.origins import origin_key
from oncofusion.protocol.exchanges.evaluate import Performance
from oncofusion.protocol.exchanges.place import Placement, PooledScores
from oncofusion.stats.clinical import CalibrationCurve, f1_score, net_benefit, predictive_values
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Effect, Estimate, Figure, Tally, wilson
from oncofusion.stats.meta import random_effects
from oncofusion.stats.metrics import METRICS, Analysis, Metric, Scenario
from oncofusion.stats.roc import area_under_roc, average_precision, delong, roc_curve
from oncofusion_server.results import Curves, RocCurve, Validation

_FALSE_POSITIVE_RATE = 0.01
_CONTROLS_FOR_CURVE = 500  # with fewer, the 99% point rests on a handful of patients
_RECALLS = np.linspace(0.01, 1, 100).round(2)
_RISKS = np.linspace(0.01, 0.95, 95).round(2)
_CURVE_RATES = np.unique(np.append(np.linspace(0, 0.1, 101), np.linspace(0.1, 1, 181)).round(4))


@dataclass(frozen=True)
class Pooled:
    """The scores of the reported classes, and the number of samples with the withheld ones."""

    scores: PooledScores
    cancers: float
    controls: float

    def in_proportion(self) -> tuple[Distribution, Distribution]:
        """For figures that depend on the share of cancers. Reported scores stand for the rest."""
        return (
            self.scores.cancers.scaled_to(self.cancers),
            self.scores.controls.scaled_to(self.controls),
        )


def summarise(
    sites: dict[str, Performance],
    total_scores: Pooled | None,
    placements: list[Placement],
    prevalence: float,
) -> Validation:
    tallies = _tallies_by_metric(sites)
    figures: dict[str, dict[str, Figure]] = {
        "auroc": {site: part.auroc for site, part in sites.items() if part.auroc},
        "auprc": {site: part.auprc for site, part in sites.items() if part.auprc},
    }
    pooled: dict[str, Estimate | None] = dict.fromkeys(METRICS)
    metric: str
    for metric in {metric for part in sites.values() for metric in part.within_strata}:
        own = {
            site: part.within_strata[metric]
            for site, part in sites.items()
            if metric in part.within_strata
        }
        figures[metric] = own
        pooled[metric] = _interval(metric, _mean_of(list(own.values())))
    patients = {}
    unsummarised = list[str]()
    for metric, by_site in tallies.items():
        figures[metric] = {site: tally.figure() for site, tally in by_site.items()}
        total = reduce(operator.add, by_site.values())
        pooled[metric] = _interval(metric, total.figure())
        patients[metric] = total.patients
    if any(_has_types(part) and not part.guesses for part in sites.values()):
        # A fold that knew no origins guessed none. The other sites alone would flatter the model.
        unsummarised = [name for name, measure in METRICS.items() if measure.needs_origins]
        pooled |= dict.fromkeys(unsummarised)
    roc = curves = None
    if total_scores:
        clinical, curves = _clinical(total_scores, tallies, prevalence)
        pooled |= clinical
        pooled |= _pooled_curve_figures(total_scores, placements)
        rates, sensitivities = roc_curve(*total_scores.in_proportion())
        on_grid = sensitivities[np.searchsorted(rates, _CURVE_RATES + 1e-12) - 1]
        roc = RocCurve(false_positive_rate=_CURVE_RATES.tolist(), sensitivity=on_grid.tolist())
    scenarios = _scenarios(sites.values())
    return Validation(
        pooled=pooled,
        meta={
            metric: None
            if metric in unsummarised
            else random_effects([*figures.get(metric, {}).values()], Metric(metric).is_proportion)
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
        curves=curves,
        confusion=_confusion(sites.values()),
        scenarios=scenarios,
        limit_of_detection=_limit_of_detection(scenarios),
    )


def _mean_of(figures: list[Figure]) -> Figure:
    mean = Effect.mean_of([Effect(**dict(figure)) for figure in figures])
    return Figure(**dict(mean.changed(value=min(1.0, mean.value))))


def _has_types(site: Performance) -> bool:
    return any(metric.attribute == "type" for metric in site.tallies)


def _clinical(
    pooled: Pooled, tallies: dict[str, dict[str, Tally]], prevalence: float
) -> tuple[dict[str, Estimate | None], Curves]:
    cancers, controls = pooled.in_proportion()
    detected, cleared = (
        reduce(operator.add, tallies[f"{name}_99"].values())
        for name in ("sensitivity", "specificity")
    )
    ppv, npv = predictive_values(
        detected.figure().wilson_interval(), cleared.figure().wilson_interval(), prevalence
    )
    reliability = CalibrationCurve(cancers, controls, detected.patients + cleared.patients)
    (_, predicted, observed) = reliability.deciles()
    (statistic, p) = reliability.hosmer_lemeshow()
    rates, recall = roc_curve(cancers, controls)
    at = np.searchsorted(recall, _RECALLS - 1e-9)
    true = recall[at] * cancers.total
    false = rates[at] * controls.total
    figures: dict[str, Estimate | None] = {
        "f1": f1_score(detected, cleared, cancers.total / controls.total),
        "ppv": ppv if detected.y + cleared.n - cleared.y else None,
        "npv": npv,
        "calibration_slope": reliability.slope().interval(),
        "calibration_intercept": reliability.intercept().interval(),
        "calibration_error": reliability.error(),
    }
    return figures, Curves(
        recall=_RECALLS.tolist(),
        precision=(true / (true + false)).tolist(),
        predicted_risk=predicted.tolist(),
        observed_risk=observed.tolist(),
        hosmer_lemeshow=statistic,
        hosmer_lemeshow_p=p,
        risk_thresholds=_RISKS.tolist(),
        net_benefit=net_benefit(cancers, controls, _RISKS).tolist(),
        prevalence=cancers.total / (cancers.total + controls.total),
    )


def _confusion(sites: Iterable[Performance]) -> dict[str, dict[str, int]]:
    spelling: dict[str, str] = {}
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for site in sites:
        for level, guesses in site.guesses.items():
            for guess, count in guesses.items():
                row, column = (
                    spelling.setdefault(origin_key(name), name) for name in (level, guess)
                )
                table[row][column] += count
    return {row: dict(sorted(table[row].items())) for row in sorted(table)}


def _scenarios(sites: Iterable[Performance]) -> dict[Scenario, Estimate]:
    effects = defaultdict(list)
    for site in sites:
        for name, effect in site.scenarios.items():
            effects[name].append(effect)
    return {name: Effect.mean_of(parts).interval() for name, parts in effects.items()}


def _limit_of_detection(scenarios: dict[Scenario, Estimate]) -> float | None:
    """The lowest tumour fraction down to which every AUROC is clearly above chance."""
    lowest_areas = {
        float(name.what): area.low
        for name, area in scenarios.items()
        if name.analysis is Analysis.DILUTION
    }
    falling = sorted(lowest_areas, reverse=True)
    return min(takewhile(lambda fraction: lowest_areas[fraction] > 0.5, falling), default=None)


def _tallies_by_metric(sites: dict[str, Performance]) -> dict[str, dict[str, Tally]]:
    """Sites may spell a level differently, and have different names for a cancer type."""
    spelling: dict[tuple[str, ...], str] = {}
    tallies: dict[str, dict[str, Tally]] = {}
    for site, performance in sites.items():
        for metric, tally in performance.tallies.items():
            same_level = origin_key if metric.attribute == "type" else str.casefold
            key = (metric.measure, metric.attribute.casefold(), same_level(metric.level))
            tallies.setdefault(spelling.setdefault(key, metric), {})[site] = tally
    return dict(sorted(tallies.items()))


def _interval(metric: str, figure: Figure | None) -> Estimate | None:
    if figure is None:
        return None
    return figure.wilson_interval() if Metric(metric).is_proportion else figure.logit_interval()


def _pooled_curve_figures(
    pooled: Pooled, placements: list[Placement]
) -> dict[str, Estimate | None]:
    scores = pooled.scores
    cancers = reduce(operator.add, (part.cancers for part in placements if part.cancers))
    controls = reduce(operator.add, (part.controls for part in placements if part.controls))
    # Each tally places one class's exact scores among the other's binned ones. Subtracting the
    # fully binned figure cancels the binning error of both to first order.
    auroc = cancers.mean + controls.mean - area_under_roc(scores.cancers, scores.controls)
    return {
        "auroc": delong(min(1.0, max(0.0, auroc)), cancers, controls).logit_interval(),
        "auprc": average_precision(*pooled.in_proportion(), cancers.patients).logit_interval(),
        "curve_sensitivity_99": _curve_sensitivity(scores, cancers, controls),
    }


def _curve_sensitivity(scores: PooledScores, cancers: Tally, controls: Tally) -> Estimate | None:
    """The interval joins the cancers' sampling error with the threshold's (Zou's MOVER)."""
    if controls.patients < _CONTROLS_FOR_CURVE:
        return None
    allowed = math.floor(_FALSE_POSITIVE_RATE * scores.controls.total + 1e-6)
    cut = scores.controls.at_rank(scores.controls.total - allowed)
    value = float(scores.cancers.share_above(float(cut)))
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
