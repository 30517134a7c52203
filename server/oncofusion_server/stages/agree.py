"""Each fold's recipe, from its training sites alone."""

import re
from typing import Literal

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.features.contrast import ClassSums
from oncofusion.features.measurements import COVARIATES
from oncofusion.features.recipe import QualityRule, Recipe
from oncofusion.folds import Fold, part_count
from oncofusion.messages.replies import AssaySummary, Description, Ready
from oncofusion.messages.requests import Contrast, Draft, Prepare
from oncofusion.plan import Plan
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.stages.points import Points
from oncofusion_server.stages.scaling import agree_scaling, covariate_scaling
from oncofusion_server.stages.selection import balance_and_select

_BETTER: dict[Literal["higher", "lower"], re.Pattern[str]] = {
    "lower": re.compile(r"(?<![a-z])(cv|error|noise|imprecision)(?![a-z])"),
    "higher": re.compile(r"depth|coverage|reads|precision"),
}


def agree_recipes(
    consortium: Consortium, descriptions: dict[str, Description], findings: Findings
) -> dict[str, Recipe]:
    spec = consortium.spec
    plan, folds = spec.plan, spec.folds
    drafts = {name: _draft(plan, fold, descriptions, findings) for name, fold in folds.items()}
    sums = {name: ClassSums(plan, draft.scalings) for name, draft in drafts.items()}
    totals = consortium.add(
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
        recipes[name] = _recipe(plan, fold, drafts[name], sums[name], descriptions, findings)
        _check_overlap(fold, recipes[name], descriptions, findings)
    consortium.ask(
        {
            site: Prepare(
                recipes={
                    name: recipes[name]
                    for name, fold in folds.items()
                    if site in fold.training_sites + fold.test_sites
                }
            )
            for site in spec.sites
        },
        Ready,
    )
    return recipes


def _training_parts(plan: Plan, fold: Fold) -> list[int]:
    return [part for part in range(part_count(plan)) if part != fold.held_part]


def _summaries(fold: Fold, modality: str, sites: dict[str, Description]) -> list[AssaySummary]:
    return [found for site in fold.training_sites if (found := sites[site].assays.get(modality))]


def _draft(plan: Plan, fold: Fold, sites: dict[str, Description], findings: Findings) -> Draft:
    parts = _training_parts(plan, fold)
    scalings = {}
    for modality in sorted({name for site in fold.training_sites for name in sites[site].assays}):
        agreed = agree_scaling(modality, _summaries(fold, modality, sites), parts, plan.features)
        findings.add("sparse_markers", modality, agreed.sparse)
        findings.add("constant_markers", modality, agreed.constant)
        findings.add("flattened_markers", modality, agreed.flattened)
        if agreed.limited:
            findings.add("common_limits", modality)
        if agreed.scaling:
            scalings[modality] = agreed.scaling
    if not scalings:
        raise OncoFusionError(
            f"In the fold {fold.name!r}, no marker is measured often enough and varies. A site "
            f"describes a marker only from {2 * plan.minimum_group_size} patients up"
            + (", in each cross-validation part." if part_count(plan) > 1 else ".")
        )
    if plan.features.covariates:
        scalings[COVARIATES] = covariate_scaling(list(plan.features.covariates))
    patients = sum(sites[site].part_sizes[part] for site in fold.training_sites for part in parts)
    return Draft(scalings=scalings, patients=patients)


def _recipe(
    plan: Plan,
    fold: Fold,
    draft: Draft,
    sums: ClassSums,
    sites: dict[str, Description],
    findings: Findings,
) -> Recipe:
    modalities = {}
    for name, scaling in draft.scalings.items():
        rules = _quality_rules(plan, fold, name, _summaries(fold, name, sites), findings)
        if chosen := balance_and_select(
            name, scaling, rules, sums.modalities[name], plan, findings
        ):
            modalities[name] = chosen
    if not set(modalities) - {COVARIATES}:
        raise OncoFusionError(
            f"In the fold {fold.name!r}, no marker is measured in both cancers and controls. "
            "Do the sites name their files and columns alike?"
        )
    origins = {
        name.casefold(): name
        for site in reversed(fold.training_sites)
        for name in sites[site].origins
    }
    names = [origins[key] for key in sorted(origins)] if len(origins) > 1 else []
    return Recipe(modalities=modalities, origins=names, patients=draft.patients)


def _quality_rules(
    plan: Plan, fold: Fold, modality: str, summaries: list[AssaySummary], findings: Findings
) -> list[QualityRule]:
    rules = []
    for measure in sorted({name for summary in summaries for name in summary.quality}):
        by_name = next((side for side, words in _BETTER.items() if words.search(measure)), None)
        better = plan.features.quality.get(f"{modality}.{measure}", by_name)
        sketches = [
            (np.zeros(1, np.intp), summary.quality[measure][part])
            for summary in summaries
            if measure in summary.quality
            for part in _training_parts(plan, fold)
        ]
        typical = Points.pool(sketches, 1).quantiles(np.array([[0.5]])).item()
        if better and typical > 0:
            rules.append(QualityRule(measure=measure, typical=typical, better=better))
        else:
            findings.add("unused_quality", modality, [measure])
    return rules


def _check_overlap(
    fold: Fold, recipe: Recipe, sites: dict[str, Description], findings: Findings
) -> None:
    for site in sorted({*fold.training_sites, *fold.test_sites}):
        shared = False
        for name, modality in recipe.modalities.items():
            if name == COVARIATES:
                continue
            summary, markers = sites[site].assays.get(name), modality.scaling.markers
            absent = sorted(set(markers) - set(summary.markers if summary else ()))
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
