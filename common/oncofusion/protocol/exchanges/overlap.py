"""How many patients are at two sites."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from oncofusion.protocol.exchange import (
    Exchange,
    Exempt,
    Reply,
    Request,
)
from oncofusion.record import LongWords, Record
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec

MAX_VIEWS = 64


class View(Record):
    """Markers on which rows are compared."""

    markers: dict[str, list[str]]  # by modality
    coarse: bool = False  # to under two digits


class Overlap(Request):
    """Fingerprint the patients' rows, so that patients who are at two sites can be counted."""

    kind: Literal["overlap"] = "overlap"
    views: list[View] = Field(max_length=MAX_VIEWS)
    patients: int = Field(gt=0)  # of all sites, which sets how rare a row must be
    sealed_key: bytes = Field(max_length=64)


class Fingerprints(Reply):
    """Of the patients' rows, under a key that the coordinator lacks, and padded at random."""

    kind: Literal["fingerprints"] = "fingerprints"
    by_view: Annotated[list[LongWords], Exempt("keyed digests")]


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield (
        "A fingerprint of each row, under a key that only the sites hold. The coordinator learns "
        "from them only how many patients two sites share."
    )


OVERLAP = Exchange(
    request=Overlap,
    reply=Fingerprints,
    order=20,
    title="keyed fingerprints",
    leaves=_leaves,
    regime=RegimeName.EXACT,
    is_asked=lambda spec, site: len(spec.sites) > 1 and not spec.plan.describe_only,
)
