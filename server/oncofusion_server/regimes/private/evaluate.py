"""Figures from noised tables of counts. Intervals hold both sampling error and the noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import logit

from oncofusion.models.predictor import Predictor
from oncofusion.privacy.budget import Purpose
from oncofusion.privacy.tables import evaluation_shapes
from oncofusion.protocol.exchanges.evaluate import EVALUATE_WITH_NOISE, Evaluate
from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Z95, Estimate
from oncofusion.stats.meta import plain_random_effects
from oncofusion.stats.metrics import METRICS, Metric
from oncofusion.stats.roc import area_from_counts
from oncofusion.study.folds import FINAL
from oncofusion.study.lineup import Lineup
from oncofusion.study.plan import Privacy
from oncofusion_server.consortium import Consortium
from oncofusion_server.regimes.private.describe import Sites
from oncofusion_server.results import RocCurve, Validation
from oncofusion_server.stages.calibrate import ClassScores
from oncofusion_server.stages.evaluated import Evaluated, Validations

# Likelihood ratios, on the log scale, for a finished model. A new site's scores may lie anywhere.
WIDE_GRID = 1.5 * np.sinh(np.linspace(-2.1, 2.1, 15))
_CELLS = 8
_DOUBT_OF_A_TIE = 0.06  # in the chance that the cancer of a tied pair scores higher
_FINE_CELLS = 50
_UNSEEN = 1e-3
_REPLICATES = 2000
_CLEAR_OF_NOISE = 4  # deviations. A ratio with a noisier denominator is far from normal


@dataclass(frozen=True)
class Noised:
    """Tables by purpose, and the variance of the noise in each of their cells."""

    tables: dict[str, Array]
    variances: dict[str, float]


def evaluate_privately(
    consortium: Consortium,
    lineup: Lineup,
    predictors: dict[str, Predictor],
    scores: dict[str, ClassScores],
    described: Sites,
) -> Evaluated:
    """`scores` is empty if the model is a finished one."""
    spec = consortium.spec
    privacy = spec.plan.required_privacy

    def grid(name: str) -> Array:
        line = predictors[name].calibration
        if name in scores:
            return line.apply(score_grid(*scores[name]))
        return logit(line.prevalence) + WIDE_GRID

    grids: dict[str, Array] = {
        model: np.mean(
            [grid(name) for name, own in lineup.trainings.items() if own.model == model], axis=0
        )
        for model in spec.plan.models
    }
    shapes = {model: evaluation_shapes(privacy, len(own)) for model, own in grids.items()}
    replies = consortium.ask(
        EVALUATE_WITH_NOISE,
        {
            site: Evaluate(predictors=lineup.tested_at(site, predictors), grids=grids)
            for site in spec.sites
        },
        lambda _, reply: reply.fits(shapes),
    )

    def noised(site: str, model: str) -> Noised:
        tables = replies[site].tables[model]
        return Noised(tables, {key: described[site].noise(Purpose(key)) ** 2 for key in tables})

    def validations(sites: tuple[str, ...]) -> Validations:
        return {
            model: summarise(
                {site: noised(site, model) for site in sites}, privacy, spec.random(model)
            )
            for model in spec.plan.models
            if sites
        }

    final = spec.folds[FINAL]
    return Evaluated(validations(final.training_sites), validations(final.test_sites))


def score_grid(cancers: Distribution, controls: Distribution) -> Array:
    """Cells go where the classes overlap, whatever the prevalence and the model's strength."""
    shares = np.linspace(0, 1, _FINE_CELLS + 1)
    fine = np.unique([own.quantile(shares) for own in (cancers, controls)])
    first, second = (np.diff(own.share_below(fine)) for own in (cancers, controls))
    # This spacing leaves the fewest pairs tied, with a floor for where the overlap is unseen.
    weight = np.cbrt((first * second + _UNSEEN * (first + second) ** 2) * np.diff(fine))
    if not weight.any():
        return np.full(_CELLS - 1, fine[0])
    reached = np.append(0, weight.cumsum()) / weight.sum()
    return np.interp(np.arange(1, _CELLS) / _CELLS, reached, fine)


def total_of(sites: list[Noised]) -> Noised:
    keys = sites[0].tables
    return Noised(
        {key: np.sum([site.tables[key] for site in sites], axis=0) for key in keys},
        {key: sum(site.variances[key] for site in sites) for key in keys},
    )


def summarise(sites: dict[str, Noised], privacy: Privacy, rng: np.random.Generator) -> Validation:
    total = total_of(list(sites.values()))
    pooled = figures(total, privacy, rng)
    by_site = {name: figures(site, privacy, rng) for name, site in sites.items()}
    metrics = [*METRICS, *(metric for metric in pooled if metric not in METRICS)]
    return Validation(
        pooled={metric: _interval(pooled.get(metric)) for metric in metrics},
        meta={
            metric: plain_random_effects(
                [own[metric][:2] for own in by_site.values() if metric in own]
            )
            for metric in metrics
        },
        sites={
            name: {metric: _interval(own.get(metric)) for metric in metrics}
            for name, own in by_site.items()
        },
        patients={metric: round(size) for metric, (*_, size) in pooled.items()},
        omitted={},
        roc=_curve(total.tables["scores"]) if "auroc" in pooled else None,
    )


def figures(
    noised: Noised, privacy: Privacy, rng: np.random.Generator
) -> dict[str, tuple[float, float, float]]:
    """Each metric's value, variance and patients, if its patients stand out from the noise."""
    observed = _metrics({key: table.astype(float) for key, table in noised.tables.items()}, privacy)
    replicated = _metrics(
        {
            key: rng.poisson(table.clip(0) + 1, (_REPLICATES, *table.shape))
            + rng.normal(0, math.sqrt(noised.variances[key]), (_REPLICATES, *table.shape))
            for key, table in noised.tables.items()
        },
        privacy,
    )
    found = {}
    for metric, (value, size) in observed.items():
        values, sizes = replicated[metric]
        if size > _CLEAR_OF_NOISE * sizes.std():
            reach = np.ptp(np.quantile(values, [0.025, 0.975])) / 2
            variance = float(reach / Z95) ** 2 + (metric == "auroc") * _binning(noised) ** 2
            found[metric] = float(value), variance, float(size)
    return found


@np.errstate(divide="ignore", invalid="ignore")
def _metrics(tables: dict[str, Array], privacy: Privacy) -> dict[str, tuple[Array, Array]]:
    """Value and patients. Counts may be negative: clipping them would bias every figure."""

    def share(table: Array, row: int, columns: slice) -> tuple[Array, Array]:
        size = table[..., row, :].sum(axis=-1)
        return table[..., row, columns].sum(axis=-1) / size, size

    scores = tables["scores"]
    calls = tables["calls"]
    sizes = scores.sum(axis=-1)
    fine = _area(scores)
    coarse = _area(scores[..., ::2] + scores[..., 1::2])
    found = {
        # Binning lowers the area by about the square of the bins' width: extrapolate to none.
        "auroc": (fine + (fine - coarse) / 3, sizes.min(axis=-1)),
        "sensitivity_95": share(calls, 1, slice(1, 3)),
        "sensitivity_99": share(calls, 1, slice(2, 3)),
        "specificity_95": share(calls, 0, slice(0, 1)),
        "specificity_99": share(calls, 0, slice(0, 2)),
    }
    for key, attribute, levels in (
        ("stages", "stage", privacy.stages),
        ("types", "type", privacy.cancer_types),
    ):
        for row, level in enumerate(levels):
            metric = Metric.within("sensitivity_99", attribute, level)
            found[metric] = share(tables[key], row, slice(1, 2))
    if "origins" in tables:
        found["origin_top1"] = share(tables["origins"], 0, slice(2, 3))
        found["origin_top2"] = share(tables["origins"], 0, slice(1, 3))
    return found


def _binning(noised: Noised) -> float:
    """The doubt in the area from the order within cells, which is unknown."""
    shares = noised.tables["scores"].clip(0)
    tied = (shares / shares.sum(axis=1, keepdims=True)).prod(axis=0).sum()
    return float(_DOUBT_OF_A_TIE * tied)


def _area(scores: Array) -> Array:
    return area_from_counts(scores[..., 0, :], scores[..., 1, :])


def _interval(figure: tuple[float, float, float] | None) -> Estimate | None:
    if figure is None:
        return None
    value = min(1.0, max(0.0, figure[0]))
    reach = Z95 * math.sqrt(figure[1])
    return Estimate(value=value, low=max(0.0, value - reach), high=min(1.0, value + reach))


def _curve(scores: Array) -> RocCurve:
    above = scores[:, ::-1].cumsum(axis=1, dtype=float) / scores.sum(axis=1, keepdims=True)
    rates, sensitivities = (isotonic_regression(row).x.clip(0, 1).tolist() for row in above)
    return RocCurve(false_positive_rate=rates, sensitivity=sensitivities)
