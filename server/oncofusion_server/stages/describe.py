"""Learn what each site holds, and stop a study that cannot work."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.features.names import Panel
from oncofusion.features.recipe import Recipe, orders_apart
from oncofusion.folds import part_count
from oncofusion.messages.replies import AssaySummary, Consent, Description, NoisedDescription
from oncofusion.messages.requests import Describe
from oncofusion.plan import Plan
from oncofusion.record import Array
from oncofusion.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import Findings
from oncofusion_server.results import Coverage
from oncofusion_server.stages.points import Points

Described = Mapping[str, Description | NoisedDescription]


def describe_request(spec: StudySpec, consents: dict[str, Consent]) -> dict[str, Describe]:
    request = Describe(mask_keys={site: consent.mask_key for site, consent in consents.items()})
    return dict.fromkeys(spec.sites, request)


def describe_sites(
    consortium: Consortium, consents: dict[str, Consent], findings: Findings
) -> dict[str, Description]:
    spec = consortium.spec
    sites = consortium.ask(describe_request(spec, consents), Description, partial(_fits, spec.plan))
    _check_classes(spec, sites)
    check_builds(sites)
    check_plan_names(spec.plan, sites)
    _check_remarks(spec.plan, sites, findings)
    _check_scales(spec.plan, sites, findings)
    return sites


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
    parts = part_count(plan)
    lists = [
        part for assay in site.assays.values() for part in (assay.sketches, *assay.quality.values())
    ]
    return len(site.part_sizes) == parts and all(len(part) == parts for part in lists)


def _check_classes(spec: StudySpec, sites: dict[str, Description]) -> None:
    for fold in spec.folds.values():
        for label in ("cancers", "controls"):
            if fold.training_sites and not any(
                getattr(sites[site].census, label) for site in fold.training_sites
            ):
                advice = ' Try validation = "cross-validation".' if fold.held_part is None else ""
                raise OncoFusionError(
                    f"In the fold {fold.name!r}, no training site has "
                    f"{spec.plan.minimum_group_size} or more {label}.{advice}"
                )


def check_builds(sites: Described) -> None:
    builds = {
        assay.build: site for site in sites for assay in sites[site].assays.values() if assay.build
    }
    if len(builds) > 1:
        sides = ", and ".join(f"{site!r} uses {build!r}" for build, site in builds.items())
        raise OncoFusionError(f"The genome builds differ: {sides}.")


def check_plan_names(plan: Plan, sites: Described) -> None:
    assays = [item for site in sites.values() for item in site.assays.items()]
    for modality, limits in plan.features.limits.items():
        known = Panel.union(assay.markers for name, assay in assays if name == modality)
        if unknown := [name for name in limits if known.locate([name])[0] < 0]:
            raise OncoFusionError(
                f"The plan's features.limits.{modality} names {some(unknown)}, which no site has."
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
        findings.add("two_labels")
    for site, description in sites.items():
        for modality, assay in description.assays.items():
            restating = assay.remarks.get("restated_label")
            if restating and "restated_label" not in plan.acknowledge:
                raise OncoFusionError(
                    f"At {site!r}, {modality} {some(restating)} alone separates cancers from "
                    f"controls almost perfectly, so it probably restates the label. Remove it. If "
                    f"the "
                    'separation is real, add acknowledge = ["restated_label"] to the plan.'
                )
            for kind, markers in assay.remarks.items():
                findings.add(kind, modality, markers, [site])


def _check_scales(plan: Plan, sites: dict[str, Description], findings: Findings) -> None:
    for modality in sorted({name for site in sites.values() for name in site.assays}):
        assays = {
            name: site.assays[modality] for name, site in sites.items() if modality in site.assays
        }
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
            findings.add("different_scales", modality, markers, [site])


def require_same_scales(site: str, description: Description, recipe: Recipe) -> None:
    for name, modality in recipe.modalities.items():
        if (assay := description.assays.get(name)) and name != "mutation":
            rows, factors = Panel(assay.markers).locate(
                modality.scaling.markers, modality.scaling.ppm
            )
            own = np.where(rows[:, None] < 0, np.nan, _quartiles(assay)[rows] * factors[:, None])
            modality.scaling.require_same_scale(own, f"At {site!r}, {name}")


def _quartiles(assay: AssaySummary) -> Array:
    """[markers, 2], and NaN where the values are too few, or all at a limit."""
    count = len(assay.markers)
    points = Points.pool([(np.arange(count), part) for part in assay.sketches], count)
    found = points.quantiles(np.tile([0.25, 0.75], (count, 1)))
    telling = (points.total > 0) & (found[:, 1] > assay.lower + 1e-5 * np.abs(found[:, 1]))
    return np.where(telling[:, None], found, np.nan)
