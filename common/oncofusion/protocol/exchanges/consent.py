"""Whether a site will take part."""

from typing import Literal

from pydantic import Field

from oncofusion.protocol.exchange import Exchange, Reply, Request
from oncofusion.security.secure_sum import MaskKey
from oncofusion.study.spec import NAME, StudySpec


class Propose(Request):
    """Will you take part?"""

    kind: Literal["propose"] = "propose"
    spec: StudySpec


class Consent(Reply):
    kind: Literal["consent"] = "consent"
    site: str
    mask_key: MaskKey
    pseudonym: str | None = Field(pattern=NAME)


PROPOSE = Exchange(request=Propose, reply=Consent, order=0, title="consent")
