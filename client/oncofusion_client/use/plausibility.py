"""When a model should not be trusted with a file, or with one sample."""

import logging
import re

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import COVARIATES, MUTATION, Kind, Transform, kind_of
from oncofusion.preprocessing.measurements import MEASURED, Assay, Measurements
from oncofusion.preprocessing.names import parse_marker
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.preprocessing.scaling import Scaling, orders_apart
from oncofusion.preprocessing.steps import Limiting, Standardising, Transforming
from oncofusion.record import Array
from oncofusion_client.local.drift import drifted_samples

log = logging.getLogger("oncofusion.predict")
_NOT_A_FRACTION = re.compile("percent|%|consequence|burden|count|score|per", re.IGNORECASE)
_REFERENCE = "a reference from this laboratory's controls. Run `oncofusion recalibrate`"
_MIN_FOR_UNITS = 10  # samples. The quartiles of fewer say little of a file's unit
_MAX_FOR_UNITS = 2000  # more would only cost time
MIN_OBSERVED = 0.25  # of the markers of some modality
_MIN_FAR_MARKERS = 3  # one or two far out is what a cancer looks like
# A value that is far out is rare but real. An absurd one is a slip or another unit.
_FAR_DEVIATIONS = 6
_ABSURD_DEVIATIONS = 100
_SKEWED = 2  # deviations from zero to the mean, under which a positive marker has a long tail
_FAR_FACTOR = 30  # beyond the training quartiles of a concentration
_ABSURD_FACTOR = 1e6
_FRACTION_SLACK = 0.1  # normalisation pushes fractions a little past 0 and 1
_MAX_ALLELE_FRACTION = 0.5  # a marker that stayed below this in training is a fraction


def require_the_models_panel(recipe: Recipe, measurements: Measurements) -> None:
    shared = [
        name for name in recipe.modalities if name in measurements.assays and name != COVARIATES
    ]
    if not shared:
        raise OncoFusionError(
            f"None of the model's markers is here. It expects {some(recipe.markers(), 10)}."
        )
    for name in sorted(recipe.modalities.keys() - {*shared, COVARIATES}):
        log.warning("Scored without any %s data: no table has that name, or those markers.", name)
    for name in shared:
        assay = measurements.assays[name]
        scaling = recipe.modalities[name].scaling
        _require_most_markers(name, assay, scaling)
        _require_likely_units(name, assay, scaling)
        has_scale = kind_of(name).has_typical_level and not scaling.needs_reference
        if has_scale and len(measurements) >= _MIN_FOR_UNITS:
            scaling.require_same_scale(_quartiles(assay, scaling), name.capitalize())


def _require_most_markers(modality: str, assay: Assay, scaling: Scaling) -> None:
    if assay.unlisted == 0:
        return
    places, _ = assay.panel.locate(scaling.markers, scaling.ppm)
    absent = [scaling.markers[index] for index in np.flatnonzero(places < 0)]
    if 2 * len(absent) > len(places):
        raise OncoFusionError(
            f"The {modality} table lacks most of the model's markers: {some(absent, 10)}. It has "
            f"{some(assay.markers)}."
        )
    if absent:
        log.warning("Scored without %s %s.", modality, some(absent))


def _require_likely_units(modality: str, assay: Assay, scaling: Scaling) -> None:
    """Where training named no unit, nothing converts a stated one, and only the values can tell."""
    places = assay.panel.locate(scaling.markers, scaling.ppm)[0]
    for at, (marker, place) in enumerate(zip(scaling.markers, places.tolist(), strict=True)):
        own = assay.markers[place]
        if place < 0 or own == marker or parse_marker(marker)[1] or not parse_marker(own)[1]:
            continue
        values = assay.values[:, place][assay.values[:, place] > 0]
        middle = np.full((1, 2), np.median(values) if len(values) else np.nan)
        if (
            scaling.is_known[at]
            and not scaling.needs_reference
            and orders_apart(middle, scaling.quartiles[[at]]).any()
        ):
            low, high = scaling.quartiles[at]
            raise OncoFusionError(
                f"{modality.capitalize()} {own!r} names a unit, but training named none, so it "
                f"cannot be converted. Half of the training values lay between {low:.3g} and "
                f"{high:.3g}, far from these. Convert it. If it is right, name the column "
                f"{marker!r}."
            )
        log.warning("Training named no unit for %r, so %r is not converted.", marker, own)


def _quartiles(assay: Assay, scaling: Scaling) -> Array:
    """[markers, 2], NaN for a marker that is seldom measured or mostly censored."""
    samples = len(assay.values)
    rows = np.arange(0, samples, 1 + samples // _MAX_FOR_UNITS)
    values, censoring = assay[rows].columns(scaling.markers, scaling.ppm)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    ranks = np.stack([counts // 4, 3 * counts // 4])
    quartiles = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0).T
    mostly_censored = 2 * np.count_nonzero(censoring, axis=0) > counts
    quartiles[(counts < _MIN_FOR_UNITS) | mostly_censored] = np.nan
    return quartiles


def no_call_reasons(recipe: Recipe, measurements: Measurements, inputs: Inputs) -> Array:
    """Per sample, and empty where a call can be made."""
    reasons = np.full(len(inputs), "", object)
    enough = np.zeros(len(inputs), bool)
    for (name, modality), scores in zip(recipe.modalities.items(), inputs.scores, strict=True):
        if name == COVARIATES or not (assay := measurements.assays.get(name)):
            continue
        scaling = modality.scaling
        observed = np.count_nonzero(~np.isnan(scores), axis=1)
        enough |= observed >= MIN_OBSERVED * scores.shape[1]
        values, censoring = assay.columns(scaling.markers, scaling.ppm)
        far, absurd = _outliers(
            np.where(censoring == MEASURED, values, np.nan), scaling, kind_of(name)
        )
        if kind_of(name) is MUTATION:
            absurd |= (values > 1) & _were_fractions(scaling)
        uncensored = observed - np.count_nonzero(censoring, axis=1)
        widely = far.sum(axis=1) >= np.maximum(_MIN_FAR_MARKERS, uncensored / 2)
        widely &= kind_of(name).has_typical_level
        for row in np.flatnonzero(widely | absurd.any(axis=1)):
            markers = np.flatnonzero(far[row] if widely[row] else absurd[row])
            names = some(scaling.markers[index] for index in markers)
            reasons[row] = f"no call: {name} {names} is far outside the training range"
        if scaling.needs_reference:
            reasons[assay.present] = f"no call: {name} needs {_REFERENCE}"
        elif modality.levels:
            reasons[drifted_samples(name, scaling, modality.levels, measurements)] = (
                f"no call: this batch's {name} values have drifted from the model's scale. If the "
                f"assay is in order, they need {_REFERENCE}"
            )
    reasons[~enough] = "no call: under a quarter of the markers of any modality were measured"
    return reasons


def _were_fractions(scaling: Scaling) -> Array:
    """[markers]: allele fractions in training, so that a value past 1 is in percent."""
    named_as_one = [not _NOT_A_FRACTION.search(name) for name in scaling.markers]
    return (scaling.step(Limiting).above < _MAX_ALLELE_FRACTION) & named_as_one & scaling.is_known


def _outliers(values: Array, scaling: Scaling, kind: Kind) -> tuple[Array, Array]:
    """Each [samples, markers]: the values that are far out, and those that are absurd."""
    low, high = scaling.quartiles.T
    transform = scaling.step(Transforming).transform
    standard = scaling.step(Standardising)
    deviations = np.abs(values - standard.centre) / standard.scale
    # A cancer can lie any number of deviations from controls that hardly vary.
    deviations *= (transform == Transform.IDENTITY) & (not scaling.is_reference)
    logs = transform == Transform.LOG

    far = deviations > _FAR_DEVIATIONS
    far |= logs & (low > 0) & ((values > _FAR_FACTOR * high) | (values < low / _FAR_FACTOR))
    absurd = deviations > _ABSURD_DEVIATIONS
    if kind.has_laboratory_scale:
        # An abundance that is near zero in most samples can be as high as any other in a few.
        is_skewed = (low >= 0) & (standard.centre < _SKEWED * standard.scale)
        reach = (standard.centre + _ABSURD_DEVIATIONS * standard.scale).max()
        absurd &= ~(is_skewed & (values > 0) & (values < reach))
    absurd |= (
        logs
        & (high > 0)
        & ((values > _ABSURD_FACTOR * high) | (values < np.minimum(-high, _FAR_FACTOR * low)))
    )
    absurd |= (transform == Transform.LOGIT) & (np.abs(values - 0.5) > 0.5 + _FRACTION_SLACK)
    return far & scaling.is_known, absurd & scaling.is_known
