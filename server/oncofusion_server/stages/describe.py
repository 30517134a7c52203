"""Learn what each site holds, and stop a study that cannot work."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import METHYLATION, kind_of
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.preprocessing.scaling import orders_apart
from oncofusion.protocol.exchange import SoleHolders
from oncofusion.protocol.exchanges.consent import Consent
from oncofusion.protocol.exchanges.describe import (
    DESCRIBE,
    AssaySummary,
    CohortCounts,
    Describe,
    Description,
    NoisedDescription,
)
from oncofusion.record import Array
from oncofusion.study.folds import FINAL, cv_fold_count
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.results import Coverage
from oncofusion_server.stages.shift import has_enough_controls, require_controls, shifted_sites

Described = Mapping[str, Description | NoisedDescription]
# A marker with an AUROC of 0.85 orders this many separate pairs rightly under once in 100 times.
_PAIRS_BEYOND_CHANCE = 30


@dataclass(frozen=True)
class Survey:
    """What describing the sites has shown."""

    sites: Described
    counts: dict[str, CohortCounts]  # by site
    confounding: dict[str, float]  # the AUROC of site, batch, age or sex alone
    coverage: dict[str, dict[str, Coverage]] = field(default_factory=dict)
    # For each fold. Only exact counts can show them.
    sole_holders: dict[str, SoleHolders] = field(default_factory=dict)


def describe_request(spec: StudySpec, consents: dict[str, Consent]) -> dict[str, Describe]:
    request = Describe(mask_keys={site: consent.mask_key for site, consent in consents.items()})
    return dict.fromkeys(spec.sites, request)


def describe_sites(
    consortium: Consortium, consents: dict[str, Consent], findings: Findings
) -> dict[str, Description]:
    spec = consortium.spec
    sites = consortium.ask(DESCRIBE, describe_request(spec, consents), partial(_fits, spec.plan))
    _check_classes(spec, sites)
    check_builds(sites)
    check_shared_markers(spec.plan, sites)
    check_plan_names(spec.plan, sites)
    _check_remarks(spec.plan, sites, findings)
    _check_notations(spec.plan, sites)
    _check_scales(spec.plan, sites, findings)
    return sites


def sole_holders(counts_by_site: Mapping[str, CohortCounts], sites: Collection[str]) -> SoleHolders:
    """For each class, the one site that reports it, if there is only one."""
    holders = ([site for site in sites if counts_by_site[site].classes[label]] for label in (0, 1))
    controls, cancers = (found[0] if len(found) == 1 else None for found in holders)
    return controls, cancers


def measured_markers(assay: AssaySummary) -> Array:
    """Where a column has values. A site too small to describe any is taken at its header's word."""
    described = np.any([sketch.sizes.any(axis=1) for sketch in assay.sketches], axis=0)
    return described | ~described.any()


def coverage(sites: dict[str, Description]) -> dict[str, dict[str, Coverage]]:
    found: dict[str, dict[str, Coverage]] = {site: {} for site in sites}
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        assays = {
            name: site.assays[modality] for name, site in sites.items() if modality in site.assays
        }
        panel = Panel.union(assay.markers for assay in assays.values())
        holders = np.bincount(
            np.concatenate([panel.locate(assay.markers)[0] for assay in assays.values()])
        )
        for site, assay in assays.items():
            observed = np.sum([part.sizes.sum(axis=1) for part in assay.sketches], axis=0)
            found[site][modality] = Coverage(
                patients=int(observed.max()) or None,
                markers=len(assay.markers),
                shared_by_all=np.count_nonzero(holders == len(sites)),
                missing=1 - observed.mean() / observed.max() if observed.any() else None,
            )
    return found


def _fits(plan: Plan, name: str, site: Description) -> bool:
    parts = cv_fold_count(plan)
    lists = [
        part for assay in site.assays.values() for part in (assay.sketches, *assay.quality.values())
    ]
    return len(site.cv_fold_sizes) == parts and all(len(part) == parts for part in lists)


def _check_classes(spec: StudySpec, sites: dict[str, Description]) -> None:
    training = spec.folds[FINAL].training_sites
    minimum = spec.plan.minimum_group_size
    for label in ("cancers", "controls") if training and not spec.plan.describe_only else ():
        counts = [getattr(sites[site].cohort_counts, label) for site in training]
        if all(count == 0 for count in counts):
            raise OncoFusionError(f"No training site has any {label}.")
        if not any(counts):
            raise OncoFusionError(
                f"Every training site has fewer than {minimum} {label}, which is the minimum group "
                "size, so no site could report how a model does on them. Add a site that has more. "
                "Or lower minimum_group_size to what some site has, if that is 3 or more and every "
                "site's settings allow it."
            )


def check_shared_markers(plan: Plan, sites: Described) -> None:
    """Every site needs a marker that some other site has too."""
    if len(sites) < 2 or plan.describe_only or plan.validation == "external":
        return
    lone = set(sites)
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        assays = {
            name: site.assays[modality] for name, site in sites.items() if modality in site.assays
        }
        panel = Panel.union((assay.markers for assay in assays.values()), plan.features.ppm)
        places = [panel.locate(assay.markers, plan.features.ppm)[0] for assay in assays.values()]
        holders = np.bincount(np.concatenate(places) + 1)
        for (site, assay), own in zip(assays.items(), places, strict=True):
            if (holders[own + 1] > 1).any() or (assay.unlisted_are_zero and len(assays) > 1):
                lone.discard(site)
    if lone:
        site = min(lone)
        other = min(set(sites) - lone or set(sites) - {site})
        raise OncoFusionError(
            f"Site {site!r} shares no marker with any other site. It has {_panels(sites[site])}, "
            f"and {other!r} has {_panels(sites[other])}. Modalities match by their files' names, "
            "and markers by their columns' names. Rename them, or map them in site.toml."
        )


def _panels(site: Description | NoisedDescription) -> str:
    return " and ".join(f"{name} ({some(own.markers, 3)})" for name, own in site.assays.items())


def check_builds(sites: Described) -> None:
    builds = {
        assay.build: site for site in sites for assay in sites[site].assays.values() if assay.build
    }
    if len(builds) > 1:
        sides = ", and ".join(f"{site!r} uses {build!r}" for build, site in builds.items())
        raise OncoFusionError(f"The genome builds differ: {sides}.")


def check_plan_names(plan: Plan, sites: Described) -> None:
    assays = [item for site in sites.values() for item in site.assays.items()]
    ranges = plan.privacy.ranges if plan.privacy else {}
    for key, table in (("features.limits", plan.features.limits), ("privacy.ranges", ranges)):
        for modality, stated in table.items():
            known = Panel.union(assay.markers for name, assay in assays if name == modality)
            if unknown := [name for name in stated if known.locate([name])[0] < 0]:
                raise OncoFusionError(
                    f"The plan's {key}.{modality} names {some(unknown)}, which no site has."
                )
    measures = {
        f"{name}.{measure}"
        for name, assay in assays
        if isinstance(assay, AssaySummary)
        for measure in assay.quality
    }
    if unknown := sorted(set(plan.features.quality) - measures):
        raise OncoFusionError(
            f"The plan's features.quality names {some(unknown)}, which no site has."
        )


def _check_remarks(plan: Plan, sites: dict[str, Description], findings: Findings) -> None:
    if "two_labels" in plan.acknowledge:
        findings.add(FindingKind.TWO_LABELS)
    for site, description in sites.items():
        if description.merged_repeats:
            findings.add(FindingKind.MERGED_REPEATS, sites=[site])
        for modality, assay in description.assays.items():
            for kind, markers in assay.remarks.items():
                if kind == "restated_label":
                    _check_restating(plan, site, modality, markers, sites, findings)
                else:
                    findings.add(FindingKind[kind.upper()], modality, markers, [site])


def _check_restating(
    plan: Plan,
    site: str,
    modality: str,
    markers: list[str],
    sites: dict[str, Description],
    findings: Findings,
) -> None:
    """A strong marker can separate a small site by chance, but not most sites, nor a large one."""
    if "restated_label" in plan.acknowledge:
        findings.add(FindingKind.RESTATED_LABEL, modality, markers, [site])
        return
    pairs = 0
    separated = np.zeros(len(markers))
    for other in sites.values():
        if assay := other.assays.get(modality):
            size = min(count or 0 for count in other.cohort_counts.classes)
            pairs += size
            separated += size * (
                Panel(assay.remarks.get("restated_label", [])).locate(markers)[0] >= 0
            )
    beyond_chance = separated >= min(_PAIRS_BEYOND_CHANCE, pairs / 2)
    if restating := list(compress(markers, beyond_chance)):
        raise OncoFusionError(
            f"At {site!r}, {modality} {some(restating)} alone separates cancers from controls "
            "almost perfectly, so it probably restates the label. Remove it. If the separation is "
            'real, add acknowledge = ["restated_label"] to the plan.'
        )
    findings.add(FindingKind.SEPARATES_SMALL_SITE, modality, markers, [site])


def _check_notations(plan: Plan, sites: dict[str, Description]) -> None:
    """A site's methylation is in no notation if it is neither fractions nor percents."""
    assays = {
        name: site.assays[METHYLATION.name]
        for name, site in sites.items()
        if METHYLATION.name in site.assays
    }
    others = [name for name, assay in assays.items() if not assay.notations]
    if 0 < len(others) < len(assays) and "different_scales" not in plan.acknowledge:
        raise OncoFusionError(
            f"At {some(others)}, methylation is not between 0 and 1 or 100, as it is at the other "
            'sites. If it is in M-values, give scale = "m-values" in site.toml there, which '
            "converts "
            'them. If the difference is meant, add acknowledge = ["different_scales"] to the plan.'
        )


def _check_scales(plan: Plan, sites: dict[str, Description], findings: Findings) -> None:
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        assays = {
            name: site.assays[modality] for name, site in sites.items() if modality in site.assays
        }
        for site in shifted_sites(plan, modality, sites, range(cv_fold_count(plan))):
            del assays[site]  # its reference takes the place of a common unit
        if not assays:
            continue
        panel = Panel.union(assay.markers for assay in assays.values())
        quartiles = np.full((len(assays), len(panel.names), 2), np.nan, np.float32)
        for own, assay in zip(quartiles, assays.values(), strict=True):
            rows, factors = panel.locate(assay.markers)
            own[rows] = _quartiles(assay) / factors[:, None]
        # The middle site stands for the others. Of two sites, the higher is named.
        middle = (np.count_nonzero(~np.isnan(quartiles), axis=0, keepdims=True) - 1).clip(0) // 2
        typical = np.take_along_axis(np.sort(quartiles, axis=0), middle, axis=0)[0]
        for site, own in zip(assays, quartiles, strict=True):
            markers = [
                panel.names[at] for at in np.flatnonzero(orders_apart(own, typical)).tolist()
            ]
            if markers and "different_scales" not in plan.acknowledge:
                raise OncoFusionError(
                    f"At {site!r}, {modality} {some(markers)} lies orders of magnitude from the "
                    f"other sites' values. Is the unit another? A column can name it, as in 'CEA "
                    f"(ng/mL)'. "
                    'If the difference is real, add acknowledge = ["different_scales"] to the plan.'
                )
            findings.add(FindingKind.DIFFERENT_SCALES, modality, markers, [site])


def require_same_scales(site: str, description: Description, recipe: Recipe) -> None:
    """Unless the site will express the modality against its own controls."""
    for name, modality in recipe.modalities.items():
        scaling = modality.scaling
        if scaling.needs_reference:
            require_controls(name, {site: description})
        elif (assay := description.assays.get(name)) and kind_of(name).has_typical_level:
            rows, factors = Panel(assay.markers).locate(scaling.markers, scaling.ppm)
            own = np.where(rows[:, None] < 0, np.nan, _quartiles(assay)[rows] * factors[:, None])
            is_whole = orders_apart(own, scaling.quartiles).sum() > np.count_nonzero(rows >= 0) / 2
            if not (is_whole and modality.levels and has_enough_controls(description)):
                scaling.require_same_scale(own, f"At {site!r}, {name}")


def _quartiles(assay: AssaySummary) -> Array:
    """[markers, 2], and NaN where the values are too few, or all at a limit."""
    count = len(assay.markers)
    points = Points.pool([(np.arange(count), part) for part in assay.sketches], count)
    found = points.middle_half()
    telling = (points.total > 0) & (found[:, 1] > assay.lower + 1e-5 * np.abs(found[:, 1]))
    return np.where(telling[:, None], found, np.nan)
