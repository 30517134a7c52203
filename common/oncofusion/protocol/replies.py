"""All that can leave a site. None stands for a withheld group, or a figure that lacks one."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from oncofusion.preprocessing.measurements import Notation
from oncofusion.record import Floats, Integers, LongWords, Record, Words, require_shapes
from oncofusion.security.secure_sum import MaskKey
from oncofusion.stats.estimates import Effect, Figure, Tally
from oncofusion.study.spec import NAME


class Consent(Record):
    kind: Literal["consent"] = "consent"
    site: str
    mask_key: MaskKey
    pseudonym: str | None = Field(pattern=NAME)


class Sketch(Record):
    """Each marker's sorted values, cut into groups of patients. Arrays are [markers, groups]."""

    means: Floats
    sizes: Integers  # 0 where a marker has fewer groups

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        if self.means.ndim != 2 or (self.sizes < 0).any():
            raise ValueError("a sketch needs a row per marker, and sizes that are not negative")
        require_shapes(self.means.shape, sizes=self.sizes)
        return self


class AssaySummary(Record):
    """Lists of sketches have an entry per cross-validation part."""

    markers: list[str]
    build: str = ""
    notations: list[Notation] = []  # in which it may have written fractions
    unlisted_are_zero: bool = False
    # Markers with limits inferred from ties, with one value only, and that restate the label.
    remarks: dict[Literal["unflagged_limits", "constant_at_site", "restated_label"], list[str]] = {}
    lower: Floats  # the highest flagged lower limit of each marker
    upper: Floats
    flagged: Integers  # censored patients, rounded down to a multiple of the minimum group size
    sketches: list[Sketch]
    quality: dict[str, list[Sketch]]

    @model_validator(mode="after")
    def _shapes(self) -> Self:
        count = len(self.markers)
        require_shapes((count,), lower=self.lower, upper=self.upper, flagged=self.flagged)
        if any(len(sketch.means) != count for sketch in self.sketches) or any(
            len(sketch.means) != 1 for parts in self.quality.values() for sketch in parts
        ):
            raise ValueError("a sketch does not fit its markers")
        return self


class CohortCounts(Record):
    cancers: NonNegativeInt | None
    controls: NonNegativeInt | None
    levels: dict[Literal["type", "stage"], dict[str, PositiveInt]]  # among the cancers
    excluded: NonNegativeInt | None = 0  # by the plan's inclusion rules

    @property
    def classes(self) -> tuple[int | None, int | None]:
        return self.controls, self.cancers


class Confounders(Record):
    age: list[Tally | None] = Field(min_length=2, max_length=2)  # controls, cancers
    sex: list[Tally | None] = Field(min_length=2, max_length=2)
    batch: Figure | None  # its AUROC


class Description(Record):
    kind: Literal["description"] = "description"
    cohort_counts: CohortCounts
    origins: list[
        str
    ]  # cancer types of the minimum group size, even if the cohort_counts merges them
    confounders: Confounders
    cv_fold_sizes: list[NonNegativeInt]  # patients of the reported classes
    assays: dict[str, AssaySummary]
    merged_repeats: bool = False  # identical rows under several ids count as one patient
    trained_given_model: bool = False
    sealed_keys: dict[str, bytes] = {}  # from the first site: the fingerprints' key, for each other


class Fingerprints(Record):
    """Of the patients' rows, under a key that the coordinator lacks, and padded at random."""

    kind: Literal["fingerprints"] = "fingerprints"
    by_view: list[LongWords]


class Sums(Record):
    """Masked vectors, which mean something only once added over the sites of a fold or training."""

    kind: Literal["sums"] = "sums"
    vectors: dict[str, Words]
    trees: dict[str, Floats] = {}  # not masked: approval names the models that grow them


class Ready(Record):
    kind: Literal["ready"] = "ready"


class Performance(Record):
    auroc: Figure | None
    auprc: Figure | None
    tallies: dict[str, Tally]  # by metric
    guesses: dict[str, dict[str, PositiveInt]] = {}  # the likeliest origin, by true type
    scenarios: dict[str, Effect] = {}  # AUROCs and their differences, by what was done


class Comparison(Record):
    """The first model against another. Tallies are of differences rescaled to [0, 1].

    Lists have controls, then cancers.
    """

    auroc: Effect | None  # the difference at this site
    placements: list[Tally | None] = Field(min_length=2, max_length=2)
    calls: list[Tally | None] = Field(min_length=2, max_length=2)
    probabilities: list[Tally | None] = Field(min_length=2, max_length=2)
    moved: list[NonNegativeInt] = Field(min_length=4, max_length=4)  # down and up, in each class


class Evaluation(Record):
    kind: Literal["evaluation"] = "evaluation"
    models: dict[str, Performance]
    vectors: dict[str, Words] = {}  # masked: each model's counts of scores, then the class sizes
    cohort_marks: list[str] = []  # by which the released model recognises this site's data


class Placement(Record):
    cancers: Tally | None
    controls: Tally | None


class Placements(Record):
    kind: Literal["placements"] = "placements"
    models: dict[str, Placement]
    comparisons: dict[str, Comparison] = {}


class NoisedAssay(Record):
    markers: list[str]
    build: str
    unlisted_are_zero: bool = False
    counts: Floats  # a row for each marker; none at an external site


class NoisedDescription(Record):
    kind: Literal["noised description"] = "noised description"
    patients: Floats  # controls, cancers
    absent: Floats  # [modalities, 2]: the patients who lack each
    assays: dict[str, NoisedAssay]


class NoisedCounts(Record):
    kind: Literal["noised counts"] = "noised counts"
    tables: dict[str, dict[str, Floats]]  # by training or model, then by purpose

    def fits(self, names: Iterable[str], shapes: Mapping[str, tuple[int, ...]]) -> bool:
        found = {
            name: {key: part.shape for key, part in own.items()}
            for name, own in self.tables.items()
        }
        return found == dict.fromkeys(names, shapes)


class Reason(StrEnum):
    """Why a site did not answer. The detail stays in the site's own log."""

    WAITING = "its operator has not yet approved the study"
    DECLINED = "its operator declined the study"
    WITHDRAWN = "it has withdrawn from the study"
    POLICY = "its policy does not allow this plan; its operator can say why"
    BUDGET = "its privacy budget does not cover this; its operator can say what is left"
    PEER_KEY = "another site's key is not the one that it pinned"
    DATA_CHANGED = "its data have changed since the study began"
    MALFORMED = "the request was malformed, too large, or named a model that is not installed there"
    PROTOCOL = "it speaks another protocol version: install the same OncoFusion release on both"
    OUTSIDE_PLAN = "the request lies outside the approved plan"
    DATA = "its data cannot be used; the site's own log has the cause"
    STORAGE = "it cannot write to its disk, which may be full"
    DAMAGED = "one of its own files is damaged; the site's own log has the remedy"
    SMALL_GROUP = "the reply would describe fewer patients than the minimum group size"
    DIVERGED = "training diverged; lower training.learning_rate"
    INTERNAL = "an internal fault occurred; the site's own log has the cause"


class Refusal(Record):
    kind: Literal["refusal"] = "refusal"
    reason: Reason


Reply = Annotated[
    Consent
    | Description
    | Fingerprints
    | Sums
    | Ready
    | Evaluation
    | Placements
    | NoisedDescription
    | NoisedCounts
    | Refusal,
    Field(discriminator="kind"),
]
