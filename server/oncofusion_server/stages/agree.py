"""Each fold's recipe, from its training sites alone."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from oncofusion.disclosure.members import GROUPS_OF_AN_ORIGIN
from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import COVARIATES
from oncofusion.preprocessing.class_sums import ClassSums, ModalitySums
from oncofusion.preprocessing.origins import origin_key
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.recipe import Intercepts, QualityRule, Recipe
from oncofusion.protocol.exchanges.class_sums import SUM_BY_CLASS, DraftRecipe, SumByClass
from oncofusion.protocol.exchanges.describe import AssaySummary, Description
from oncofusion.record import Array
from oncofusion.study.folds import FINAL, Fold, cv_fold_count
from oncofusion.study.plan import Plan
from oncofusion_server.consortium import Consortium, Sum
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.stages.case_mix import balancing_weights, intercepts_of, rarer_class
from oncofusion_server.stages.scaling import agree_scaling, covariate_scaling
from oncofusion_server.stages.selection import balance_and_select
from oncofusion_server.stages.shift import require_controls, shifted_sites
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
    origin_sizes: list[int] = field(default_factory=list)  # in patients, roughly
    need_reference: list[str] = field(default_factory=list)  # modalities
    intercepts: Intercepts | None = None
    rarer_class: float = 0.5  # its share of the patients


def agree_recipes(
    consortium: Consortium, sites: dict[str, Description], findings: Findings
) -> dict[str, Recipe]:
    """By fold. The sketches give a draft, and sums by class then finish it."""
    spec = consortium.spec
    plan = spec.plan
    folds = spec.folds
    evidence = {name: evidence_of(plan, fold, sites) for name, fold in folds.items()}
    for name, fold in folds.items():
        for modality in evidence[name].need_reference:
            taking_part = fold.training_sites + fold.test_sites
            require_controls(modality, {site: sites[site] for site in taking_part})
    drafts = {name: draft_of(plan, folds[name], evidence[name], findings) for name in folds}
    drafts[FINAL] = only_what_is_tested(drafts[FINAL], folds[FINAL], spec, sites, findings)
    sums = _sums_by_class(consortium, drafts)
    recipes = {}
    for name, fold in folds.items():
        _check_class_sizes(plan, fold, next(iter(sums[name].values())).patients, sites)
        recipes[name] = recipe_of(plan, fold, evidence[name], drafts[name], sums[name], findings)
    return recipes


def _sums_by_class(
    consortium: Consortium, drafts: dict[str, DraftRecipe]
) -> dict[str, dict[str, ModalitySums]]:
    """By fold, then by modality."""
    folds = consortium.spec.folds
    sums = {name: ClassSums(consortium.spec.plan, draft.scalings) for name, draft in drafts.items()}
    requests = {
        site: SumByClass(
            drafts={name: drafts[name] for name in folds if site in folds[name].training_sites}
        )
        for site in consortium.sites_asked(SUM_BY_CLASS)
    }
    wanted = {name: Sum(len(sums[name].vector), folds[name].training_sites) for name in folds}
    for name, mean in consortium.add(SUM_BY_CLASS, requests, wanted).sums.items():
        sums[name].vector[:] = mean * drafts[name].patients
    return {name: own.modalities for name, own in sums.items()}


def evidence_of(plan: Plan, fold: Fold, sites: dict[str, Description]) -> Evidence:
    training = [sites[site] for site in fold.training_sites]
    parts = [part for part in range(cv_fold_count(plan)) if part != fold.held_cv_fold]
    spelling = {origin_key(name): name for site in reversed(training) for name in site.origins}
    groups = Counter[str]()
    for site in training:
        groups.update({origin_key(name): count for name, count in site.origins.items()})
    origins = [key for key in sorted(groups) if groups[key] >= GROUPS_OF_AN_ORIGIN]
    sizes = Counter[str]()
    for site in training:
        counted = site.cohort_counts.levels.get("type", {})
        for name, count in site.origins.items():
            sizes[origin_key(name)] += counted.get(name, count * plan.minimum_group_size)
    modalities = sorted({name for site in training for name in site.assays})
    by_name = dict(zip(fold.training_sites, training, strict=True))
    return Evidence(
        summaries={
            modality: [site.assays[modality] for site in training if modality in site.assays]
            for modality in modalities
        },
        parts=parts,
        patients=sum(site.cv_fold_sizes[part] for site in training for part in parts),
        origins=[spelling[key] for key in origins],
        origin_sizes=[sizes[key] for key in origins],
        need_reference=[name for name in modalities if shifted_sites(plan, name, by_name, parts)],
        rarer_class=rarer_class(plan, [site.cohort_counts for site in training]),
        intercepts=intercepts_of(plan, [site.cohort_counts for site in training]),
    )


def draft_of(plan: Plan, fold: Fold, evidence: Evidence, findings: Findings) -> DraftRecipe:
    scalings = {}
    constant = list[str]()
    for modality, summaries in evidence.summaries.items():
        needs_reference = modality in evidence.need_reference
        agreed = agree_scaling(
            modality,
            summaries,
            evidence.parts,
            plan.features,
            needs_reference,
            evidence.rarer_class,
        )
        if needs_reference:
            findings.add(FindingKind.LOCAL_REFERENCE, modality)
            if modality in plan.features.limits:
                unused = f"The plan states limits for {modality}, but each site has its own scale."
                findings.add(FindingKind.UNUSED_SETTING, unused)
        constant += agreed.constant
        findings.add(FindingKind.SPARSE_MARKERS, modality, agreed.sparse)
        findings.add(FindingKind.CONSTANT_MARKERS, modality, agreed.constant)
        findings.add(FindingKind.FLATTENED_MARKERS, modality, agreed.flattened)
        if agreed.limited:
            findings.add(FindingKind.COMMON_LIMITS, modality)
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
    return DraftRecipe(scalings=scalings, quality=quality, patients=evidence.patients)


def recipe_of(
    plan: Plan,
    fold: Fold,
    evidence: Evidence,
    draft: DraftRecipe,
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
        modalities=modalities,
        origins=origins,
        patients=draft.patients,
        prevalence=prevalence,
        origin_weights=balancing_weights(evidence.origin_sizes) if origins else [],
        intercepts=evidence.intercepts,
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
    rules = []
    summaries = evidence.summaries.get(modality, [])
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
            findings.add(FindingKind.UNUSED_QUALITY, modality, [measure])
    return rules
