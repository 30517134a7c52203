"""One round of training."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from pydantic import Field

from oncofusion.errors import some
from oncofusion.models import declaration_of
from oncofusion.protocol.exchange import (
    Exchange,
    Request,
    Sums,
    at_training_sites,
)
from oncofusion.record import NestedField
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class Train(Request):
    """Run one round of every training that has not stopped."""

    kind: Literal["train"] = "train"
    round: int = Field(ge=0)
    broadcasts: dict[str, NestedField]  # by training
    # Under privacy, by training: the sites that add to its sum. The others trained alone.
    sites: dict[str, list[str]] = {}

    @property
    def round_index(self) -> int:
        return self.round


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    declared = (part for name in spec.plan.models for part in declaration_of(name).releases)
    if masked := list(dict.fromkeys(part.value for part in declared if part.is_masked)):
        yield f"In each round, {' and '.join(masked)}, masked so that only the sites' total shows."
    if growing := _growing_trees(spec):
        yield f"The trees of {some(growing, 20)}."


def _leaves_with_noise(spec: StudySpec, site: str) -> Iterator[str]:
    yield "Clipped gradients with noise added here, in each round that you train with other sites."


def _risks(spec: StudySpec, site: str) -> Iterator[str]:
    if growing := _growing_trees(spec):
        yield (
            f"NOT MASKED: the trees of {some(growing, 20)} are grown here and leave as they are. "
            f"Each leaf describes {spec.plan.minimum_group_size} or more patients, but many "
            "overlapping leaves say much more than one."
        )
    if unmasked := spec.unmasked_folds(site):
        yield f"NOT MASKED: you train {some(unmasked)} alone, so the coordinator sees your updates."
    own_folds = [fold for fold in spec.folds.values() if site in fold.training_sites]
    if any(len(fold.training_sites) == 2 for fold in own_folds):
        yield "Some sums have only two sites, and each of the two can work out the other's update."
    yield (
        "Masks hide single updates, not your overall contribution: the coordinator can compare a "
        "model trained with your data to one trained without."
    )


def _growing_trees(spec: StudySpec) -> list[str]:
    return [name for name in spec.plan.models if declaration_of(name).grows_trees]


TRAIN = Exchange(
    request=Train,
    reply=Sums,
    order=50,
    title="training sums",
    leaves=_leaves,
    risks=_risks,
    regime=RegimeName.EXACT,
    is_asked=at_training_sites,
    in_rounds=True,
)
TRAIN_WITH_NOISE = replace(
    TRAIN,
    leaves=_leaves_with_noise,
    risks=lambda spec, site: (),
    regime=RegimeName.PRIVATE,
    is_optional=True,
)
