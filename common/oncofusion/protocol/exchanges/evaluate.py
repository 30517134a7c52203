"""How each model does on the patients that it held out."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import PositiveInt

from oncofusion.models.predictor import Predictor
from oncofusion.protocol.exchange import (
    Exchange,
    Exempt,
    Request,
    SoleHolders,
    Summed,
    unless_describing,
)
from oncofusion.protocol.exchanges.calibrate import NoisedCounts
from oncofusion.record import Floats, Record
from oncofusion.stats.estimates import Effect, Figure, Tally
from oncofusion.stats.metrics import Metric, Scenario
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class Pooling(Record):
    """What all the sites whose held-out scores are added must be told alike."""

    predictors: dict[str, bytes] = {}  # the SHA-256 of every training's
    sole_holders: SoleHolders = (None, None)


class Evaluate(Request):
    """Score the held-out patients."""

    kind: Literal["evaluate"] = "evaluate"
    predictors: dict[str, Predictor]  # by training
    pooling: Pooling = Pooling()
    grids: dict[str, Floats] = {}  # under privacy, each model's edges on the calibrated logit


class Performance(Record):
    auroc: Figure | None
    auprc: Figure | None
    within_strata: dict[Metric, Figure] = {}
    tallies: dict[Metric, Tally]
    # The likeliest origin, by true type.
    guesses: Annotated[dict[str, dict[str, PositiveInt]], Exempt("outcomes within a group")] = {}
    scenarios: dict[Scenario, Effect] = {}  # AUROCs and their differences, by what was done


class Evaluation(Summed):
    """Each model's vector has its counts of scores, and then the sizes of the two classes."""

    kind: Literal["evaluation"] = "evaluation"
    models: dict[str, Performance]
    cohort_marks: list[str] = []  # by which the released model recognises this site's data
    referenced: list[str] = []  # modalities that were scored against the site's own controls


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Your accuracy figures, overall and by group, and masked counts of held-out scores."
    if spec.trains(site):
        yield "Digests of runs of patients, by which the model can tell that your data trained it."


def _leaves_with_noise(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Counts of held-out scores and calls, with noise added here."


EVALUATE = Exchange(
    request=Evaluate,
    reply=Evaluation,
    order=70,
    title="evaluation",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    is_asked=unless_describing,
    sets_state=True,
)
EVALUATE_WITH_NOISE = Exchange(
    request=Evaluate,
    reply=NoisedCounts,
    order=70,
    title="noised evaluation",
    leaves=_leaves_with_noise,
    regime=RegimeName.PRIVATE,
    sets_state=True,
)
