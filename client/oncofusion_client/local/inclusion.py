"""The patients and markers that a study takes from a site's cohort, under each regime."""

from dataclasses import dataclass, replace

import numpy as np

from oncofusion.disclosure.groups import DEFAULT_MINIMUM
from oncofusion.errors import OncoFusionError, some
from oncofusion.privacy.waves import MAX_PRIVATE_MARKERS
from oncofusion.study.plan import Plan
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.attributes import included
from oncofusion_client.local.leaks import restating_markers, without_constant_markers
from oncofusion_client.local.repeats import with_repeats_merged


@dataclass(frozen=True)
class Admitted:
    cohort: Cohort
    excluded: int  # patients, by the plan's inclusion rules
    merged: list[str]  # samples that repeat another id's values, and now count as that patient
    constant: dict[str, list[str]]  # by modality: markers of one value, which now count as missing


def admit(cohort: Cohort, plan: Plan, site: str) -> Admitted:
    if (both := cohort.with_both_labels()) and "two_labels" not in plan.acknowledge:
        raise OncoFusionError(
            f"At {site}, these patients have both labels: {some(both)}. If that is right, as with "
            'tumour and normal tissue, the plan needs acknowledge = ["two_labels"].'
        )
    everyone, merged = with_repeats_merged(cohort.in_agreed_names(plan.dictionary))
    cohort = everyone.where(included(everyone, plan.inclusion))
    if not len(cohort):
        raise OncoFusionError(f"At {site}, nobody meets the plan's inclusion rules.")
    assays = {}
    constant = {}
    for name, assay in cohort.measurements.assays.items():
        assays[name], constant[name] = without_constant_markers(name, assay)
    return Admitted(
        replace(cohort, measurements=replace(cohort.measurements, assays=assays, site=site)),
        len(set(everyone.patient_ids)) - len(set(cohort.patient_ids)),
        merged,
        constant,
    )


def admit_privately(cohort: Cohort, plan: Plan, site: str) -> Cohort:
    """Nothing is mended here, since no patient's row may decide how another's is counted."""
    markers = sum(len(assay.markers) for assay in cohort.measurements.assays.values())
    if markers > MAX_PRIVATE_MARKERS:
        raise OncoFusionError(
            f"Site {site!r} has {markers:,} markers, and a private study takes at most "
            f"{MAX_PRIVATE_MARKERS:,}. Choose a panel without looking at these patients."
        )
    if cohort.inferred:
        raise OncoFusionError(
            f"At {site}, a private study cannot let the patients' rows decide how the files are "
            "read. Mend these, in the files or in site.toml.\n" + "\n".join(cohort.inferred)
        )
    everyone = np.ones(len(cohort), bool)
    for name, assay in cohort.measurements.assays.items():
        if assay.open_panel:
            raise OncoFusionError(
                f"At {site}, the patients' rows name the {name} markers. A private study needs a "
                "public list: give `keep` or `regions` in site.toml."
            )
        found = restating_markers(assay, everyone, cohort.cancer, DEFAULT_MINIMUM)
        if found and "restated_label" not in plan.acknowledge:
            raise OncoFusionError(f"At {site}, {name} {some(found)} restates the label.")
    if both := cohort.with_both_labels():
        raise OncoFusionError(
            f"At {site}, a private study cannot take patients with both labels: {some(both)}."
        )
    if copies := with_repeats_merged(cohort)[1]:
        raise OncoFusionError(
            f"At {site}, the values of {some(copies)} repeat another patient's, and the guarantee "
            "would not hold for them. Remove them, or give them one patient_id."
        )
    cohort = cohort.where(included(cohort, plan.inclusion)).in_agreed_names(plan.dictionary)
    return replace(cohort, measurements=replace(cohort.measurements, site=site))
