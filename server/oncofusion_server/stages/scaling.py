"""Agree one modality's limits, transforms, scales and bins from the training sites' sketches."""

from dataclasses import dataclass, replace

import numpy as np

from oncofusion.modalities import kind_of
from oncofusion.preprocessing.fitting import (
    from_a_reference,
    limiting,
    normal_scoring,
    through,
    transforming,
    unchanging,
)
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.scaling import Scaling, apply_stated_limits, piecewise_linear
from oncofusion.preprocessing.steps import (
    NO_LIMIT,
    Standardising,
    Step,
)
from oncofusion.protocol.exchanges.describe import AssaySummary, Sketch
from oncofusion.record import Array
from oncofusion.study.plan import Features

_COVARIATE_SCALES = {"age": (60.0, 15.0), "sex": (0.5, 0.5)}  # typical mean and deviation
_CODES_PER_MODALITY = 1024  # wide tables get fewer bins
_FLATTENED_SHARE = 0.25  # of a marker's values, lost to the common limit, that merits a finding
_TIE = 1e-6  # of single-precision values


@dataclass(frozen=True)
class Agreed:
    scaling: Scaling | None
    sparse: list[str]
    constant: list[str]
    flattened: list[str]  # the common limit hides many values that were measured
    limited: int


@dataclass(frozen=True)
class _Pooled:
    """The training sites' sketches, within common limits. Arrays have an entry per marker."""

    markers: list[str]
    points: Points
    lower: Array
    upper: Array
    flagged: Array  # patients whose value the assay itself censored
    measured: int  # patients with the modality


def agree_scaling(
    modality: str,
    summaries: list[AssaySummary],
    parts: list[int],
    features: Features,
    needs_reference: bool = False,
    rarer_class: float = 0.5,
) -> Agreed:
    pooled = _pool(modality, summaries, parts, features, with_limits=not needs_reference)
    raw = pooled.points
    steps: list[Step] = [
        limiting(pooled.lower, pooled.upper, raw),
        transforming(kind_of(modality), raw, any(own.is_logged for own in summaries)),
    ]
    centre, scale = raw.moments(through(steps, raw.values))
    sparse = (raw.total == 0) | (raw.total < (1 - features.max_missing) * pooled.measured)
    constant = ~sparse & (scale <= _TIE * np.abs(centre) + 1e-30)
    usable = np.flatnonzero(~sparse & ~constant)
    kept = np.sort(usable[np.argsort(-scale[usable], kind="stable")[: features.max_candidates]])
    scaling = None
    if len(kept):
        points = Points.normal(len(kept)) if needs_reference else raw[kept]
        if needs_reference:
            steps = from_a_reference(len(kept))
        else:
            steps = [step.subset(kept) for step in steps]
            steps.append(Standardising(centre=centre[kept], scale=scale[kept]))
            if features.normal_scores:
                standard = Points(through(steps, points.values), points.weights)
                steps.append(normal_scoring(standard, rarer_class))
        scores = Points(through(steps, points.values), points.weights)
        knots, bin_means = _bins(scores, _bin_count(len(kept), features))
        scaling = Scaling(
            markers=[pooled.markers[row] for row in kept],
            ppm=features.ppm,
            notations=sorted({name for summary in summaries for name in summary.notations}),
            steps=steps,
            needs_reference=needs_reference,
            quartiles=points.middle_half(),
            knots=knots,
            bin_means=bin_means,
        )
    names = np.array(pooled.markers, object)
    flattened = ~sparse & _is_flattened(pooled)
    limited = int(np.count_nonzero((pooled.lower > -NO_LIMIT) | (pooled.upper < NO_LIMIT)))
    return Agreed(scaling, [*names[sparse]], [*names[constant]], [*names[flattened]], limited)


def _pool(
    modality: str,
    summaries: list[AssaySummary],
    parts: list[int],
    features: Features,
    with_limits: bool,
) -> _Pooled:
    panel = Panel.union((summary.markers for summary in summaries), features.ppm)
    markers = list(panel.names)
    lower = np.full(len(markers), -NO_LIMIT, np.float32)
    upper = np.full(len(markers), NO_LIMIT, np.float32)
    flagged = np.zeros(len(markers))
    sketches = []
    measured = 0
    for summary in summaries:
        rows, factors = panel.locate(summary.markers, features.ppm)
        lower[rows] = np.maximum(lower[rows], _in_common_units(summary.lower, factors))
        upper[rows] = np.minimum(upper[rows], _in_common_units(summary.upper, factors))
        flagged[rows] += summary.flagged * len(parts) / len(summary.sketches)
        for sketch in (summary.sketches[part] for part in parts):
            converted = Sketch(means=sketch.means / factors[:, None], sizes=sketch.sizes)
            if summary.unlisted_are_zero:
                sketches.append(
                    (np.arange(len(markers)), _with_zeros(converted, rows, len(markers)))
                )
            else:
                sketches.append((rows, converted))
            measured += sketch.sizes.sum(axis=1).max(initial=0)
    lower, upper = apply_stated_limits(markers, lower, upper, features.limits.get(modality, {}))
    if not with_limits:  # one laboratory's would wipe out another's values
        lower[:] = -NO_LIMIT
        upper[:] = NO_LIMIT
    points = Points.pool(sketches, len(markers))
    limited = replace(points, values=points.values.clip(lower[:, None], upper[:, None]))
    return _Pooled(markers, limited, lower, upper, flagged, measured)


def _with_zeros(sketch: Sketch, rows: Array, markers: int) -> Sketch:
    """For all the markers, of which those that the site does not list are zero in everyone."""
    means, sizes = np.zeros((2, markers, sketch.means.shape[1]), np.float32)
    sizes[:, -1] = sketch.sizes.sum(axis=1).max(initial=0)
    means[rows] = sketch.means
    sizes[rows] = sketch.sizes
    return Sketch(means=means, sizes=sizes)


def _in_common_units(limits: Array, factors: Array) -> Array:
    return limits / np.where(np.abs(limits) < NO_LIMIT, factors, 1)


def _is_flattened(pooled: _Pooled) -> Array:
    raw = pooled.points
    at_limit = (raw.values <= pooled.lower[:, None]) | (raw.values >= pooled.upper[:, None])
    return raw.mean(at_limit) - pooled.flagged / raw.total.clip(1) > _FLATTENED_SHARE


def covariate_scaling(names: list[str]) -> Scaling:
    """Fixed scales, since a sketch of sex could isolate a small group."""
    markers = sorted(set(names))
    centre, scale = np.array([_COVARIATE_SCALES[name] for name in markers]).T
    return Scaling(
        markers=markers,
        steps=unchanging(centre, scale),
        quartiles=np.column_stack([centre - scale, centre + scale]),
        knots=np.zeros((len(markers), 1)),
        bin_means=np.zeros((len(markers), 0)),
    )


def _bin_count(markers: int, features: Features) -> int:
    affordable = _CODES_PER_MODALITY // min(markers, features.max_selected) - 1
    bins = min(features.bins, affordable)
    return bins if bins >= 2 else 0


def _bins(scores: Points, bins: int) -> tuple[Array, Array]:
    """Equal shares of the values above the floor, where a detection limit ties many."""
    floor = scores.mean(scores.values <= scores.lowest[:, None] + _TIE)[:, None]
    knots = scores.smooth_quantiles(floor + (1 - floor) * np.linspace(0, 1, bins + 1))
    knots[:, 0] = scores.lowest
    codes = piecewise_linear(scores.values.T, knots)
    return knots, np.einsum("pbm,mp->mb", codes, scores.weights) / scores.total[:, None]
