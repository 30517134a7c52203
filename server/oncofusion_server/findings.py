"""What the study did to the data, and what casts doubt on its figures."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from oncofusion.errors import some
from oncofusion.record import Record

_MAX_MARKERS = 100
_MAX_NAMED = 8  # in a message


class _Wording(NamedTuple):
    template: str
    is_doubt: bool


def _doubt(template: str) -> _Wording:
    return _Wording(template, is_doubt=True)


def _action(template: str) -> _Wording:
    return _Wording(template, is_doubt=False)


class FindingKind(Enum):
    """In the order of the report. `subject` is mostly a modality, and `names` mostly markers."""

    NOISED = _doubt(
        "Every count and figure comes from noised tables, and the intervals include that "
        "noise. Thresholds are set high enough to allow for it, which costs sensitivity."
    )
    NOISED_SCALES = _doubt(
        "Here {subject} {names} lies far from the other sites' values. Is its unit another?"
    )
    VAGUE_SCALES = _action(
        "The noise hides the scale of {subject} {names} in at least one fold, so it leans on the "
        "table's usual scale. The plan's privacy.ranges can state it."
    )
    TRAINED_TOGETHER = _action(
        "These sites trained together in rounds, which costs more noise than a model of their own. "
        "A difference between them can pass for cancer."
    )
    TOO_FEW_TO_TRAIN = _action(
        "Too few patients of one class show through the noise. In at least one fold, these sites "
        "informed the scales and thresholds, but not the weights."
    )
    RESTATED_LABEL = _doubt(
        "Acknowledged in the plan (restated_label): {subject} {names} alone separates the "
        "classes almost perfectly. If that is an artefact, so are these figures."
    )
    SEPARATES_SMALL_SITE = _doubt(
        "{subject} {names} alone separates the classes here, but not at most other sites. "
        "That can be chance in so few patients. Check that it does not restate the label."
    )
    TWO_LABELS = _doubt(
        "Acknowledged in the plan (two_labels): a patient may be both a case and a control."
    )
    DIFFERENT_SCALES = _doubt(
        "Acknowledged in the plan (different_scales): {subject} {names} lies orders of "
        "magnitude from the other sites' values."
    )
    SHARED_PATIENTS = _doubt(
        "Acknowledged in the plan (shared_patients): these sites hold samples with identical "
        "values. If those are the same patients, the figures are too good."
    )
    UNTESTED_MODALITY = _doubt(
        "Acknowledged in the plan (untested_modality): the released model uses {subject} "
        "{names}, which no held-out figure tests."
    )
    TRAINING_SITES = _doubt(
        "The model was fitted on patients of this site. Its figures here are too good, and so "
        "are the pooled ones."
    )
    MERGED_REPEATS = _action(
        "Samples with different ids have identical values, and count as one patient."
    )
    UNTESTED_LEFT_OUT = _action(
        "Only one site has {subject} {names}, so no held-out figure could test it, and the "
        'released model leaves it out. acknowledge = ["untested_modality"] would keep it.'
    )
    CONFOUNDING = _doubt(
        "{subject}. Cancers and controls differ in it, and a model can pick that up in place "
        "of cancer. The AUROC within its strata shows what is left, and the plan's "
        "training.balance can train within them."
    )
    CONTRASTED = _action(
        "{subject}. Networks and linear models compared the classes within each of its strata that "
        "holds a group. Trees and published methods did not."
    )
    UNCONTRASTED = _doubt(
        "{subject}. Not all of training could compare the classes within its strata: some hold "
        "one class, or the plan does not balance it. A model can pick it up in place of cancer."
    )
    ASSUMES_REFERENCE = _doubt(
        "Here {subject} was expressed against this site's own controls, leaving out the patient "
        "who was scored. The figures assume that a new site makes such a reference."
    )
    LOCAL_REFERENCE = _action(
        "The sites measure {subject} on different scales. In at least one fold, each expressed "
        "it against its own controls."
    )
    UNFLAGGED_LIMITS = _action(
        "Runs of one value go with the label, and were treated as detection limits that had "
        "lost their flags: {subject} {names}."
    )
    CONSTANT_AT_SITE = _action(
        "One value for everyone, and counted as missing here: {subject} {names}."
    )
    UNUSED_SETTING = _action("{subject} That setting had no effect.")
    COMMON_LIMITS = _action(
        "Each {subject} marker has one detection limit for all samples: the strictest among "
        "the training sites, or the plan's. Limits that differ between assay runs can reveal "
        "the label."
    )
    FLATTENED_MARKERS = _doubt(
        "The common detection limit hides over a quarter of the measured values of {subject} "
        "{names}. If a few assay runs set it, state a limit in the plan's features.limits."
    )
    SPARSE_MARKERS = _action(
        "Too often missing, and left out of at least one fold: {subject} {names}."
    )
    CONSTANT_MARKERS = _action("Constant, and left out of at least one fold: {subject} {names}.")
    ONE_CLASS_MARKERS = _action(
        "Measured in only cancers or only controls, and left out of at least one fold: "
        "{subject} {names}."
    )
    UNEVEN_MISSINGNESS = _action(
        "Cancers and controls differ in how often {subject} values are missing. Training "
        "masked values until they did not, so that being measured is no evidence of cancer."
    )
    UNEVEN_AND_SILENT = _action(
        "Having {subject} data goes with the label, while its values do not. It was left out "
        "of at least one fold."
    )
    UNEVEN_QUALITY = _action(
        "Cancers and controls differ in {subject} {names}, so it was not used in at least one "
        "fold: weighting by it would shift one class's scores."
    )
    SELECTED_MARKERS = _action(
        "The {subject} table is wide, so each ensemble member selected its markers from its "
        "own training patients."
    )
    SELECTED_BY_SPREAD = _action(
        "The {subject} table is wide, and the sites are too small to compare the classes "
        "without exposing patients. The markers that vary most were kept."
    )
    ABSENT_MARKERS = _action("Not measured, and counted as missing: {subject} {names}.")
    ABSENT_MODALITY = _doubt("No {subject} data: patients here were scored without it.")
    UNUSED_QUALITY = _action(
        "The {subject} quality measure {names} was not used. Say in the plan's "
        "features.quality whether higher or lower is better."
    )
    ONE_CLASS_SITE = _doubt(
        "Cancers or controls are absent or too few to report. There is no site AUROC, pooled "
        "figures omit a withheld class's scores, and a difference between sites can pass for "
        "cancer."
    )
    BELOW_CHANCE = _doubt("Controls score above cancers here. Are the labels of a site reversed?")
    ONE_CLASS_TREES = _doubt(
        "Trees grown at a site with one class learn nothing there, which handicaps {names}."
    )
    WITHHELD_UNTRAINED = _doubt(
        "{names} need sums by class, so they do not learn from a class that is withheld here."
    )
    NO_SUBGROUP = _action(
        "No site has a large enough group by {names}. Is the column's name right?"
    )
    FEW_CONTROLS = _doubt(
        "A fold has fewer than 100 training controls, too few to observe a 99% threshold. It "
        "is extrapolated from the highest scores, so its specificity is uncertain."
    )
    MISSED_SPECIFICITY = _doubt(
        "The threshold of {subject} that gave 99% specificity in training gave clearly less here."
    )


class Finding(Record):
    kind: str  # a FindingKind's name, in lower case
    message: str
    markers: list[str]
    sites: list[str]  # empty if it concerns the whole study

    @property
    def is_doubt(self) -> bool:
        return FindingKind[self.kind.upper()].value.is_doubt


class Findings:
    """Folds repeat most findings, so those of one kind and subject merge."""

    def __init__(self) -> None:
        self._found: dict[tuple[FindingKind, str], tuple[set[str], set[str]]] = {}

    def add(
        self,
        kind: FindingKind,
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
        order = list(FindingKind)
        keys = sorted(self._found, key=lambda key: (order.index(key[0]), key[1]))
        return [self._finding(kind, subject) for kind, subject in keys]

    def _finding(self, kind: FindingKind, subject: str) -> Finding:
        markers, sites = map(sorted, self._found[kind, subject])
        return Finding(
            kind=kind.name.lower(),
            message=kind.value.template.format(subject=subject, names=some(markers, _MAX_NAMED)),
            markers=markers[:_MAX_MARKERS],
            sites=sites,
        )
