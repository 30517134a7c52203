"""A study as its sites approve it: the plan, and who takes part."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

import numpy as np
from pydantic import Field

from oncofusion.errors import OncoFusionError
from oncofusion.record import Record, to_bytes
from oncofusion.seeds import stream
from oncofusion.study.folds import FINAL, Fold, Training, make_folds, make_trainings
from oncofusion.study.plan import Plan
from oncofusion.study.provenance import GivenModel

NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"  # of a study, or of a deployed site
MAX_SITES = 200
T = TypeVar("T")


def checked_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise OncoFusionError(
            f"{name!r} cannot be a name. Use up to 64 letters, digits, hyphens and underscores."
        )
    return name


class StudySpec(Record):
    id: str = Field(pattern=NAME)
    attempt: int = Field(0, ge=0)  # rises whenever the trainings start again
    plan: Plan
    sites: dict[str, str] = Field(min_length=1, max_length=MAX_SITES)  # public identity keys
    given: GivenModel | None = None
    modalities: list[str] = Field([], exclude=True)  # known only once the sites are described

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(to_bytes(self)).digest()

    @property
    def mark(self) -> str:
        """Names this attempt in its model. Unlike the digest, no later release changes it."""
        named = json.dumps([self.id, self.attempt, sorted(self.sites.values())])
        return hashlib.sha256(named.encode()).hexdigest()

    @cached_property
    def folds(self) -> dict[str, Fold]:
        return make_folds(self.plan, self.sites)

    @cached_property
    def models(self) -> list[str]:
        return self.plan.all_models(self.modalities)

    def with_modalities(self, modalities: list[str]) -> "StudySpec":
        return StudySpec(**dict(self.model_dump(), modalities=modalities))

    @cached_property
    def trainings(self) -> dict[str, Training]:
        return make_trainings(self.models, self.folds)

    def pooled_with(self, site: str) -> tuple[str, ...]:
        """The sites whose held-out scores are pooled with this one's, itself included."""
        final = self.folds[FINAL]
        return final.test_sites if site in final.test_sites else final.training_sites

    def unmasked_folds(self, site: str) -> list[str]:
        """The folds that `site` trains alone, so that no secure sum hides its updates."""
        return [name for name, fold in self.folds.items() if fold.training_sites == (site,)]

    def by_training_site(self, items: Mapping[str, T]) -> dict[str, dict[str, T]]:
        """Deal items, keyed by training, to the sites that train each."""
        dealt: dict[str, dict[str, T]] = {}
        for name, item in items.items():
            for site in self.trainings[name].fold.training_sites:
                dealt.setdefault(site, {})[name] = item
        return dealt

    def random(self, *names: str | int) -> np.random.Generator:
        return stream(self.plan.seed, self.attempt, *names)
