"""Whether samples to score are in percent. Each is judged alone, by what the model stores."""

from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import METHYLATION, Transform
from oncofusion.preprocessing.measurements import BEYOND_A_FRACTION, Measurements
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.steps import Context, NormalScoring, Transforming
from oncofusion.record import Array

_MAX_CHECKED_MARKERS = 1000
# A reading is believed if it brings the values this many deviations nearer the training means.
_CLEARLY_NEARER = 1.0


def in_fractions(measurements: Measurements, ids: Array, recipe: Recipe) -> Measurements:
    assay = measurements.assays.get(METHYLATION.name)
    modality = recipe.modalities.get(METHYLATION.name)
    if assay is None or modality is None or assay.notation:
        return measurements
    fractions = np.flatnonzero(modality.scaling.step(Transforming).transform == Transform.LOGIT)
    if 2 * len(fractions) < len(modality.scaling.markers):
        return measurements  # M-values or scores
    scaling = modality.scaling.subset(fractions[:: 1 + len(fractions) // _MAX_CHECKED_MARKERS])
    # Normal scores would hide how far out a reading puts the values.
    linear = [step for step in scaling.steps if not isinstance(step, NormalScoring)]
    percent, fraction = _notation_of_each(measurements, scaling.changed(steps=linear), ids)
    if percent.any() and fraction.any():
        raise OncoFusionError(
            f"The methylation of {some(ids[percent])} is in percent, and that of "
            f"{some(ids[fraction])} looks like fractions. Use one scale. If it is one already, "
            "give a site folder whose site.toml states its `scale`."
        )
    if not percent.any():
        return measurements
    scaled = replace(assay, values=assay.values / 100, notation="percent")
    return replace(measurements, assays=measurements.assays | {METHYLATION.name: scaled})


def _notation_of_each(
    measurements: Measurements, scaling: Scaling, ids: Array
) -> tuple[Array, Array]:
    """The samples in percent, and those in fractions. One with no value above 0 is in neither."""
    assay = measurements.assays[METHYLATION.name]
    values, censoring = assay.columns(scaling.markers, scaling.ppm)
    context = Context(censoring, measurements.batch, measurements.site)

    def distance(divisor: int) -> Array:
        scores = np.abs(scaling.through_steps(values / divisor, context))
        return np.nansum(scores, axis=1) / np.count_nonzero(~np.isnan(scores), axis=1).clip(1)

    lead_of_percent = distance(1) - distance(100)
    highest = np.fmax.reduce(values, axis=1)
    beyond = highest > BEYOND_A_FRACTION
    telling = highest > 0
    # One slip among fractions does not make a sample percent. It gets no call.
    mostly_beyond = 2 * (values > 1).sum(axis=1) > (values > 0).sum(axis=1)
    percent = beyond & (mostly_beyond | (lead_of_percent > 0))
    unclear = telling & ~beyond & (lead_of_percent > _CLEARLY_NEARER)
    if scaling.notations == ["percent"]:
        percent |= telling & (lead_of_percent > -_CLEARLY_NEARER)
    elif "percent" in scaling.notations and unclear.any():
        # Training used both, and a tumour's fractions can look like a healthy person's percents.
        raise OncoFusionError(
            f"The methylation of {some(ids[unclear])} could be in percent or in fractions. "
            "Give a site folder whose site.toml states its `scale`."
        )
    return percent, telling & ~percent
