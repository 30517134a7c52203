"""All that a coordinator can ask. A request holds data, never code."""

from typing import Annotated, Literal

from pydantic import Field

from oncofusion.features.recipe import QualityRule, Recipe, Scaling
from oncofusion.models.predictor import Predictor
from oncofusion.plan import MOST_ABLATED_MODALITIES
from oncofusion.record import Floats, Record
from oncofusion.security.secure_sum import MaskKey
from oncofusion.spec import StudySpec
from oncofusion.stats.distribution import Distribution

MOST_CUTS = 11


class Propose(Record):
    """Will you take part?"""

    kind: Literal["propose"] = "propose"
    spec: StudySpec


class Describe(Record):
    """All have agreed. Count the patients, and sketch each marker's distribution."""

    kind: Literal["describe"] = "describe"
    mask_keys: dict[str, MaskKey]  # by site


class Draft(Record):
    """A fold's preprocessing, before the classes are compared."""

    scalings: dict[str, Scaling]
    quality: dict[str, list[QualityRule]] = {}
    patients: int = Field(gt=0)


class Contrast(Record):
    """Sum by class, for balancing missingness and selecting markers."""

    kind: Literal["contrast"] = "contrast"
    drafts: dict[str, Draft]  # by fold


class Prepare(Record):
    """Adopt the agreed preprocessing."""

    kind: Literal["prepare"] = "prepare"
    recipes: dict[str, Recipe]  # by fold
    modalities: list[str] = Field([], max_length=MOST_ABLATED_MODALITIES)  # for the ablations


class Train(Record):
    """Run one round of every training that has not stopped."""

    kind: Literal["train"] = "train"
    round: int = Field(ge=0)
    broadcasts: dict[str, Floats]  # by training


class Calibrate(Record):
    """Score each training patient with the ensemble member that left the patient out."""

    kind: Literal["calibrate"] = "calibrate"
    weights: dict[str, Floats]  # by training


class Evaluate(Record):
    """Score the held-out patients."""

    kind: Literal["evaluate"] = "evaluate"
    predictors: dict[str, Predictor]  # by training
    grids: dict[str, Floats] = {}  # under privacy, each model's edges on the calibrated logit


class PooledScores(Record):
    cancers: Distribution
    controls: Distribution
    cuts: list[float] = Field(max_length=MOST_CUTS)  # near the pooled curve's 99% specificity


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
    Propose | Describe | Contrast | Prepare | Train | Calibrate | Evaluate | Place | Deliver,
    Field(discriminator="kind"),
]
