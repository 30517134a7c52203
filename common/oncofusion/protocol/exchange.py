"""One question of the coordinator's and its answer, with all that either side must know of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from oncofusion.record import Floats, Record, Words
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec

# For controls and for cancers: the site, if any, whose patients no others would hide in a sum.
SoleHolders = tuple[str | None, str | None]


@dataclass(frozen=True)
class Exempt:
    """Marks a field of a reply whose numbers the gate does not hold to the minimum group size."""

    reason: str


class Request(Record):
    """It holds data, never code."""

    kind: str

    @property
    def round_index(self) -> int:
        return 0


class Reply(Record):
    """None stands for a withheld group, or a figure that lacks one."""

    kind: str


class Ready(Reply):
    kind: Literal["ready"] = "ready"


class Summed(Reply):
    """Only the gate fills `vectors`. They are masked, and mean something only once added."""

    vectors: Annotated[dict[str, Words], Exempt("masked")] = {}


class Sums(Summed):
    kind: Literal["sums"] = "sums"
    # Not masked, and only from a model that declares them. A model of several names each one's.
    trees: Annotated[dict[str, Floats | dict[str, Floats]], Exempt("checked leaf by leaf")] = {}


# Both take the study and a site's name.
Condition = Callable[[StudySpec, str], bool]
Sentences = Callable[[StudySpec, str], Iterable[str]]


def unless_describing(spec: StudySpec, site: str) -> bool:
    return not spec.plan.describe_only


def at_training_sites(spec: StudySpec, site: str) -> bool:
    return spec.trains(site) and not spec.plan.describe_only


def _always(spec: StudySpec, site: str) -> bool:
    return True


def _nothing(spec: StudySpec, site: str) -> Iterable[str]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Exchange[RequestT: Request, ReplyT: Reply]:
    request: type[RequestT]
    reply: type[ReplyT]
    order: int  # in a study. A site answers its exchanges in this order, and each once
    title: str  # of the reply, in the summary of an audit log
    leaves: Sentences = _nothing  # for the operator who is asked to approve
    risks: Sentences = _nothing  # likewise
    regime: RegimeName | None = None  # None for both
    is_asked: Condition = _always
    is_optional: bool = False  # the coordinator may skip it
    in_rounds: bool = False  # it is asked again and again, with the next round's index
    sets_state: bool = False  # a site keeps the request, and adopts it again after a restart

    @property
    def kind(self) -> str:
        return self.request.model_fields["kind"].default
