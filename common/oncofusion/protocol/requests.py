"""All that a coordinator can ask. A request holds data, never code."""

from typing import Annotated, Literal

from pydantic import Field

from oncofusion.models.predictor import Predictor
from oncofusion.preprocessing.recipe import QualityRule, Recipe, Scaling
from oncofusion.record import Floats, Record
from oncofusion.security.secure_sum import MaskKey
from oncofusion.stats.distribution import Distribution
from oncofusion.study.plan import MAX_ABLATED_MODALITIES
from oncofusion.study.spec import StudySpec

MAX_VIEWS = 64
# For controls and for cancers: the site, if any, whose patients no others would hide in a sum.
SoleHolders = tuple[str | None, str | None]


class Propose(Record):
    """Will you take part?"""

    kind: Literal["propose"] = "propose"
    spec: StudySpec


class Describe(Record):
    """All have agreed. Count the patients, and sketch each marker's distribution."""

    kind: Literal["describe"] = "describe"
    mask_keys: dict[str, MaskKey]  # by site


class View(Record):
    """Markers on which rows are compared."""

    markers: dict[str, list[str]]  # by modality
    coarse: bool = False  # to under two digits


class Overlap(Record):
    """Fingerprint the patients' rows, so that patients who are at two sites can be counted."""

    kind: Literal["overlap"] = "overlap"
    views: list[View] = Field(max_length=MAX_VIEWS)
    patients: int = Field(gt=0)  # of all sites, which sets how rare a row must be
    sealed_key: bytes = Field(max_length=64)


class Draft(Record):
    """A fold's preprocessing, before the classes are compared."""

    scalings: dict[str, Scaling]
    quality: dict[str, list[QualityRule]] = {}
    patients: int = Field(gt=0)


class Contrast(Record):
    """Sum by class, for balancing missingness and selecting markers."""

    kind: Literal["contrast"] = "contrast"
    drafts: dict[str, Draft]  # by fold

    @property
    def summed(self) -> list[str]:
        return list(self.drafts)


class Prepare(Record):
    """Adopt the agreed preprocessing."""

    kind: Literal["prepare"] = "prepare"
    recipes: dict[str, Recipe]  # by fold
    modalities: list[str] = Field([], max_length=MAX_ABLATED_MODALITIES)  # for the ablations
    sole_holders: dict[str, SoleHolders] = {}  # by fold


class Train(Record):
    """Run one round of every training that has not stopped."""

    kind: Literal["train"] = "train"
    round: int = Field(ge=0)
    broadcasts: dict[str, Floats]  # by training

    @property
    def summed(self) -> list[str]:
        return list(self.broadcasts)


class Calibrate(Record):
    """Score each training patient with the ensemble member that left the patient out."""

    kind: Literal["calibrate"] = "calibrate"
    weights: dict[str, Floats]  # by training

    @property
    def summed(self) -> list[str]:
        return list(self.weights)


class Pooling(Record):
    """What all the sites whose held-out scores are added must be told alike."""

    predictors: dict[str, bytes] = {}  # the SHA-256 of every training's
    sole_holders: SoleHolders = (None, None)


class Evaluate(Record):
    """Score the held-out patients."""

    kind: Literal["evaluate"] = "evaluate"
    predictors: dict[str, Predictor]  # by training
    pooling: Pooling = Pooling()
    grids: dict[str, Floats] = {}  # under privacy, each model's edges on the calibrated logit


class PooledScores(Record):
    cancers: Distribution
    controls: Distribution


class Place(Record):
    """Place the held-out scores within those of all sites."""

    kind: Literal["place"] = "place"
    pooled: dict[str, PooledScores]  # by model


Delivered = Literal[
    "report.html", "model/model.json", "model/model.safetensors", "model/model-card.md"
]


class Deliver(Record):
    """Keep the study's report and model."""

    kind: Literal["deliver"] = "deliver"
    files: dict[Delivered, bytes]


Request = Annotated[
    Propose
    | Describe
    | Overlap
    | Contrast
    | Prepare
    | Train
    | Calibrate
    | Evaluate
    | Place
    | Deliver,
    Field(discriminator="kind"),
]
