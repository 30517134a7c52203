"""Each fold's recipe, from its training sites alone."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.class_sums import ClassSums, ModalitySums
from oncofusion.preprocessing.measurements import COVARIATES
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.origins import origin_key
from oncofusion.preprocessing.recipe import QualityRule, Recipe
from oncofusion.protocol.replies import AssaySummary, CohortCounts, Consent, Description, Ready
from oncofusion.protocol.requests import Contrast, Draft, Prepare
from oncofusion.record import Array
from oncofusion.study.folds import FINAL, Fold, cv_fold_count
from oncofusion.study.plan import MAX_ABLATED_MODALITIES, Plan
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.results import Coverage
from oncofusion_server.stages.confounding import measure_confounding
from oncofusion_server.stages.describe import Described, coverage, describe_sites, sole_holders
from oncofusion_server.stages.overlap import check_overlap
from oncofusion_server.stages.points import Points
from oncofusion_server.stages.scaling import agree_scaling, covariate_scaling
from oncofusion_server.stages.selection import balance_and_select
from oncofusion_server.stages.tested import only_what_is_tested

_BETTER: dict[Literal["higher", "lower"], re.Pattern[str]] = {
    "lower": re.compile(r"(?<![a-z])(cv|error|noise|imprecision)(?![a-z])"),
    "higher": re.compile(r"depth|coverage|reads|precision"),
}


@dataclass(frozen=True)
class Evidence:
    """What a fold's training patients are known to be like."""

    summaries: dict[str, list[AssaySummary]]  # by modality
    parts: list[int]
    patients: int
    origins: list[str]


@dataclass(frozen=True)
class Agreement:
    counts_by_site: dict[str, CohortCounts]
    recipes: dict[str, Recipe]  # by fold
    confounding: dict[str, float]
    coverage: dict[str, dict[str, Coverage]] = field(default_factory=dict)
    sites: dict[str, Description] = field(default_factory=dict)


def agree_recipes(
    consortium: Consortium, consents: dict[str, Consent], findings: Findings
) -> Agreement:
    spec, sites = consortium.spec, describe_sites(consortium, consents, findings)
    plan, folds = spec.plan, spec.folds
    confounding = measure_confounding(
        [sites[name] for name in folds[FINAL].training_sites or sites], plan.minimum_group_size
    )
    described = Agreement(
        {name: site.cohort_counts for name, site in sites.items()},
        {},
        confounding,
        coverage(sites),
        sites,
    )
    if plan.describe_only:
        return described
    check_overlap(consortium, sites, findings)
    if plan.validation == "external":
        return described
    evidence = {name: evidence_of(plan, fold, sites) for name, fold in folds.items()}
    drafts = {name: draft_of(plan, folds[name], evidence[name], findings) for name in folds}
    drafts[FINAL] = only_what_is_tested(drafts[FINAL], folds[FINAL], spec, sites, findings)
    sums = {name: ClassSums(plan, draft.scalings) for name, draft in drafts.items()}
    totals, _ = consortium.add(
        {
            site: Contrast(drafts=own)
            for site in spec.sites
            if (own := {name: drafts[name] for name in folds if site in folds[name].training_sites})
        },
        {name: len(part.vector) for name, part in sums.items()},
    )
    recipes = {}
    for name, fold in folds.items():
        sums[name].vector[:] = totals[name] * drafts[name].patients
        _check_class_sizes(plan, fold, next(iter(sums[name].modalities.values())).patients, sites)
        recipes[name] = recipe_of(
            plan, fold, evidence[name], drafts[name], sums[name].modalities, findings
        )
    adopt(consortium, recipes, sites, findings)
    return replace(described, recipes=recipes)


def adopt(
    consortium: Consortium, recipes: dict[str, Recipe], sites: Described, findings: Findings
) -> None:
    folds = consortium.spec.folds
    for name, fold in folds.items():
        _check_markers(fold, recipes[name], sites, findings)
    modalities = [*recipes[FINAL].modalities]
    modalities = modalities if len(modalities) <= MAX_ABLATED_MODALITIES else []
    consortium.spec = consortium.spec.with_modalities(modalities)
    counts_by_site = {
        name: site.cohort_counts for name, site in sites.items() if isinstance(site, Description)
    }
    holders = {
        name: sole_holders(counts_by_site, fold.training_sites)
        for name, fold in folds.items()
        if counts_by_site
    }
    requests = {
        site: Prepare(
            sole_holders=holders,
            modalities=modalities,
            recipes={
                name: recipes[name]
                for name, fold in folds.items()
                if site in fold.training_sites + fold.test_sites
            },
        )
        for site in sites
    }
    consortium.ask(requests, Ready)


def evidence_of(plan: Plan, fold: Fold, sites: dict[str, Description]) -> Evidence:
    training = [sites[site] for site in fold.training_sites]
    parts = [part for part in range(cv_fold_count(plan)) if part != fold.held_cv_fold]
    origins = {origin_key(name): name for site in reversed(training) for name in site.origins}
    return Evidence(
        summaries={
            modality: [site.assays[modality] for site in training if modality in site.assays]
            for modality in sorted({name for site in training for name in site.assays})
        },
        parts=parts,
        patients=sum(site.cv_fold_sizes[part] for site in training for part in parts),
        origins=[origins[key] for key in sorted(origins)],
    )


def draft_of(plan: Plan, fold: Fold, evidence: Evidence, findings: Findings) -> Draft:
    scalings, constant = {}, list[str]()
    for modality, summaries in evidence.summaries.items():
        agreed = agree_scaling(modality, summaries, evidence.parts, plan.features)
        constant += agreed.constant
        findings.add("sparse_markers", modality, agreed.sparse)
        findings.add("constant_markers", modality, agreed.constant)
        findings.add("flattened_markers", modality, agreed.flattened)
        if agreed.limited:
            findings.add("common_limits", modality)
        if agreed.scaling:
            scalings[modality] = agreed.scaling
    if not scalings:
        cause = _why_no_marker(plan, evidence, constant)
        raise OncoFusionError(
            f"In the fold {fold.name!r}, no marker is measured often enough and varies. {cause}"
        )
    if plan.features.covariates:
        scalings[COVARIATES] = covariate_scaling(list(plan.features.covariates))
    quality = {name: _quality_rules(plan, name, evidence, findings) for name in scalings}
    return Draft(scalings=scalings, quality=quality, patients=evidence.patients)


def recipe_of(
    plan: Plan,
    fold: Fold,
    evidence: Evidence,
    draft: Draft,
    sums: dict[str, ModalitySums],
    findings: Findings,
) -> Recipe:
    modalities = {}
    for name, scaling in draft.scalings.items():
        rules = draft.quality[name]
        if chosen := balance_and_select(name, scaling, rules, sums[name], plan, findings):
            modalities[name] = chosen
    if not set(modalities) - {COVARIATES}:
        raise OncoFusionError(
            f"In the fold {fold.name!r}, no marker is measured in both cancers and controls. "
            "Do the sites name their files and columns alike?"
        )
    origins = evidence.origins if len(evidence.origins) > 1 else []
    controls, cancers = next(iter(sums.values())).patients
    prevalence = cancers / (controls + cancers)
    return Recipe(
        modalities=modalities, origins=origins, patients=draft.patients, prevalence=prevalence
    )


def _check_class_sizes(plan: Plan, fold: Fold, sizes: Array, sites: dict[str, Description]) -> None:
    """`sizes` has the fold's controls and cancers, with those that their sites withhold."""
    minimum = plan.minimum_group_size
    internal = [site for name, site in sites.items() if name not in plan.external_sites]
    can_split = max(sum(site.cv_fold_sizes) for site in internal) >= 2 * minimum * plan.folds
    for label, size in zip(("controls", "cancers"), np.rint(sizes), strict=True):
        if size < minimum:
            raise OncoFusionError(
                f"In the fold {fold.name!r}, the training sites have fewer than {minimum} {label} "
                "between them. Add a site that has more."
                + ' Or set validation = "cross-validation".'
                * can_split
            )


def _why_no_marker(plan: Plan, evidence: Evidence, constant: list[str]) -> str:
    sketches = (
        summary.sketches[part]
        for summaries in evidence.summaries.values()
        for summary in summaries
        for part in evidence.parts
    )
    if plan.privacy:
        return "Under privacy, a marker needs enough patients to show through the noise."
    if not any(sketch.sizes.any() for sketch in sketches):
        within = ", in each cross-validation part" if cv_fold_count(plan) > 1 else ""
        return (
            f"A site describes a marker only from {2 * plan.minimum_group_size} patients up{within}"
            ", and no training site has so many."
        )
    if constant:
        return f"{some(constant)} has one value in all but a few patients."
    return (
        f"Over {plan.features.max_missing:.0%} of the training patients lack each marker. Do the "
        "sites name their columns alike? If they do, raise features.max_missing."
    )


def _quality_rules(
    plan: Plan, modality: str, evidence: Evidence, findings: Findings
) -> list[QualityRule]:
    rules, summaries = [], evidence.summaries.get(modality, [])
    for measure in sorted({name for summary in summaries for name in summary.quality}):
        by_name = next((side for side, words in _BETTER.items() if words.search(measure)), None)
        better = plan.features.quality.get(f"{modality}.{measure}", by_name)
        sketches = [
            (np.zeros(1, np.intp), summary.quality[measure][part])
            for summary in summaries
            if measure in summary.quality
            for part in evidence.parts
        ]
        typical = Points.pool(sketches, 1).quantiles(np.array([[0.5]])).item()
        if better and typical > 0:
            rules.append(QualityRule(measure=measure, typical=typical, better=better))
        else:
            findings.add("unused_quality", modality, [measure])
    return rules


def _check_markers(fold: Fold, recipe: Recipe, sites: Described, findings: Findings) -> None:
    for site in sorted({*fold.training_sites, *fold.test_sites}):
        shared = False
        for name, modality in recipe.modalities.items():
            if name == COVARIATES:
                continue
            summary, markers = sites[site].assays.get(name), modality.scaling.markers
            places = Panel(summary.markers if summary else []).locate(
                markers, modality.scaling.ppm
            )[0]
            absent = [markers[at] for at in np.flatnonzero(places < 0)]
            absent = [] if summary and summary.unlisted_are_zero else absent
            shared |= len(absent) < len(markers)
            if summary:
                findings.add("absent_markers", name, absent, [site])
            else:
                findings.add("absent_modality", name, sites=[site])
        if not shared:
            name, modality = next(iter(recipe.modalities.items()))
            raise OncoFusionError(
                f"Site {site!r} has none of the markers of the fold {fold.name!r}, such as "
                f"{some(modality.scaling.markers, 3)} in {name}.csv. Markers match by name."
            )
