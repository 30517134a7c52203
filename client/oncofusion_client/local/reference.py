"""Express a modality against a site's own controls, as a laboratory does with a reference interval.

A reference is a scaling whose limits, transform, centre and scale are the site's own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from oncofusion.disclosure.sketches import Detail, sketch
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.fitting import limiting, transforming
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.recipe import Inputs, Levels, Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.shift import LEAST_CONTROLS
from oncofusion.preprocessing.steps import NO_SCALE, Context, Standardising, Step, applied
from oncofusion.record import Array
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.leaks import unflagged_limits
from oncofusion_client.local.limits import at_limits, printed_limits

_PARTS = 10  # in cross-fitting
_GROUPS = 8  # of the controls, whose means set the transform
_GROUP_SIZE = 5
_MATCHING_STEPS = 8
_MOST_STRETCH = 1.3  # in one of those steps


@dataclass(frozen=True)
class Laboratory:
    """One site's samples. Arrays have an entry for each."""

    measurements: Measurements
    cancer: Array
    patient: Array  # a number
    known: Array  # where the label may be used. Under cross-validation, not in the held-out part

    @classmethod
    def of(cls, cohort: Cohort, measurements: Measurements) -> Self:
        patient = np.unique(cohort.patient_ids, return_inverse=True)[1]
        return cls(measurements, cohort.cancer, patient, np.ones(len(cohort), bool))

    @property
    def controls(self) -> Array:
        return self.known & (self.cancer == 0)

    def references(self, recipe: Recipe, modalities: list[str]) -> dict[str, Scaling]:
        return {
            name: self._maker(name, part.scaling, part.levels)(self.controls)
            for name, part in recipe.modalities.items()
            if name in modalities
        }

    def inputs(self, recipe: Recipe, modalities: list[str]) -> Inputs:
        """With those modalities cross-fitted."""
        inputs = recipe.apply(self.measurements)
        scores = [
            self.cross_fitted(name, part.scaling, part.levels) if name in modalities else own
            for (name, part), own in zip(recipe.modalities.items(), inputs.scores, strict=True)
        ]
        return replace(inputs, scores=scores)

    def cross_fitted(self, modality: str, scaling: Scaling, levels: Levels | None = None) -> Array:
        """[samples, markers] of scores, each against a reference that its patient had no part in.

        Training needs that too: controls lie too near a reference that they helped to make.
        """
        reference_from = self._maker(modality, scaling, levels)
        part = self._parts(self.controls & self.measurements.assays[modality].present)
        scores = np.empty((len(part), len(scaling.markers)), np.float32)
        for number in np.unique(part):
            rows = part == number
            reference = reference_from(self.controls & ~rows)
            scores[rows] = reference.standardise(self.measurements[rows], modality)
        return scores

    def _parts(self, controls: Array) -> Array:
        """Each has as many controls, or a cancer's reference would be better than a control's."""
        is_control = np.bincount(self.patient, controls) > 0
        order = np.lexsort((np.random.default_rng(0).random(len(is_control)), ~is_control))
        return np.argsort(order)[self.patient] % np.clip(is_control.sum(), 1, _PARTS)

    def _maker(
        self, modality: str, scaling: Scaling, levels: Levels | None
    ) -> Callable[[Array], Scaling]:
        """Makes a reference from some of the controls. Limits and the range come from all rows."""
        site = self.measurements
        values, censoring = site.assays[modality].columns(scaling.markers, scaling.ppm)
        assay = Assay(scaling.markers, values, censoring)
        lower, upper = unflagged_limits(modality, assay, self.known, self.cancer, _GROUP_SIZE)
        printed = printed_limits(values, censoring, _GROUP_SIZE)
        lower, upper = np.maximum(lower, printed[0]), np.minimum(upper, printed[1])
        points = _points(at_limits(values, censoring, lower, upper)[self.known])
        first: list[Step] = [
            limiting(lower, upper, points),
            transforming(kind_of(modality), points, site.assays[modality].is_logged),
        ]
        context = Context(censoring, site.batch, site.site)
        values = applied(first, values, context)
        has_reference = np.count_nonzero(~np.isnan(values[self.controls]), axis=0) >= LEAST_CONTROLS
        later = scaling.steps[len(first) + 1 :]
        finish = partial(applied, later, context=context)

        def reference_from(controls: Array) -> Scaling:
            standard = _standardising(values[controls])
            if levels and not scaling.needs_reference:
                standard = _matched(standard, values[controls], levels, finish)
            standard = standard.changed(scale=np.where(has_reference, standard.scale, NO_SCALE))
            return scaling.changed(
                steps=[*first, standard, *later],
                needs_reference=False,
                is_reference=True,
                quartiles=points.middle_half(),
            )

        return reference_from


def _points(values: Array) -> Points:
    """The means of groups, since a reference is stored."""
    size = max(2, min(_GROUP_SIZE, len(values) // 2))
    found = sketch(values, Detail(_GROUPS, len(values), 1), size, np.random.default_rng(0))
    return Points.pool([(np.arange(values.shape[1]), found)], values.shape[1])


def _standardising(values: Array) -> Standardising:
    """After which a new control has a variance of 1, however few made the reference."""
    known = np.count_nonzero(~np.isnan(values), axis=0)
    centre = np.nansum(values, axis=0) / known.clip(1)
    count = known.clip(LEAST_CONTROLS - 1)
    scale = np.sqrt(np.nansum((values - centre) ** 2, axis=0) * (count + 1) / count / (count - 3))
    # If all the controls share one value, any other is as far out as a score can be.
    return Standardising(centre=centre, scale=np.maximum(scale, 1e-4 * np.abs(centre) + 1e-20))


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
    scale = own.scale / stretch
    return Standardising(centre=own.centre - shift * scale, scale=scale)
