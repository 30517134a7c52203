"""A site's description: counts of patients, detection limits and sketches of distributions."""

import numpy as np

from oncofusion.disclosure.partition import named_levels
from oncofusion.preprocessing.measurements import ABOVE, BELOW, Assay
from oncofusion.preprocessing.recipe import NO_LIMIT, apply_stated_limits
from oncofusion.protocol.replies import AssaySummary, CohortCounts, Description, Sketch
from oncofusion.record import Array
from oncofusion.study.folds import cv_fold_count
from oncofusion.study.plan import Limits, Plan
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.leaks import restating_markers, unflagged_limits
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.release.exact.confounding import confounders

_MAX_GROUPS = 32
_WIDE_TABLE, _MAX_GROUPS_IF_WIDE = 5000, 4
_MARKERS_AT_ONCE = 4096


def describe(
    cohort: Cohort,
    patients: PatientGroups,
    plan: Plan,
    constant: dict[str, list[str]],
    excluded: int,
) -> Description:
    counted = patients.first_sample & patients.reported
    parts = [counted & (patients.cv_fold == part) for part in range(cv_fold_count(plan))]
    # A patient with both labels counts in each class, so groups across classes must be larger.
    minimum = patients.minimum * (2 if cohort.with_both_labels() else 1)
    # Sketches have no split by class, so a withheld class joins where they would be too small.
    sketched = [
        part if part.sum() >= 2 * minimum else patients.first_sample & (patients.cv_fold == number)
        for number, part in enumerate(parts)
    ]
    assays = {}
    for name, assay in cohort.measurements.assays.items():
        inferred = unflagged_limits(name, assay, counted, cohort.cancer, minimum)
        remarks = {
            "unflagged_limits": [
                assay.markers[at]
                for at in np.flatnonzero((np.abs(inferred) < NO_LIMIT).any(axis=0))
            ],
            "constant_at_site": constant[name],
            "restated_label": restating_markers(assay, counted, cohort.cancer, minimum),
        }
        summary = _summarise(assay, sketched, inferred, plan.features.limits.get(name, {}), minimum)
        assays[name] = summary.model_copy(update={"remarks": remarks})
    return Description(
        cohort_counts=cohort_counts(patients).model_copy(
            update={"excluded": None if 0 < excluded < patients.minimum else excluded}
        ),
        origins=[
            name
            for name in named_levels(patients.cancer_type)
            if patients.count(patients.cancer_type == name) >= patients.minimum
        ],
        confounders=confounders(cohort, patients),
        cv_fold_sizes=[int(part.sum()) for part in parts],
        assays=assays,
    )


def cohort_counts(patients: PatientGroups) -> CohortCounts:
    sizes = (patients.count(patients.cancer == label) for label in (0, 1))
    controls, cancers = (None if 0 < size < patients.minimum else size for size in sizes)
    levels = {
        name: {level: patients.count(blocks == level) for level in named_levels(blocks)}
        for name, blocks in patients.blocks.items()
        if name in ("type", "stage")
    }
    return CohortCounts.model_validate({"cancers": cancers, "controls": controls, "levels": levels})


def _summarise(
    assay: Assay,
    parts: list[Array],
    inferred: tuple[Array, Array],
    stated: dict[str, Limits],
    minimum: int,
) -> AssaySummary:
    lower = assay.values.max(axis=0, where=assay.censoring == BELOW, initial=-NO_LIMIT)
    upper = assay.values.min(axis=0, where=assay.censoring == ABOVE, initial=NO_LIMIT)
    lower, upper = np.maximum(lower, inferred[0]), np.minimum(upper, inferred[1])
    floor, ceiling = apply_stated_limits(assay.markers, lower, upper, stated)
    groups = _MAX_GROUPS if len(assay.markers) <= _WIDE_TABLE else _MAX_GROUPS_IF_WIDE
    flagged, sketches = np.zeros(len(assay.markers), np.int64), []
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
        flagged=flagged // minimum * minimum,
        sketches=sketches,
        quality={
            measure: [sketch(values[part, None], _MAX_GROUPS, minimum) for part in parts]
            for measure, values in sorted(assay.quality.items())
        },
    )


def sketch(values: Array, most_groups: int, minimum: int) -> Sketch:
    """Cut each column of [patients, markers] into groups of neighbouring values.

    The few most extreme values are first pulled in, since one outlier would show through a mean.
    Likewise, a few values that share a group with a tie, such as zero, take the tie's value.
    A marker with too few values for two groups gets none.
    """
    observed = np.count_nonzero(~np.isnan(values), axis=0)[:, None]
    groups = np.minimum(observed // minimum, most_groups)
    if not (groups >= 2).any():
        nothing = np.zeros((values.shape[1], most_groups))
        return Sketch(means=nothing, sizes=nothing)
    ordered = np.sort(values.T, axis=1)
    ends = np.column_stack([np.full(len(observed), minimum // 2), observed - 1 - minimum // 2])
    low, high = np.take_along_axis(ordered, ends.clip(0), axis=1).T
    edges = np.minimum(np.arange(most_groups + 1), groups) * observed // groups.clip(1)
    edges *= groups >= 2

    def by_group(addends: Array) -> Array:
        running = np.pad(np.nancumsum(addends, axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        return np.diff(np.take_along_axis(running, edges, axis=1))

    sizes = np.diff(edges)
    means = by_group(ordered.clip(low[:, None], high[:, None])) / sizes.clip(1)
    if (tied := _in_ties(ordered, minimum)).any():
        ties = by_group(tied)
        exposed = (ties > 0) & (sizes - ties < minimum)
        means[exposed] = by_group(ordered * tied)[exposed] / ties[exposed]
    return Sketch(means=means, sizes=sizes)


def _in_ties(ordered: Array, length: int) -> Array:
    """Where each sorted row has a run of at least `length` equal values."""
    starts = ordered[:, : 1 - length] == ordered[:, length - 1 :]
    tied = np.zeros(ordered.shape, bool)
    for offset in range(length):
        tied[:, offset : offset + starts.shape[1]] |= starts
    return tied
