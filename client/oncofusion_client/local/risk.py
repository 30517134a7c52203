"""The risk that a study leaves for this site's own patients, as one figure."""

import numpy as np

from oncofusion.disclosure.membership import auc_from_sketches, auc_from_totals
from oncofusion.disclosure.partition import groups_by_level
from oncofusion.models import declaration_of
from oncofusion.study.folds import FINAL
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort


def membership_auc(spec: StudySpec, site: str, cohort: Cohort) -> float | None:
    """For the patients that the study covers. None under differential privacy."""
    plan = spec.plan
    if plan.privacy or not len(cohort):
        return None
    minimum = plan.minimum_group_size
    first = np.unique(cohort.patient_ids, return_index=True)[1]
    assays = cohort.measurements.assays.values()
    markers = sum(len(assay.markers) for assay in assays)
    from_sketches = auc_from_sketches(len(first), markers, minimum)
    if plan.describe_only or not spec.trains(site):
        return from_sketches
    # Origins are learnt from sums by type, and the rest from sums by class.
    types = cohort.cancer_type[first]
    trained = [*groups_by_level(types, minimum, 1)]
    cells = np.where(np.isin(types, trained), types, cohort.cancer[first].astype(str)).astype(str)
    tables = [assay.values[first, : plan.features.max_candidates] for assay in assays]
    sites = len(spec.folds[FINAL].training_sites)
    features = _kernel_features(plan) * plan.training.members
    return max(from_sketches, auc_from_totals(tables, cells, sites, minimum, features))


def _kernel_features(plan: Plan) -> int:
    """Of one member. The sums of each say much more than sums of markers do."""
    declared = [declaration_of(name) for name in plan.models]
    return sum(
        model.kernel_features
        for model in declared
        if not (model.has_kernel_path and plan.network.paths == "network")
    )
