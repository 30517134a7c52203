"""Fitting a finished model's thresholds, and its probabilities, to one hospital."""

from dataclasses import dataclass
from pathlib import Path

from oncofusion.disclosure.scores import stand_ins
from oncofusion.errors import OncoFusionError
from oncofusion.models.build import build_model
from oncofusion.models.folder import ReleasedModel
from oncofusion.stats.calibration import calibrate, threshold_for
from oncofusion.stats.distribution import Distribution
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.local.repeats import with_repeats_merged
from oncofusion_client.release.exact.fingerprints import cohort_marks
from oncofusion_client.use.plausibility import no_call_reasons, require_the_models_panel

_MIN_CONTROLS = 100  # with fewer, no control lies above a 99% threshold
_MIN_CANCERS = 30  # for the probabilities to be fitted too


@dataclass(frozen=True)
class Refitted:
    model: ReleasedModel
    sentence: str  # says what was fitted


def recalibrated(released: ReleasedModel, site: Path) -> Refitted:
    """From the means of groups, so that no threshold is one patient's score."""
    cohort, _ = with_repeats_merged(read_study_cohort(site))
    plan = released.plan
    recipe = released.recipe
    measurements = cohort.measurements.with_covariates(plan.features.covariates)
    require_the_models_panel(recipe, measurements)
    inputs = recipe.apply(measurements)
    usable = no_call_reasons(recipe, measurements, inputs) == ""
    classes = [usable & (cohort.cancer == label) for label in (0, 1)]
    sizes = [len(set(cohort.patient_ids[rows])) for rows in classes]
    minimum = plan.minimum_group_size
    if sizes[0] < (needed := max(_MIN_CONTROLS, minimum)):
        raise OncoFusionError(
            f"{site}: a 99% threshold needs {needed} controls, and it has {sizes[0]}."
        )
    predictors = {}
    with_cancers = sizes[1] >= max(_MIN_CANCERS, minimum)
    for name, predictor in released.predictors.items():
        raw = build_model(name, plan, recipe).score(predictor.weights, inputs).logit.mean(axis=0)
        spread = [
            Distribution.of(stand_ins(raw[rows], cohort.patient_ids[rows], minimum))
            for rows in classes[: 1 + with_cancers]
        ]
        thresholds = {
            "threshold_95": threshold_for(spread[0], 0.95),
            "threshold_99": threshold_for(spread[0], 0.99),
        }
        line = (
            calibrate(spread[1], spread[0])
            if with_cancers
            else predictor.calibration.changed(**thresholds)
        )
        predictors[name] = predictor.changed(calibration=line)
    fitted = "thresholds and probabilities" if with_cancers else "95% and 99% thresholds"
    sentence = f"The {fitted} were fitted again at one site, without differential privacy."
    note = f"{sentence} The rates above are from before that."
    card = released.card.changed(doubts=[*released.card.doubts, note])
    if trained_on := released.trained_on:
        marks = cohort_marks(measurements, cohort.patient_ids, trained_on, minimum)
        trained_on = trained_on.changed(cohort_marks=sorted({*trained_on.cohort_marks, *marks}))
    return Refitted(
        released.changed(predictors=predictors, card=card, trained_on=trained_on), sentence
    )
