"""How cancers and controls differ in their gaps and their values."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from oncofusion.preprocessing.recipe import QualityRule
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.protocol.exchange import Exchange, Request, Sums, at_training_sites
from oncofusion.record import Record
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class DraftRecipe(Record):
    """A fold's preprocessing, before the classes are compared."""

    scalings: dict[str, Scaling]
    quality: dict[str, list[QualityRule]] = {}
    patients: int = Field(gt=0)


class SumByClass(Request):
    """Sum by class, for balancing missingness and selecting markers."""

    kind: Literal["contrast"] = "contrast"
    drafts: dict[str, DraftRecipe]  # by fold


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Sums of each marker and its square by diagnosis, masked so that only the total shows."


SUM_BY_CLASS = Exchange(
    request=SumByClass,
    reply=Sums,
    order=30,
    title="masked sums by class",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    is_asked=at_training_sites,
)
