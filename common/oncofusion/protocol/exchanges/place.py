"""Where a site's held-out scores lie among all sites', for pooled variances and paired tests."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from oncofusion.protocol.exchange import (
    Exchange,
    Exempt,
    Reply,
    Request,
    unless_describing,
)
from oncofusion.record import Record
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Effect, Tally
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class PooledScores(Record):
    cancers: Distribution
    controls: Distribution


class Place(Request):
    """Place the held-out scores within those of all sites."""

    kind: Literal["place"] = "place"
    pooled: dict[str, PooledScores]  # by model


class Placement(Record):
    cancers: Tally | None
    controls: Tally | None


class Comparison(Record):
    """The first model against another. Tallies are of differences rescaled to [0, 1].

    Lists have controls, then cancers.
    """

    auroc: Effect | None  # the difference at this site
    placements: list[Tally | None] = Field(min_length=2, max_length=2)
    calls: list[Tally | None] = Field(min_length=2, max_length=2)
    probabilities: list[Tally | None] = Field(min_length=2, max_length=2)
    # Down and up, in each class.
    moved: Annotated[list[NonNegativeInt], Exempt("outcomes within a group")] = Field(
        min_length=4, max_length=4
    )


class Placements(Reply):
    kind: Literal["placements"] = "placements"
    models: dict[str, Placement]
    comparisons: dict[str, Comparison] = {}


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Sums of how your patients rank among all sites', and of how the models differ on them."


PLACE = Exchange(
    request=Place,
    reply=Placements,
    order=80,
    title="placements",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    is_asked=unless_describing,
)
