"""A site's AUROC when its held-out data are degraded, taken apart, or diluted."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from oncofusion.disclosure.groups import reported_classes
from oncofusion.modalities import METHYLATION
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.stats.estimates import Effect
from oncofusion.stats.metrics import Analysis, Scenario
from oncofusion.stats.roc import exact_placements, mean_effect
from oncofusion.study.plan import MAX_ABLATED_MODALITIES
from oncofusion_client.local.dilution import FRACTIONS, backgrounds_for, mixed
from oncofusion_client.local.local_study import LocalStudy
from oncofusion_client.local.patients import PatientGroups

_MAX_PERMUTED = 300  # markers, since each costs a scoring of the site
Change = Callable[[str, Array, Recipe], Array]  # of one modality's standard scores
_MASKED_SHARES = (0.1, 0.2, 0.3)
_NOISE_DEVIATIONS = (0.25, 0.5)


def scenarios(study: LocalStudy, model: str, patients: PatientGroups) -> dict[Scenario, Effect]:
    plan = study.spec.plan
    found = {}
    if model not in plan.models or len(set(patients.cancer[patients.reported])) < 2:
        return {}
    rng = study.spec.random("scenarios", study.site)  # the same for every model
    if plan.evaluation.robustness:
        for name, values in _degraded(study, model, patients, rng):
            found[name] = mean_effect(values, patients.cancer, patients.index)
    if plan.evaluation.dilution and METHYLATION.name in study.measurements.assays:
        found |= _diluted(study, model, patients, study.spec.random("dilution", study.site))
    return found


def _degraded(
    study: LocalStudy, model: str, patients: PatientGroups, rng: np.random.Generator
) -> Iterator[tuple[Scenario, Array]]:
    """Placement values, or differences of them."""
    recipes = [study.recipes[fold] for fold in sorted(study.tested)]
    modalities = sorted({name for recipe in recipes for name in recipe.modalities})

    def placed(change: Change) -> Array:
        def inputs_of(recipe: Recipe, inputs: Inputs, _: Array) -> Inputs:
            pairs = zip(recipe.modalities, inputs.scores, strict=True)
            return replace(
                inputs,
                scores=[change(name, part, recipe).astype(np.float32) for name, part in pairs],
            )

        return exact_placements(study.held_out(model, inputs_of).logit, patients.cancer)

    def masked(share: float) -> Change:
        return lambda _, part, __: np.where(rng.random(part.shape) < share, np.nan, part)

    def noised(spread: float) -> Change:
        return lambda _, part, __: part + rng.normal(0, spread, part.shape)

    @cache
    def only(*kept: str) -> Array:
        return placed(lambda name, part, _: part if name in kept else part * np.nan)

    intact = only(*modalities)
    yield Scenario.of(Analysis.ROBUSTNESS, "intact"), intact
    for share in _MASKED_SHARES:
        yield Scenario.of(Analysis.ROBUSTNESS, f"{share:.0%} masked"), placed(masked(share))
    for spread in _NOISE_DEVIATIONS:
        yield Scenario.of(Analysis.ROBUSTNESS, f"noise of {spread} SD"), placed(noised(spread))
    for lost in modalities if len(modalities) > 1 else ():
        yield (
            Scenario.of(Analysis.ROBUSTNESS, f"without {lost}"),
            only(*(name for name in modalities if name != lost)),
        )
    if model != study.spec.plan.models[0]:
        return
    count = len(modalities)
    for name in modalities if count <= MAX_ABLATED_MODALITIES else ():
        others = [other for other in modalities if other != name]
        shapley = 0 * intact
        for size in range(count):
            for subset in combinations(others, size):
                shapley += (
                    (only(*sorted((*subset, name))) - only(*subset))
                    / count
                    / math.comb(count - 1, size)
                )
        yield Scenario.of(Analysis.SHAPLEY, name), shapley
    for modality, marker in _to_permute(recipes[0]):
        yield (
            Scenario.of_shuffling(modality, marker),
            intact - placed(_permuted(modality, marker, rng)),
        )


def _to_permute(recipe: Recipe) -> list[tuple[str, str]]:
    """In a wide table, the markers that most members chose."""
    markers = [
        (name, marker)
        for name, part in recipe.modalities.items()
        for marker in part.scaling.markers
    ]
    widths = [
        len(part.scaling.markers)
        for part in recipe.modalities.values()
        for _ in part.scaling.markers
    ]
    return [
        markers[at] for at in np.lexsort((-recipe.chosen().sum(axis=0), widths))[:_MAX_PERMUTED]
    ]


def _permuted(modality: str, marker: str, rng: np.random.Generator) -> Change:
    def change(name: str, part: Array, recipe: Recipe) -> Array:
        if name == modality and marker in (markers := recipe.modalities[name].scaling.markers):
            part = part.copy()
            at = markers.index(marker)
            known = ~np.isnan(part[:, at])
            part[known, at] = rng.permutation(part[known, at])
        return part

    return change


def _diluted(
    study: LocalStudy, model: str, patients: PatientGroups, rng: np.random.Generator
) -> dict[Scenario, Effect]:
    measurements = study.measurements
    coverage = study.spec.plan.evaluation.dilution_coverage
    usable = measurements.assays[METHYLATION.name].present
    rows, partners = backgrounds_for(patients.cancer, patients.cv_fold, usable, rng)
    one_per_patient = rows[np.unique(patients.index[rows], return_index=True)[1]]
    if not reported_classes(patients.cancer[one_per_patient], patients.minimum).all():
        return {}
    backgrounds = np.arange(len(usable))
    found = {}
    backgrounds[rows] = partners

    def diluted(fraction: float, recipe: Recipe, _: Inputs, held: Array) -> Inputs:
        own = np.flatnonzero(held)
        return recipe.apply(
            mixed(
                measurements, own, backgrounds[own], fraction * patients.cancer[own], coverage, rng
            )
        )

    for fraction in FRACTIONS:
        logit = study.held_out(model, partial(diluted, fraction)).logit[rows]
        cancer = patients.cancer[rows]
        found[Scenario.of(Analysis.DILUTION, fraction)] = mean_effect(
            exact_placements(logit, cancer), cancer, patients.index[rows]
        )
    return found
