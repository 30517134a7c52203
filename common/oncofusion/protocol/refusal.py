"""A site's answer when it gives none."""

from enum import StrEnum
from typing import Literal

from oncofusion.protocol.exchange import (
    Reply,
)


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
    UNDECLARED = "a model tried to release more than it declares; its own log names the model"
    DIVERGED = "training diverged; lower training.learning_rate"
    INTERNAL = "an internal fault occurred; the site's own log has the cause"


class Refusal(Reply):
    kind: Literal["refusal"] = "refusal"
    reason: Reason
