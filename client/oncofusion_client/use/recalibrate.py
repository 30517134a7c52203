"""Fitting a finished model's thresholds, and its probabilities, to one hospital."""

from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.models.build import build_model
from oncofusion.models.folder import ReleasedModel
from oncofusion.stats.calibration import calibrate, threshold_for
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.release.scores import histogram
from oncofusion_client.use.plausibility import no_call_reasons, require_the_models_panel

_LEAST_CONTROLS, _LEAST_CANCERS = 100, 30


def recalibrated(released: ReleasedModel, site: Path) -> ReleasedModel:
    """From histograms, as in a study, so that no threshold is one patient's score."""
    cohort, plan, recipe = read_study_cohort(site), released.plan, released.recipe
    measurements = cohort.measurements.with_covariates(plan.features.covariates)
    require_the_models_panel(recipe, measurements)
    inputs = recipe.apply(measurements)
    usable = no_call_reasons(recipe, measurements, inputs) == ""
    classes = [usable & (cohort.cancer == label) for label in (0, 1)]
    sizes = [len(set(cohort.patient_ids[rows])) for rows in classes]
    if sizes[0] < _LEAST_CONTROLS:
        raise OncoFusionError(
            f"{site}: a 99% threshold needs {_LEAST_CONTROLS} controls, and it has {sizes[0]}."
        )
    predictors, with_cancers = {}, sizes[1] >= _LEAST_CANCERS
    for name, predictor in released.predictors.items():
        raw = build_model(name, plan, recipe).score(predictor.weights, inputs).logit.mean(axis=0)
        found = (
            histogram(raw[rows], cohort.patient_ids[rows], plan.minimum_group_size)
            for rows in classes
        )
        spread = [part.spread() for part in found if part]
        thresholds = {
            "threshold_95": threshold_for(spread[0], 0.95),
            "threshold_99": threshold_for(spread[0], 0.99),
        }
        line = (
            calibrate(spread[1], spread[0])
            if with_cancers
            else predictor.calibration.model_copy(update=thresholds)
        )
        predictors[name] = predictor.model_copy(update={"calibration": line})
    note = (
        f"The {'thresholds and probabilities' if with_cancers else '95% and 99% thresholds'} were "
        f"fitted again at one site, without differential privacy. The rates above are from before "
        f"that."
    )
    card = released.card.model_copy(update={"doubts": [*released.card.doubts, note]})
    return released.model_copy(update={"predictors": predictors, "card": card})
