"""A site's description: counts of patients, detection limits and sketches of distributions."""

from dataclasses import replace

import numpy as np

from oncofusion.disclosure.groups import (
    in_whole_groups,
    minimum_across_classes,
    named_by_a_group,
    withheld,
)
from oncofusion.disclosure.members import GROUPS_OF_AN_ORIGIN
from oncofusion.disclosure.partition import groups_by_level, named_levels
from oncofusion.disclosure.sketches import Detail, blurred_counts, sketch, sketched_patients
from oncofusion.preprocessing.measurements import Assay
from oncofusion.preprocessing.scaling import apply_stated_limits
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.protocol.exchanges.describe import AssaySummary, CohortCounts, Description, Sketch
from oncofusion.record import Array, digest_of
from oncofusion.study.folds import cv_fold_count
from oncofusion.study.plan import Limits, Plan
from oncofusion_client.local.inclusion import Admitted
from oncofusion_client.local.leaks import restating_markers, unflagged_limits
from oncofusion_client.local.limits import at_limits, printed_limits
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.release.exact.confounding import confounders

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
    markers = sum(len(assay.markers) for assay in cohort.measurements.assays.values())
    assays = {}
    for name, whole in cohort.measurements.assays.items():
        assay = _with_shared_names(whole, counted, minimum)
        if not assay.markers:
            continue
        inferred = unflagged_limits(name, assay, counted, cohort.cancer, minimum)
        remarks = {
            "unflagged_limits": [
                assay.markers[at]
                for at in np.flatnonzero((np.abs(inferred) < NO_LIMIT).any(axis=0))
            ],
            "constant_at_site": [] if assay.open_panel else admitted.constant[name],
            "restated_label": restating_markers(assay, counted, cohort.cancer, minimum),
        }
        stated = plan.features.limits.get(name, {})
        # Under other limits or parts, the same draws could be subtracted to show a few patients.
        secret = patients.secret.stream(
            "sketch", name, repr(stated), minimum, digest_of(np.array(sketched)).hex()
        )
        summary = _summarise(assay, sketched, inferred, stated, markers, minimum, secret)
        assays[name] = summary.changed(remarks=remarks)
    types = patients.cancer_type[patients.first]
    return Description(
        cohort_counts=_cohort_counts(patients, admitted.excluded),
        origins=groups_by_level(types, patients.minimum, GROUPS_OF_AN_ORIGIN),
        confounders=confounders(cohort, patients),
        cv_fold_sizes=[int(part.sum()) for part in parts],
        assays=assays,
        merged_repeats=bool(admitted.merged),
        trained_given_model=trained_given_model,
        sealed_keys=sealed_keys,
    )


def _with_shared_names(assay: Assay, rows: Array, minimum: int) -> Assay:
    """If the patients' rows named the markers, a name can be one patient's result."""
    if not assay.open_panel:
        return assay
    kept = np.flatnonzero(named_by_a_group(assay.values[rows], assay.unlisted, minimum))
    return replace(
        assay,
        markers=[assay.markers[at] for at in kept],
        values=assay.values[:, kept],
        censoring=assay.censoring[:, kept],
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
    markers: int,
    minimum: int,
    secret: np.random.Generator,
) -> AssaySummary:
    """`markers` counts those of all the site's modalities."""
    lower, upper = printed_limits(assay.values, assay.censoring, minimum)
    lower = np.maximum(lower, inferred[0])
    upper = np.minimum(upper, inferred[1])
    floor, ceiling = apply_stated_limits(assay.markers, lower, upper, stated)
    by_name = np.array(sorted(range(len(assay.markers)), key=assay.markers.__getitem__), np.intp)
    flagged = np.zeros(len(assay.markers), np.int64)
    sketches = []
    quality: dict[str, list[Sketch]] = {measure: [] for measure in sorted(assay.quality)}
    for part in parts:
        rows = np.flatnonzero(part & assay.present)
        detail = Detail.allowed(len(rows), markers, minimum)
        means, sizes = np.zeros((2, len(by_name), detail.groups + 1), np.float32)
        # In the order of their names, so that the order of a file's columns changes no draw.
        for start in range(0, len(by_name), _MARKERS_AT_ONCE):
            span = by_name[start : start + _MARKERS_AT_ONCE]
            censoring = assay.censoring[:, span][rows]
            values = at_limits(assay.values[:, span][rows], censoring, floor[span], ceiling[span])
            piece = sketch(values, detail, minimum, secret)
            means[span] = piece.means
            sizes[span] = piece.sizes
            censored = np.count_nonzero(censoring, axis=0)
            flagged[span] += blurred_counts(censored, len(rows), detail, secret)
        sketches.append(Sketch(means=means, sizes=sizes))
        for measure, own in quality.items():
            own.append(sketch(assay.quality[measure][rows, None], detail, minimum, secret))
    return AssaySummary(
        markers=assay.markers,
        build=assay.build,
        notations=[assay.notation] if assay.notation else [],
        is_logged=assay.is_logged,
        unlisted_are_zero=assay.unlisted == 0,
        lower=lower,
        upper=upper,
        flagged=in_whole_groups(flagged, minimum),
        sketches=sketches,
        quality=quality,
    )
