"""A site's description: counts of patients, detection limits and sketches of distributions."""

import numpy as np

from oncofusion.disclosure.groups import in_whole_groups, minimum_across_classes, withheld
from oncofusion.disclosure.partition import levels_with_a_group, named_levels
from oncofusion.disclosure.sketches import sketch, sketched_patients
from oncofusion.preprocessing.measurements import ABOVE, BELOW, Assay
from oncofusion.preprocessing.scaling import apply_stated_limits
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.protocol.exchanges.describe import AssaySummary, CohortCounts, Description, Sketch
from oncofusion.record import Array
from oncofusion.study.folds import cv_fold_count
from oncofusion.study.plan import Limits, Plan
from oncofusion_client.local.inclusion import Admitted
from oncofusion_client.local.leaks import restating_markers, unflagged_limits
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.release.exact.confounding import confounders

_MAX_GROUPS = 32
_WIDE_TABLE = 5000
_MAX_GROUPS_IF_WIDE = 4
_MARKERS_AT_ONCE = 4096


def describe(
    admitted: Admitted,
    patients: PatientGroups,
    plan: Plan,
    trained_given_model: bool,
    sealed_keys: dict[str, bytes],
) -> Description:
    cohort = admitted.cohort
    counted = patients.first_sample & patients.reported
    parts = [counted & (patients.cv_fold == part) for part in range(cv_fold_count(plan))]
    minimum = minimum_across_classes(patients.minimum, bool(cohort.with_both_labels()))
    sketched = [
        sketched_patients(patients.first_sample & (patients.cv_fold == part), counted, minimum)
        for part in range(len(parts))
    ]
    assays = {}
    for name, assay in cohort.measurements.assays.items():
        inferred = unflagged_limits(name, assay, counted, cohort.cancer, minimum)
        remarks = {
            "unflagged_limits": [
                assay.markers[at]
                for at in np.flatnonzero((np.abs(inferred) < NO_LIMIT).any(axis=0))
            ],
            "constant_at_site": admitted.constant[name],
            "restated_label": restating_markers(assay, counted, cohort.cancer, minimum),
        }
        summary = _summarise(assay, sketched, inferred, plan.features.limits.get(name, {}), minimum)
        assays[name] = summary.changed(remarks=remarks)
    return Description(
        cohort_counts=_cohort_counts(patients, admitted.excluded),
        origins=levels_with_a_group(patients.cancer_type[patients.first], patients.minimum),
        confounders=confounders(cohort, patients),
        cv_fold_sizes=[int(part.sum()) for part in parts],
        assays=assays,
        merged_repeats=bool(admitted.merged),
        trained_given_model=trained_given_model,
        sealed_keys=sealed_keys,
    )


def _cohort_counts(patients: PatientGroups, excluded: int) -> CohortCounts:
    sizes = (patients.count(patients.cancer == label) for label in (0, 1))
    controls, cancers = (withheld(size, patients.minimum) for size in sizes)
    levels = {
        name: {level: patients.count(blocks == level) for level in named_levels(blocks)}
        for name, blocks in patients.blocks.items()
        if name in ("type", "stage")
    }
    return CohortCounts(
        cancers=cancers,
        controls=controls,
        levels=levels,
        excluded=withheld(excluded, patients.minimum),
    )


def _summarise(
    assay: Assay,
    parts: list[Array],
    inferred: tuple[Array, Array],
    stated: dict[str, Limits],
    minimum: int,
) -> AssaySummary:
    lower = assay.values.max(axis=0, where=assay.censoring == BELOW, initial=-NO_LIMIT)
    upper = assay.values.min(axis=0, where=assay.censoring == ABOVE, initial=NO_LIMIT)
    lower = np.maximum(lower, inferred[0])
    upper = np.minimum(upper, inferred[1])
    floor, ceiling = apply_stated_limits(assay.markers, lower, upper, stated)
    groups = _MAX_GROUPS if len(assay.markers) <= _WIDE_TABLE else _MAX_GROUPS_IF_WIDE
    flagged = np.zeros(len(assay.markers), np.int64)
    sketches = []
    for part in parts:
        pieces = []
        for start in range(0, len(assay.markers), _MARKERS_AT_ONCE):
            span = slice(start, start + _MARKERS_AT_ONCE)
            censoring = assay.censoring[part, span]
            values = np.where(censoring == BELOW, floor[span], assay.values[part, span])
            values = np.where(censoring == ABOVE, ceiling[span], values)
            pieces.append(sketch(values.clip(floor[span], ceiling[span]), groups, minimum))
            flagged[span] += np.count_nonzero(censoring, axis=0)
        sketches.append(
            Sketch(
                means=np.concatenate([piece.means for piece in pieces]),
                sizes=np.concatenate([piece.sizes for piece in pieces]),
            )
        )
    return AssaySummary(
        markers=assay.markers,
        build=assay.build,
        notations=[assay.notation] if assay.notation else [],
        unlisted_are_zero=assay.unlisted == 0,
        lower=lower,
        upper=upper,
        flagged=in_whole_groups(flagged, minimum),
        sketches=sketches,
        quality={
            measure: [sketch(values[part, None], _MAX_GROUPS, minimum) for part in parts]
            for measure, values in sorted(assay.quality.items())
        },
    )
