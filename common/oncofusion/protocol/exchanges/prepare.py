"""The preprocessing that each fold has agreed."""

from typing import Literal

from pydantic import Field

from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchange import Exchange, Ready, Request, SoleHolders, unless_describing
from oncofusion.study.plan import MAX_ABLATED_MODALITIES


class Prepare(Request):
    """Adopt the agreed preprocessing."""

    kind: Literal["prepare"] = "prepare"
    recipes: dict[str, Recipe]  # by fold
    modalities: list[str] = Field([], max_length=MAX_ABLATED_MODALITIES)  # for the ablations
    sole_holders: dict[str, SoleHolders] = {}  # by fold


PREPARE = Exchange(
    request=Prepare,
    reply=Ready,
    order=40,
    title="ready",
    is_asked=unless_describing,
    sets_state=True,
)
