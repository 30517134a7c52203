"""When a model should not be trusted with a file, or with one sample."""

import logging
import re

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import COVARIATES, MEASURED, Measurements
from oncofusion.preprocessing.recipe import Inputs, Recipe, Scaling, Transform
from oncofusion.record import Array

log = logging.getLogger("oncofusion.predict")
_NOT_A_FRACTION = re.compile("percent|%|consequence|burden|count|score|per", re.IGNORECASE)
_MIN_FOR_UNITS, _MIN_OBSERVED = 10, 0.25


def require_the_models_panel(recipe: Recipe, measurements: Measurements) -> None:
    if not (
        shared := [
            name for name in recipe.modalities if name in measurements.assays and name != COVARIATES
        ]
    ):
        raise OncoFusionError(
            f"None of the model's markers is here. It expects {some(recipe.markers(), 10)}."
        )
    for name in sorted(recipe.modalities.keys() - {*shared, COVARIATES}):
        log.warning("Scored without any %s data: no table has that name, or those markers.", name)
    for name in shared:
        assay, scaling = measurements.assays[name], recipe.modalities[name].scaling
        places = assay.panel.locate(scaling.markers, scaling.ppm)[0]
        absent = (
            []
            if assay.unlisted == 0
            else [scaling.markers[at] for at in np.flatnonzero(places < 0)]
        )
        if 2 * len(absent) > len(places):
            raise OncoFusionError(
                f"The {name} table lacks most of the model's markers: {some(absent, 10)}. It has "
                f"{some(assay.markers)}."
            )
        if absent:
            log.warning("Scored without %s %s.", name, some(absent))
        if name != "mutation" and len(measurements) >= _MIN_FOR_UNITS:
            values, censoring = assay[
                np.arange(0, len(measurements), 1 + len(measurements) // 2000)
            ].columns(scaling.markers, scaling.ppm)
            ordered, counts = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)
            quartiles = np.take_along_axis(
                ordered, np.stack([counts // 4, 3 * counts // 4]), axis=0
            ).T
            quartiles[
                (counts < _MIN_FOR_UNITS) | (2 * np.count_nonzero(censoring, axis=0) > counts)
            ] = np.nan
            scaling.require_same_scale(quartiles, name.capitalize())


def no_call_reasons(recipe: Recipe, measurements: Measurements, inputs: Inputs) -> Array:
    """Per sample, and empty where a call can be made."""
    reasons, enough = np.full(len(inputs), "", object), np.zeros(len(inputs), bool)
    for (name, modality), scores in zip(recipe.modalities.items(), inputs.scores, strict=True):
        if name == COVARIATES or not (assay := measurements.assays.get(name)):
            continue
        scaling, observed = modality.scaling, np.count_nonzero(~np.isnan(scores), axis=1)
        enough |= observed >= _MIN_OBSERVED * scores.shape[1]
        values, censoring = assay.columns(scaling.markers, scaling.ppm)
        far, absurd = _outliers(np.where(censoring == MEASURED, values, np.nan), scaling)
        if name == "mutation":  # fractions in training, and percent here
            absurd |= (
                (values > 1)
                & (scaling.above < 0.5)
                & [not _NOT_A_FRACTION.search(text) for text in scaling.markers]
            )
        # A tumour can raise every mutation marker a thousandfold.
        widely = (name != "mutation") & (
            far.sum(axis=1) >= np.maximum(3, (observed - np.count_nonzero(censoring, axis=1)) / 2)
        )
        for row in np.flatnonzero(widely | absurd.any(axis=1)):
            names = some(
                scaling.markers[at]
                for at in np.flatnonzero(far[row] if widely[row] else absurd[row])
            )
            reasons[row] = f"no call: {name} {names} is far outside the training range"
    reasons[~enough] = "no call: under a quarter of the markers of any modality were measured"
    return reasons


def _outliers(values: Array, scaling: Scaling) -> tuple[Array, Array]:
    """Values that are far out, which a few may be, and values that none can have."""
    low, high = scaling.quartiles.T
    logs, fractions = scaling.curve == Transform.LOG, scaling.curve == Transform.LOGIT
    deviations = (
        np.abs(values - scaling.centre) / scaling.scale * (scaling.curve == Transform.IDENTITY)
    )
    far = (deviations > 6) | (logs & (low > 0) & ((values > 30 * high) | (values < low / 30)))
    absurd = (deviations > 100) | (logs & (high > 0) & ((values > 1e6 * high) | (values < -high)))
    return far, absurd | (fractions & (np.abs(values - 0.5) > 0.6))
