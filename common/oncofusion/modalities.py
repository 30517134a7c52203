"""The kinds of modality, and all that is assumed of each. A modality's name picks its kind."""

from dataclasses import dataclass
from enum import IntEnum

COVARIATES = "age and sex"  # the name of the modality that a plan may add


class Transform(IntEnum):
    IDENTITY = 0
    LOG = 1  # asinh(value / unit): a logarithm that also accepts zero
    LOGIT = 2


@dataclass(frozen=True)
class Kind:
    name: str
    transform: Transform = Transform.IDENTITY  # of each marker whose values allow it
    has_detection_limits: bool = False  # which an export may print with no flag
    may_be_percent: bool = False  # or fractions, with nothing in a table to say which
    # Otherwise most values are zero and a tumour raises any a thousandfold. One value for everyone
    # is then no placeholder, and a site's or a sample's level says nothing of its unit.
    has_typical_level: bool = True
    has_laboratory_scale: bool = True  # otherwise a difference between sites lies in their patients


METHYLATION = Kind("methylation", Transform.LOGIT, may_be_percent=True)
MUTATION = Kind("mutation", Transform.LOG, has_typical_level=False, has_laboratory_scale=False)
END_MOTIF = Kind("end_motif", Transform.LOG)
KINDS = {
    kind.name: kind
    for kind in (
        METHYLATION,
        MUTATION,
        Kind("protein", Transform.LOG, has_detection_limits=True),
        Kind("metabolite", Transform.LOG, has_detection_limits=True),
        END_MOTIF,
        Kind("radiomics"),
        Kind("clinical", has_laboratory_scale=False),
        Kind(COVARIATES, has_laboratory_scale=False),
    )
}


def kind_of(modality: str) -> Kind:
    """A name that is not in the table holds plain numbers."""
    return KINDS.get(modality) or Kind(modality)
