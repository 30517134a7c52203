"""What the study did to the data, and what casts doubt on its figures."""

from collections.abc import Iterable

from oncofusion.errors import some
from oncofusion.record import Record

_MAX_MARKERS = 100
_MESSAGES = {
    "noised": (
        "Every count and figure comes from noised tables, and the intervals include that noise. "
        "Thresholds come from a fitted curve, so check the specificity that they reached."
    ),
    "restated_label": (
        "Acknowledged in the plan (restated_label): {modality} {markers} alone separates the "
        "classes almost perfectly. If that is an artefact, so are these figures."
    ),
    "separates_small_site": (
        "{modality} {markers} alone separates the classes here, but not at most other sites. That "
        "can be chance in so few patients. Check that it does not restate the label."
    ),
    "two_labels": (
        "Acknowledged in the plan (two_labels): a patient may be both a case and a control."
    ),
    "different_scales": (
        "Acknowledged in the plan (different_scales): {modality} {markers} lies orders of "
        "magnitude from the other sites' values."
    ),
    "shared_patients": (
        "Acknowledged in the plan (shared_patients): these sites hold samples with identical "
        "values. If those are the same patients, the figures are too good."
    ),
    "untested_modality": (
        "Acknowledged in the plan (untested_modality): the released model uses {modality} "
        "{markers}, which no held-out figure tests."
    ),
    "training_sites": (
        "The model was fitted on patients of this site. Its figures here are too good, and so are "
        "the pooled ones."
    ),
    "merged_repeats": "Samples with different ids have identical values, and count as one patient.",
    "untested_left_out": (
        "Only one site has {modality} {markers}, so no held-out figure could test it, and the "
        'released model leaves it out. acknowledge = ["untested_modality"] would keep it.'
    ),
    "confounding": (
        "{modality}. Cancers and controls differ in it, and a model can pick that up in place of "
        "cancer. This cannot be removed."
    ),
    "unflagged_limits": (
        "Runs of one value go with the label, and were treated as detection limits that had lost "
        "their flags: {modality} {markers}."
    ),
    "constant_at_site": (
        "One value for everyone, and counted as missing here: {modality} {markers}."
    ),
    "unused_setting": "{modality} That setting had no effect.",
    "common_limits": (
        "Each {modality} marker has one detection limit for all samples: the strictest among the "
        "training sites, or the plan's. Limits that differ between assay runs can reveal the label."
    ),
    "flattened_markers": (
        "The common detection limit hides over a quarter of the measured values of {modality} "
        "{markers}. If a few assay runs set it, state a limit in the plan's features.limits."
    ),
    "sparse_markers": "Too often missing, and left out of at least one fold: {modality} {markers}.",
    "constant_markers": "Constant, and left out of at least one fold: {modality} {markers}.",
    "one_class_markers": (
        "Measured in only cancers or only controls, and left out of at least one fold: "
        "{modality} {markers}."
    ),
    "uneven_missingness": (
        "Cancers and controls differ in how often {modality} values are missing. Training masked "
        "values until they did not, so that being measured is no evidence of cancer."
    ),
    "uneven_and_silent": (
        "Having {modality} data goes with the label, while its values do not. It was left out of "
        "at least one fold."
    ),
    "uneven_quality": (
        "Cancers and controls differ in {modality} {markers}, so it was not used in at least one "
        "fold: weighting by it would shift one class's scores."
    ),
    "selected_markers": (
        "The {modality} table is wide, so each ensemble member selected its markers from its own "
        "training patients."
    ),
    "selected_by_spread": (
        "The {modality} table is wide, and the sites are too small to compare the classes without "
        "exposing patients. The markers that vary most were kept."
    ),
    "absent_markers": "Not measured, and counted as missing: {modality} {markers}.",
    "absent_modality": "No {modality} data: patients here were scored without it.",
    "unused_quality": (
        "The {modality} quality measure {markers} was not used. Say in the plan's features.quality "
        "whether higher or lower is better."
    ),
    "one_class_site": (
        "Cancers or controls are absent or too few to report. There is no site AUROC, pooled "
        "figures omit a withheld class's scores, and a difference between sites can pass for "
        "cancer."
    ),
    "below_chance": "Controls score above cancers here. Are the labels of a site reversed?",
    "one_class_trees": (
        "Trees grown at a site with one class learn nothing there, which handicaps {markers}."
    ),
    "withheld_untrained": (
        "{markers} need sums by class, so they do not learn from a class that is withheld here."
    ),
    "no_subgroup": "No site has a large enough group by {markers}. Is the column's name right?",
    "few_controls": (
        "A fold has fewer than 100 training controls, too few to observe a 99% threshold. It is "
        "extrapolated from the highest scores, so its specificity is uncertain."
    ),
    "missed_specificity": (
        "The threshold of {modality} that gave 99% specificity in training gave clearly less here."
    ),
}


DOUBTS = frozenset(
    {
        "noised",
        "below_chance",
        "restated_label",
        "separates_small_site",
        "two_labels",
        "different_scales",
        "shared_patients",
        "untested_modality",
        "training_sites",
        "confounding",
        "flattened_markers",
        "absent_modality",
        "one_class_site",
        "one_class_trees",
        "withheld_untrained",
        "few_controls",
        "missed_specificity",
    }
)


class Finding(Record):
    kind: str
    message: str
    markers: list[str]
    sites: list[str]  # empty if it concerns the whole study


class Findings:
    """Folds repeat most findings, so those of one kind and subject merge."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], tuple[set[str], set[str]]] = {}

    def add(
        self,
        kind: str,
        subject: str = "",
        markers: Iterable[str] | None = None,
        sites: Iterable[str] = (),
    ) -> None:
        """An empty list of markers is nothing to report."""
        named = set(markers if markers is not None else ())
        if markers is None or named:
            all_markers, all_sites = self._found.setdefault((kind, subject), (set(), set()))
            all_markers.update(named)
            all_sites.update(sites)

    def listed(self) -> list[Finding]:
        order = list(_MESSAGES)
        return [
            Finding(
                kind=kind,
                message=_MESSAGES[kind].format(modality=subject, markers=some(sorted(markers), 8)),
                markers=sorted(markers)[:_MAX_MARKERS],
                sites=sorted(sites),
            )
            for (kind, subject), (markers, sites) in sorted(
                self._found.items(), key=lambda item: (order.index(item[0][0]), item[0][1])
            )
        ]
