"""What a model says of itself, in its class's `declaration`.

Plans are checked against it, operators are told it, and the gate holds the model to it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Released(Enum):
    """What training sends from a site, in the words of the approval notice."""

    WEIGHT_UPDATES = "weight updates"
    SUMS = "sums over patients"
    SUMS_BY_CLASS = "sums by diagnosis"
    TREES = "trees"

    @property
    def is_masked(self) -> bool:
        return self is not Released.TREES


class LeftOut(Enum):
    """What each ensemble member leaves out at a small site."""

    PATIENTS = auto()  # a group with its share of each class
    GROUPS = auto()  # whole groups of a class, because members' sums by class can be subtracted
    SITES = auto()  # all or none, because the rest would be too few to grow a tree on


@dataclass(frozen=True)
class Declaration:
    releases: tuple[Released, ...]
    covered_by_privacy: bool = False
    tunable: bool = False  # by the plan's [tuning] table
    has_kernel_path: bool = False  # beside its network, unless the plan's `paths` say otherwise
    kernel_features: int = 0  # random features that each member sums over the patients
    ablations: Mapping[str, Mapping[str, object]] = field(default_factory=dict)  # changed settings
    left_out: LeftOut = LeftOut.PATIENTS
    learns_from_withheld: bool = True  # a class of fewer patients than the minimum group size
    needs_every_marker: bool = False  # also those that no member selected by the label

    @property
    def grows_trees(self) -> bool:
        return Released.TREES in self.releases

    @property
    def adds_sums(self) -> bool:
        return any(part.is_masked for part in self.releases)


# Of a model that declares nothing. The gate lets no more than masked sums leave.
UNDECLARED = Declaration((Released.SUMS,))
