"""Agree one modality's limits, curves, scales and bins from the training sites' sketches."""

from dataclasses import dataclass

import numpy as np

from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.recipe import (
    NO_LIMIT,
    Scaling,
    Transform,
    apply_stated_limits,
    bend,
    piecewise_linear,
)
from oncofusion.protocol.exchanges.describe import AssaySummary, Sketch
from oncofusion.record import Array
from oncofusion.study.plan import Features
from oncofusion_server.stages.points import Points

_CONCENTRATIONS = frozenset({"protein", "metabolite", "mutation", "end_motif"})
_COVARIATE_SCALES = {"age": (60.0, 15.0), "sex": (0.5, 0.5)}
_CODES_PER_MODALITY = 1024  # wide tables get fewer bins
_FLATTENED_SHARE = 0.25
_LOG_UNIT_SHARE = 0.05


@dataclass(frozen=True)
class Agreed:
    scaling: Scaling | None
    sparse: list[str]
    constant: list[str]
    flattened: list[str]  # the common limit hides many values that were measured
    limited: int


def agree_scaling(
    modality: str, summaries: list[AssaySummary], parts: list[int], features: Features
) -> Agreed:
    panel = Panel.union((summary.markers for summary in summaries), features.ppm)
    markers = list(panel.names)
    lower, upper = (np.full(len(markers), end, np.float32) for end in (-NO_LIMIT, NO_LIMIT))
    flagged, sketches, measured = np.zeros(len(markers)), [], 0
    for summary in summaries:
        rows, factors = panel.locate(summary.markers, features.ppm)
        for limits, own, stricter in (
            (lower, summary.lower, np.maximum),
            (upper, summary.upper, np.minimum),
        ):
            limits[rows] = stricter(
                limits[rows], own / np.where(np.abs(own) < NO_LIMIT, factors, 1)
            )
        flagged[rows] += summary.flagged * len(parts) / len(summary.sketches)
        sketches += [
            (rows, Sketch(means=own.means / factors[:, None], sizes=own.sizes))
            for own in (summary.sketches[part] for part in parts)
        ]
        measured += sum(summary.sketches[part].sizes.sum(axis=1).max(initial=0) for part in parts)
    lower, upper = apply_stated_limits(markers, lower, upper, features.limits.get(modality, {}))
    pooled = Points.pool(sketches, len(markers))
    raw = Points(pooled.values.clip(lower[:, None], upper[:, None]), pooled.weights)

    curve, unit = _curves(modality, raw)
    bent = bend(raw.values.T, curve, unit).T
    centre = raw.mean(bent)
    scale = np.sqrt(raw.mean((bent - centre[:, None]) ** 2))
    sparse = (raw.total == 0) | (raw.total < (1 - features.max_missing) * measured)
    constant = ~sparse & (scale <= 1e-6 * np.abs(centre) + 1e-30)
    usable = np.flatnonzero(~sparse & ~constant)
    kept = np.sort(usable[np.argsort(-scale[usable], kind="stable")[: features.max_candidates]])

    at_limit = raw.mean((raw.values <= lower[:, None]) | (raw.values >= upper[:, None]))
    flattened = ~sparse & (at_limit - flagged / raw.total.clip(1) > _FLATTENED_SHARE)
    scaling = None
    if len(kept):
        scores = Points((bent[kept] - centre[kept, None]) / scale[kept, None], raw.weights[kept])
        knots, bin_means = _bins(scores, _bin_count(len(kept), features))
        scaling = Scaling(
            markers=[markers[row] for row in kept],
            ppm=features.ppm,
            notations=sorted({name for summary in summaries for name in summary.notations}),
            lower=lower[kept],
            upper=upper[kept],
            below=np.where(lower > -NO_LIMIT, lower, raw.lowest)[kept],
            above=np.where(upper < NO_LIMIT, upper, raw.highest)[kept],
            curve=curve[kept],
            unit=unit[kept],
            centre=centre[kept],
            scale=scale[kept],
            quartiles=raw[kept].quantiles(np.tile([0.25, 0.75], (len(kept), 1))),
            knots=knots,
            bin_means=bin_means,
        )
    names = np.array(markers, object)
    limited = int(np.count_nonzero((lower > -NO_LIMIT) | (upper < NO_LIMIT)))
    return Agreed(scaling, [*names[sparse]], [*names[constant]], [*names[flattened]], limited)


def covariate_scaling(names: list[str]) -> Scaling:
    """Fixed scales, since a sketch of sex could isolate a small group."""
    markers = sorted(set(names))
    centre, scale = np.array([_COVARIATE_SCALES[name] for name in markers]).T
    ones = np.ones(len(markers))
    return Scaling(
        markers=markers,
        lower=-NO_LIMIT * ones,
        upper=NO_LIMIT * ones,
        below=centre,
        above=centre,
        curve=Transform.IDENTITY * ones,
        unit=ones,
        centre=centre,
        scale=scale,
        quartiles=np.column_stack([centre - scale, centre + scale]),
        knots=np.zeros((len(markers), 1)),
        bin_means=np.zeros((len(markers), 0)),
    )


def _curves(modality: str, raw: Points) -> tuple[Array, Array]:
    """Logarithms for concentrations and logits for methylation, where the values allow."""
    curve, unit = np.full(len(raw.values), Transform.IDENTITY), np.ones(len(raw.values), np.float32)
    if modality in _CONCENTRATIONS:
        zeros = raw.mean(raw.values <= 0)
        low_end = raw.quantiles((zeros + (1 - zeros) * _LOG_UNIT_SHARE)[:, None])[:, 0]
        logs = (raw.lowest >= 0) & (low_end > 0)
        curve[logs], unit[logs] = Transform.LOG, low_end[logs]
    elif modality == "methylation":
        curve[(raw.lowest >= 0) & (raw.highest <= 1)] = Transform.LOGIT
    return curve, unit


def _bin_count(markers: int, features: Features) -> int:
    affordable = _CODES_PER_MODALITY // min(markers, features.max_selected) - 1
    bins = min(features.bins, affordable)
    return bins if bins >= 2 else 0


def _bins(scores: Points, bins: int) -> tuple[Array, Array]:
    """Equal shares of the values above the floor, where a detection limit ties many."""
    floor = scores.mean(scores.values <= scores.lowest[:, None] + 1e-6)[:, None]
    knots = scores.quantiles(floor + (1 - floor) * np.linspace(0, 1, bins + 1))
    knots[:, 0] = scores.lowest
    codes = piecewise_linear(scores.values.T, knots)
    return knots, np.einsum("pbm,mp->mb", codes, scores.weights) / scores.total[:, None]
