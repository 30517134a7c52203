"""Learn what each site holds, and stop a study that cannot work."""

from collections.abc import Mapping
from functools import partial

from oncofusion.errors import OncoFusionError, some
from oncofusion.folds import part_count
from oncofusion.messages.replies import Consent, Description, NoisedDescription
from oncofusion.messages.requests import Describe
from oncofusion.plan import Plan
from oncofusion.spec import StudySpec
from oncofusion_server.consortium import Consortium

Described = Mapping[str, Description | NoisedDescription]


def describe_request(spec: StudySpec, consents: dict[str, Consent]) -> dict[str, Describe]:
    request = Describe(mask_keys={site: consent.mask_key for site, consent in consents.items()})
    return dict.fromkeys(spec.sites, request)


def describe_sites(consortium: Consortium, consents: dict[str, Consent]) -> dict[str, Description]:
    spec = consortium.spec
    sites = consortium.ask(describe_request(spec, consents), Description, partial(_fits, spec.plan))
    _check_classes(spec, sites)
    check_plan_names(spec.plan, sites)
    return sites


def _fits(plan: Plan, name: str, site: Description) -> bool:
    parts = part_count(plan)
    sketched = 0 if name in plan.external_sites else parts
    lists = [
        part for assay in site.assays.values() for part in (assay.sketches, *assay.quality.values())
    ]
    return len(site.part_sizes) == parts and all(len(part) == sketched for part in lists)


def _check_classes(spec: StudySpec, sites: dict[str, Description]) -> None:
    for fold in spec.folds.values():
        for label in ("cancers", "controls"):
            if not any(getattr(sites[site].census, label) for site in fold.training_sites):
                advice = ' Try validation = "cross-validation".' if fold.held_part is None else ""
                raise OncoFusionError(
                    f"In the fold {fold.name!r}, no training site has "
                    f"{spec.plan.minimum_group_size} or more {label}.{advice}"
                )


def check_plan_names(plan: Plan, sites: Described) -> None:
    assays = [item for site in sites.values() for item in site.assays.items()]
    for modality, limits in plan.features.limits.items():
        known = {marker for name, assay in assays if name == modality for marker in assay.markers}
        if unknown := sorted(set(limits) - known):
            raise OncoFusionError(
                f"The plan's features.limits.{modality} names {some(unknown)}, which no site has."
            )
    measures = {f"{name}.{measure}" for name, assay in assays for measure in assay.quality}
    if unknown := sorted(set(plan.features.quality) - measures):
        raise OncoFusionError(
            f"The plan's features.quality names {some(unknown)}, which no site has."
        )
