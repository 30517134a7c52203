"""Express a modality against a site's own controls, as a laboratory does with a reference interval.

A reference is a scaling whose limits, transform, centre and scale are the site's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from oncofusion.disclosure.sketches import Detail, sketch
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.fitting import limiting, transforming
from oncofusion.preprocessing.measurements import ABOVE, BELOW, Measurements
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.recipe import Inputs, Levels, Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.steps import NO_LIMIT, Context, Standardising, Step
from oncofusion.record import Array

_PARTS = 10  # in cross-fitting
_GROUPS = 8  # of the controls, whose means set the transform
_GROUP_SIZE = 5
_LEAST_VALUES = 3  # of a marker among the controls. With fewer, everyone counts as typical
_MATCHING_STEPS = 8
_MOST_STRETCH = 1.3  # in one of those steps


def reference_of(
    modality: str, scaling: Scaling, levels: Levels | None, site: Measurements, controls: Array
) -> Scaling:
    """From the `controls`, which are rows of the site. Only detection limits come from all rows."""
    values, censoring = site.assays[modality].columns(scaling.markers, scaling.ppm)
    lower = values.max(axis=0, where=censoring == BELOW, initial=-NO_LIMIT)
    upper = values.min(axis=0, where=censoring == ABOVE, initial=NO_LIMIT)
    values = values[controls].clip(lower, upper)
    context = Context(censoring[controls], site.batch[controls], site.site)
    points = _points(values)
    steps: list[Step] = [limiting(lower, upper, points), transforming(kind_of(modality), points)]
    for step in steps:
        values = step.apply(values, context)
    standard = _standardising(values)
    later = scaling.steps[len(steps) + 1 :]
    if levels and not scaling.needs_reference:
        standard = _matched(standard, values, levels, _chain(later, context))
    return scaling.changed(
        steps=[*steps, standard, *later], needs_reference=False, quartiles=points.middle_half()
    )


def cross_fitted(
    modality: str,
    scaling: Scaling,
    levels: Levels | None,
    site: Measurements,
    controls: Array,
    patient: Array,
) -> Array:
    """[samples, markers] of scores, each against a reference that its patient had no part in.

    Training needs that too: controls lie too near a reference that they helped to make.
    """
    part = np.random.default_rng(0).permutation(patient.max() + 1)[patient] % _PARTS
    scores = np.empty((len(site), len(scaling.markers)), np.float32)
    for number in np.unique(part):
        rows = part == number
        reference = reference_of(modality, scaling, levels, site, controls & ~rows)
        scores[rows] = reference.standardise(site[rows], modality)
    return scores


def referenced_inputs(
    recipe: Recipe, modalities: list[str], site: Measurements, controls: Array, patient: Array
) -> Inputs:
    """With those modalities cross-fitted."""
    inputs = recipe.apply(site)
    scores = [
        cross_fitted(name, part.scaling, part.levels, site, controls, patient)
        if name in modalities
        else own
        for (name, part), own in zip(recipe.modalities.items(), inputs.scores, strict=True)
    ]
    return replace(inputs, scores=scores)


def references_of(
    recipe: Recipe, modalities: list[str], site: Measurements, controls: Array
) -> dict[str, Scaling]:
    return {
        name: reference_of(name, part.scaling, part.levels, site, controls)
        for name, part in recipe.modalities.items()
        if name in modalities
    }


def _points(values: Array) -> Points:
    """The means of groups, since a reference is stored."""
    size = max(2, min(_GROUP_SIZE, len(values) // 2))
    found = sketch(values, Detail(_GROUPS, len(values), 1), size, np.random.default_rng(0))
    return Points.pool([(np.arange(values.shape[1]), found)], values.shape[1])


def _standardising(values: Array) -> Standardising:
    """After which a new control has a variance of 1, however few made the reference."""
    known = np.count_nonzero(~np.isnan(values), axis=0)
    centre = np.nansum(values, axis=0) / known.clip(1)
    count = known.clip(_LEAST_VALUES + 1)
    scale = np.sqrt(np.nansum((values - centre) ** 2, axis=0) * (count + 1) / count / (count - 3))
    # If all the controls share one value, any other is as far out as a score can be.
    scale = np.maximum(scale, 1e-4 * np.abs(centre) + 1e-30)
    return Standardising(centre=centre, scale=np.where(known < _LEAST_VALUES, NO_LIMIT, scale))


def _matched(
    own: Standardising, values: Array, levels: Levels, later: Callable[[Array], Array]
) -> Standardising:
    """Shifted and stretched until the controls' scores are like those of the training controls."""
    deviations = np.ma.masked_invalid((values - own.centre) / own.scale)
    # A reference from few controls leaves its own a little close together.
    wanted = levels.control_deviation.clip(0.1) * deviations.std(axis=0).filled(1).clip(0.1)
    shift = levels.control_mean.astype(np.float64)
    stretch = levels.control_deviation.clip(0.1).astype(np.float64)
    for _ in range(_MATCHING_STEPS):
        scores = np.ma.masked_invalid(later(shift + stretch * deviations.filled(np.nan)))
        spread = scores.std(axis=0).filled(0)
        gap = (levels.control_mean - scores.mean(axis=0)).filled(0)
        shift += (gap * stretch / wanted / 2).clip(-0.5, 0.5)
        ratio = np.divide(wanted, spread, out=np.ones_like(spread), where=spread > 1e-3)
        stretch *= ratio.clip(1 / _MOST_STRETCH, _MOST_STRETCH)
    scale = np.minimum(own.scale / stretch, NO_LIMIT / 8)
    return Standardising(centre=own.centre - shift * scale, scale=scale)


def _chain(steps: Sequence[Step], context: Context) -> Callable[[Array], Array]:
    return lambda values: reduce(lambda own, step: step.apply(own, context), steps, values)
