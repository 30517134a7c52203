"""Fitting a finished model to one hospital: its reference, thresholds and probabilities."""

from dataclasses import dataclass
from pathlib import Path

from oncofusion.disclosure.scores import stand_ins
from oncofusion.errors import OncoFusionError
from oncofusion.models.build import build_model
from oncofusion.models.folder import Reference, ReleasedModel
from oncofusion.models.predictor import Predictor
from oncofusion.stats.calibration import calibrate, threshold_for
from oncofusion.stats.distribution import Distribution
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.dictionary import in_agreed_names
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.local.drift import needing_reference
from oncofusion_client.local.reference import Laboratory
from oncofusion_client.local.repeats import with_repeats_merged
from oncofusion_client.release.exact.fingerprints import cohort_marks
from oncofusion_client.use.plausibility import no_call_reasons, require_the_models_panel

# More than in a study, since a stored reference decides calls with no figure to judge it by.
_CONTROLS_FOR_REFERENCE = 20
_MIN_CONTROLS = 100  # with fewer, no control lies above a 99% threshold
_MIN_CANCERS = 30  # for the probabilities to be fitted too


@dataclass(frozen=True)
class Refitted:
    model: ReleasedModel
    sentence: str  # says what was fitted


def with_own_reference(released: ReleasedModel, cohort: Cohort, site: str) -> ReleasedModel:
    """It has none if this site's values lie on the model's scale."""
    controls = cohort.cancer == 0
    measurements = in_agreed_names(cohort.measurements, released.plan.dictionary)
    modalities = needing_reference(released.recipe, measurements, controls)
    needed = max(_CONTROLS_FOR_REFERENCE, released.plan.minimum_group_size)
    for name in modalities:
        count = len(set(cohort.patient_ids[controls & measurements.assays[name].present]))
        if count < needed:
            raise OncoFusionError(
                f"{site}: this model needs a reference for {name} from your own controls. That "
                f"takes {needed} with {name} values, and there are {count}."
            )
    reference = Reference(
        site=site,
        controls=len(set(cohort.patient_ids[controls])),
        scalings=Laboratory.of(cohort, measurements).references(released.recipe, modalities),
    )
    return released.changed(reference=reference if modalities else None)


def awaiting_reference(released: ReleasedModel, cohort: Cohort, site: str) -> ReleasedModel:
    """For a site that needs a reference, and has too few controls for one. It gives no calls."""
    recipe = released.recipe
    cohort = cohort.in_agreed_names(released.plan.dictionary)
    scalings = {
        name: recipe.modalities[name].scaling.changed(needs_reference=True)
        for name in needing_reference(recipe, cohort.measurements, cohort.cancer == 0)
    }
    return released.changed(reference=Reference(site=site, controls=0, scalings=scalings))


def recalibrated(released: ReleasedModel, site: Path) -> Refitted:
    cohort, _ = with_repeats_merged(
        read_study_cohort(site).in_agreed_names(released.plan.dictionary)
    )
    released = with_own_reference(released, cohort, site.resolve().name)
    plan = released.plan
    measurements = cohort.measurements.with_covariates(plan.features.covariates)
    require_the_models_panel(released.own_recipe, measurements)
    referenced = list(released.reference.scalings) if released.reference else []
    laboratory = Laboratory.of(cohort, measurements)
    patient = laboratory.patient
    inputs = laboratory.inputs(released.recipe, referenced)
    usable = no_call_reasons(released.own_recipe, measurements, inputs) == ""
    classes = [usable & (cohort.cancer == label) for label in (0, 1)]
    controls, cancers = (len(set(patient[rows])) for rows in classes)
    minimum = plan.minimum_group_size
    needed = max(_MIN_CONTROLS, minimum)
    made = f"A reference for {' and '.join(referenced)} was made from this site's controls. "
    if controls < needed and referenced:
        return Refitted(
            released, f"{made}The thresholds stay, since new ones need {needed} controls."
        )
    if controls < needed:
        raise OncoFusionError(
            f"{site}: a 99% threshold needs {needed} controls, and it has {controls}."
        )

    with_cancers = cancers >= max(_MIN_CANCERS, minimum)
    predictors = {}
    for name, predictor in released.predictors.items():
        raw = (
            build_model(name, plan, released.recipe)
            .score(predictor.weights, inputs)
            .logit.mean(axis=0)
        )
        # From the means of groups, so that no threshold is one patient's score.
        scores = [
            Distribution.of(stand_ins(raw[rows], patient[rows], minimum))
            for rows in classes[: 1 + with_cancers]
        ]
        predictors[name] = _refitted(predictor, plan.evaluation.specificity, *scores)
    fitted = "thresholds and probabilities" if with_cancers else "95% and 99% thresholds"
    sentence = f"The {fitted} were fitted again at one site, without differential privacy."
    note = f"{sentence} The rates above are from before that."
    card = released.card.changed(doubts=[*released.card.doubts, note])
    if trained_on := released.trained_on:
        marks = cohort_marks(measurements, cohort.patient_ids, trained_on, minimum)
        trained_on = trained_on.changed(cohort_marks=sorted({*trained_on.cohort_marks, *marks}))
    model = released.changed(predictors=predictors, card=card, trained_on=trained_on)
    return Refitted(model, made * bool(referenced) + sentence)


def _refitted(
    predictor: Predictor,
    target: float | None,
    controls: Distribution,
    cancers: Distribution | None = None,
) -> Predictor:
    if cancers:
        return predictor.changed(calibration=calibrate(cancers, controls, target=target))
    line = predictor.calibration.changed(
        threshold_95=threshold_for(controls, 0.95),
        threshold_99=threshold_for(controls, 0.99),
        threshold_target=threshold_for(controls, target) if target else None,
    )
    return predictor.changed(calibration=line)
