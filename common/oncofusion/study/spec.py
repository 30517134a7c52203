"""A study as its sites approve it: the plan, and who takes part."""

import hashlib
import json
import re
from functools import cached_property

import numpy as np
from pydantic import Field

from oncofusion.errors import OncoFusionError
from oncofusion.record import Record, to_bytes
from oncofusion.seeds import stream
from oncofusion.study.folds import FINAL, Fold, make_folds
from oncofusion.study.plan import Plan
from oncofusion.study.provenance import GivenModel

NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"  # of a study, or of a deployed site
MAX_SITES = 200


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

    def trains(self, site: str) -> bool:
        return site in self.folds[FINAL].training_sites

    def pooled_with(self, site: str) -> tuple[str, ...]:
        """The sites whose held-out scores are pooled with this one's, itself included."""
        final = self.folds[FINAL]
        return final.test_sites if site in final.test_sites else final.training_sites

    def unmasked_folds(self, site: str) -> list[str]:
        """The folds that `site` trains alone, so that no secure sum hides its updates."""
        return [name for name, fold in self.folds.items() if fold.training_sites == (site,)]

    def random(self, *names: str | int) -> np.random.Generator:
        return stream(self.plan.seed, self.attempt, *names)
