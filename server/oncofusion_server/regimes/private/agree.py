"""Each fold's recipe, from its training sites' noised counts. It takes no further release."""

import math

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.class_sums import ModalitySums
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.tables import MARKER_CELLS, rescaled
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.protocol.exchanges.describe import (
    DESCRIBE_WITH_NOISE,
    AssaySummary,
    CohortCounts,
    NoisedDescription,
)
from oncofusion.record import Array
from oncofusion.study.folds import FINAL, Fold, cv_fold_count
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.marginals import summarise
from oncofusion_server.stages.agree import Evidence, draft_of, recipe_of
from oncofusion_server.stages.confounding import by_site
from oncofusion_server.stages.describe import (
    Survey,
    check_builds,
    check_plan_names,
    check_shared_markers,
    describe_request,
)
from oncofusion_server.stages.tested import only_what_is_tested

Sites = dict[str, NoisedDescription]


def describe_privately(
    consortium: Consortium, consents: dict[str, Consent], findings: Findings
) -> Sites:
    spec = consortium.spec

    def fits(site: str, reply: NoisedDescription) -> bool:
        trains = site not in spec.plan.external_sites
        return (reply.patients.shape, reply.absent.shape) == ((2,), (len(reply.assays), 2)) and all(
            assay.counts.shape == (trains * len(assay.markers), MARKER_CELLS)
            for assay in reply.assays.values()
        )

    sites = consortium.ask(DESCRIBE_WITH_NOISE, describe_request(spec, consents), fits)
    check_builds(sites)
    check_shared_markers(spec.plan, sites)
    try:
        check_plan_names(spec.plan, sites)
    except OncoFusionError as error:  # stopping now would waste the budget that is spent
        findings.add(FindingKind.UNUSED_SETTING, str(error))
    return sites


def agree_privately(spec: StudySpec, sites: Sites, findings: Findings) -> dict[str, Recipe]:
    return {name: _recipe(spec, fold, sites, findings) for name, fold in spec.folds.items()}


def survey_of(spec: StudySpec, sites: Sites) -> Survey:
    """A count that does not stand out from its noise is withheld."""
    counts_by_site = {}
    most_withheld = 0.0
    for name, site in sites.items():
        least = max(spec.plan.minimum_group_size, 2 * _count_noise(spec, name, site))
        most_withheld = max(most_withheld, least)
        controls, cancers = (
            round(count) if count >= least else None for count in site.patients.tolist()
        )
        counts_by_site[name] = CohortCounts(cancers=cancers, controls=controls, levels={})
    internal = [counts_by_site[name] for name in spec.folds[FINAL].training_sites]
    return Survey(sites, counts_by_site, by_site(internal, (0, round(most_withheld))))


def _count_noise(spec: StudySpec, name: str, site: NoisedDescription) -> float:
    return site_budget(spec, name)["counts"].noise_multiplier * math.sqrt(1 + len(site.assays))


def _recipe(spec: StudySpec, fold: Fold, sites: Sites, findings: Findings) -> Recipe:
    plan = spec.plan
    training = {name: sites[name] for name in fold.training_sites}
    patients = np.sum([site.patients for site in training.values()], axis=0, dtype=float)
    noise = math.hypot(*(_count_noise(spec, name, site) for name, site in training.items()))
    if patients.min() < max(2 * noise, plan.minimum_group_size):
        raise OncoFusionError(
            f"In the fold {fold.name!r}, the training sites' cancers or controls are too few to "
            "show through the noise. A private study needs more patients, or a larger epsilon."
        )
    summaries = {}
    observed = {}
    for modality in sorted({name for site in training.values() for name in site.assays}):
        summaries[modality], observed[modality] = _pool(spec, modality, training, patients)
    share = 1 if fold.held_cv_fold is None else 1 - 1 / cv_fold_count(plan)
    evidence = Evidence(
        {name: [summary] for name, summary in summaries.items()},
        parts=[0],
        patients=math.ceil(patients.sum() * share),
        origins=plan.required_privacy.cancer_types,
    )
    # Selecting by the label would cost more budget than it could repay.
    most = min(plan.features.max_candidates, plan.features.max_selected)
    plan = plan.model_copy(
        update={"features": plan.features.model_copy(update={"max_candidates": most})}
    )
    draft = draft_of(plan, fold, evidence, findings)
    sums = {}
    nothing = np.zeros((0, 2, 0))
    draft = only_what_is_tested(draft, fold, spec, sites, findings)
    for name, scaling in draft.scalings.items():
        present, by_marker = observed.get(
            name, (patients, dict.fromkeys(scaling.markers, patients))
        )
        counts = np.column_stack([by_marker[marker] for marker in scaling.markers])
        sums[name] = ModalitySums(patients, present, present, counts, nothing, nothing, nothing)
    return recipe_of(plan, fold, evidence, draft, sums, findings)


def _pool(
    spec: StudySpec, modality: str, training: Sites, patients: Array
) -> tuple[AssaySummary, tuple[Array, dict[str, Array]]]:
    """With the patients of each class who have the modality, and each marker."""
    having = {name: site for name, site in training.items() if modality in site.assays}
    panel = Panel.union(
        (site.assays[modality].markers for site in having.values()), spec.plan.features.ppm
    )
    markers = list(panel.names)
    height = len(markers)
    counts = np.zeros((height, MARKER_CELLS))
    variance = np.zeros(height)
    listed = np.zeros((height, 2))
    listed_variance = 0.0
    absent = np.zeros(2)
    for name, site in having.items():
        assay = site.assays[modality]
        rows, factors = panel.locate(assay.markers, spec.plan.features.ppm)
        width = sum(len(part.counts) for part in site.assays.values())
        counts[rows] += rescaled(assay.counts, 1 / factors)
        variance[rows] += site_budget(spec, name)["distributions"].noise_multiplier ** 2 * width
        listed[rows] += site.patients
        absent += site.absent[list(site.assays).index(modality)]
        listed_variance += _count_noise(spec, name, site) ** 2
    noise = np.sqrt(variance)
    measured = np.sum([site.patients for site in having.values()], axis=0, dtype=float)
    present = np.clip(measured - _if_significant(absent, math.sqrt(listed_variance)), 0, patients)
    with_modality = listed * (present / measured.clip(1))
    observed = np.clip(with_modality - _if_significant(counts[:, -2:], noise[:, None]), 0, present)
    summary = summarise(markers, counts, noise, observed.sum(axis=1))
    return summary, (present, dict(zip(markers, observed, strict=True)))


def _if_significant(counts: Array, noise: Array | float) -> Array:
    """Both classes' counts, if they show together. Keeping one alone would invent an imbalance."""
    shows = counts.sum(axis=-1, keepdims=True) > 3 * math.sqrt(2) * noise
    return counts.clip(0) * shows
