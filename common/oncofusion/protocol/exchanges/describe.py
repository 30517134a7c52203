"""What each site holds."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from oncofusion.preprocessing.measurements import Notation
from oncofusion.privacy.words import guarantee
from oncofusion.protocol.exchange import (
    Exchange,
    Exempt,
    Reply,
    Request,
)
from oncofusion.record import Floats, Integers, Record, require_shapes
from oncofusion.security.secure_sum import MaskKey
from oncofusion.stats.estimates import Figure, Tally
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec

Limit = Annotated[Floats, Exempt("describes the assay, or a value that a group shares")]


class Describe(Request):
    """All have agreed. Count the patients, and sketch each marker's distribution."""

    kind: Literal["describe"] = "describe"
    mask_keys: dict[str, MaskKey]  # by site


class Sketch(Record):
    """A sample of each marker's sorted values, cut into groups. Arrays are [markers, groups]."""

    means: Floats
    sizes: Integers  # about how many patients each stands for, or 0 for a group that is not used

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
    is_logged: bool = False
    # Markers with limits inferred from ties, with one value only, and that restate the label.
    remarks: dict[Literal["unflagged_limits", "constant_at_site", "restated_label"], list[str]] = {}
    lower: Limit  # the highest flagged lower limit of each marker
    upper: Limit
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


class Description(Reply):
    kind: Literal["description"] = "description"
    cohort_counts: CohortCounts
    # The first few whole groups of each cancer type, even if the counts merge it with others.
    origins: Annotated[dict[str, PositiveInt], Exempt("counts groups, and not patients")]
    confounders: Confounders
    # Patients of the reported classes.
    cv_fold_sizes: Annotated[list[NonNegativeInt], Exempt("parts are dealt at random")]
    assays: dict[str, AssaySummary]
    merged_repeats: bool = False  # identical rows under several ids count as one patient
    trained_given_model: bool = False
    sealed_keys: dict[str, bytes] = {}  # from the first site: the fingerprints' key, for each other


class NoisedAssay(Record):
    markers: list[str]
    build: str
    unlisted_are_zero: bool = False
    rows: Floats  # of privacy/waves.py, one for each marker; none at an external site


class NoisedDescription(Reply):
    kind: Literal["noised description"] = "noised description"
    patients: Floats  # controls, cancers
    assays: dict[str, NoisedAssay]

    @property
    def markers(self) -> dict[str, list[str]]:
        return {name: assay.markers for name, assay in self.assays.items()}


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    size = spec.plan.minimum_group_size
    yield f"Counts of patients by diagnosis, type and stage, for groups of {size} or more."
    yield "The detection limits of your assays."
    yield f"Each marker's distribution, as the means of a few groups of {size} or more patients."
    yield "How age, sex and batch go with the diagnosis, and any marker that restates it."


def _risks_with_noise(spec: StudySpec, site: str) -> Iterator[str]:
    privacy = spec.plan.required_privacy
    yield guarantee(privacy.epsilon, privacy.delta)
    yield "Each further study of these patients adds to that: see `oncofusion site budget`."


def _leaves_with_noise(spec: StudySpec, site: str) -> Iterator[str]:
    sums = ", and sums that give each marker's level and spread" * spec.trains(site)
    yield f"Counts of patients{sums}, with noise added here."
    yield "The names of your columns, without noise. By approving, you declare them public."


DESCRIBE = Exchange(
    request=Describe,
    reply=Description,
    order=10,
    title="description",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    sets_state=True,
)
DESCRIBE_WITH_NOISE = Exchange(
    request=Describe,
    reply=NoisedDescription,
    order=10,
    title="noised description",
    leaves=_leaves_with_noise,
    risks=_risks_with_noise,
    regime=RegimeName.PRIVATE,
    sets_state=True,
)
