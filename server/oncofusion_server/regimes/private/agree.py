"""Recipes from noised descriptions. They take no further release."""

import math
from itertools import compress

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.class_sums import ModalitySums
from oncofusion.preprocessing.fitting import through
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.record import Array
from oncofusion.study.folds import Fold, cv_fold_count
from oncofusion.study.spec import StudySpec
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.describe import (
    Sites,
    has_both_classes,
    patients_of,
    pooled_distributions,
)
from oncofusion_server.regimes.private.distributions import Distributions
from oncofusion_server.stages.agree import Evidence, draft_of, recipe_of
from oncofusion_server.stages.tested import only_what_is_tested

_LEAST_DEVIATION = 0.5  # or a marker with few carriers would use up their whole clipped gradient
_OTHER_UNIT = 0.8  # decades between levels. Units differ by at least one
_APART = 3  # spreads


def agree_privately(spec: StudySpec, sites: Sites, findings: Findings) -> dict[str, Recipe]:
    for name, fold in spec.folds.items():
        if not has_both_classes(spec, {site: sites[site] for site in fold.training_sites}):
            raise OncoFusionError(
                f"In the fold {name!r}, the training sites' cancers or controls are too few to "
                "show through the noise. A private study needs more patients, or a larger epsilon."
            )
    return {name: recipe_from(spec, fold, sites, findings) for name, fold in spec.folds.items()}


def recipe_from(spec: StudySpec, fold: Fold, sites: Sites, findings: Findings) -> Recipe:
    """From the descriptions of the fold's training sites."""
    plan = spec.plan
    training = {name: sites[name] for name in fold.training_sites}
    patients = patients_of(training)
    pooled = pooled_distributions(spec, training)
    evidence = Evidence(
        {name: [own.summary] for name, own in pooled.items()},
        parts=[0],
        patients=math.ceil(patients.sum() * training_share(spec, fold)),
        origins=plan.required_privacy.cancer_types,
        rarer_class=patients.min() / patients.sum(),
    )
    # Selecting by the label would cost more budget than it could repay.
    most = min(plan.features.max_candidates, plan.features.max_selected)
    plan = plan.model_copy(
        update={"features": plan.features.model_copy(update={"max_candidates": most})}
    )
    draft = draft_of(plan, fold, evidence, findings)
    descriptions = {name: site.description for name, site in sites.items()}
    draft = only_what_is_tested(draft, fold, spec, descriptions, findings)
    scalings = dict(draft.scalings)
    sums = {}
    nothing = np.zeros((0, 2, 0))
    for name, scaling in draft.scalings.items():
        present = patients
        observed = np.tile(patients, (len(scaling.markers), 1))
        if own := pooled.get(name):  # the plan's covariates are in no description
            present = own.present.clip(max=patients)
            observed = own.observed[_places(own, scaling)].clip(max=present)
            scalings[name] = _finished(scaling, own)
            findings.add(FindingKind.VAGUE_SCALES, name, scalings[name].vague)
        sums[name] = ModalitySums(patients, present, present, observed.T, nothing, nothing, nothing)
    return recipe_of(plan, fold, evidence, draft.changed(scalings=scalings), sums, findings)


def training_share(spec: StudySpec, fold: Fold) -> float:
    """Of the patients of the fold's training sites."""
    return 1 if fold.held_cv_fold is None else 1 - 1 / cv_fold_count(spec.plan)


def note_other_units(spec: StudySpec, sites: Sites, findings: Findings) -> None:
    """Stopping for them would waste the budget that is spent."""
    training = {name: site for name, site in sites.items() if spec.trains(name)}
    pooled = pooled_distributions(spec, training)
    for name, site in training.items():
        for modality, own in pooled_distributions(spec, {name: site}).items():
            markers = own.summary.markers
            panel = Panel(pooled[modality].summary.markers)
            places, factors = panel.locate(markers, spec.plan.features.ppm)
            fit = own.magnitudes
            gap = np.abs(fit.level - np.log10(factors) - pooled[modality].magnitudes.level[places])
            is_apart = fit.is_clear & (gap > np.maximum(_OTHER_UNIT, _APART * fit.spread))
            findings.add(FindingKind.NOISED_SCALES, modality, compress(markers, is_apart), [name])


def _places(distributions: Distributions, scaling: Scaling) -> Array:
    return Panel(distributions.summary.markers).locate(scaling.markers)[0]


def _finished(scaling: Scaling, distributions: Distributions) -> Scaling:
    """Centred, which ties leave normal scores short of."""
    places = _places(distributions, scaling)
    count = len(distributions.summary.markers)
    points = Points.pool([(np.arange(count), distributions.summary.sketches[0])], count)[places]
    mean, deviation = points.moments(through(scaling.steps, points.values))
    is_known = (distributions.magnitudes.is_clear | distributions.is_ranged)[places]
    centred = scaling.restandardised(mean, deviation.clip(_LEAST_DEVIATION))
    return centred.changed(vague=list(compress(scaling.markers, ~is_known)))
