"""Who trained a model, in a form that names no site beyond what the report calls it."""

import hashlib

from pydantic import Field

from oncofusion.modalities import COVARIATES
from oncofusion.preprocessing.names import evenly_chosen
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import Record, to_bytes

_MAX_MARKS = 2**16
_MARKED_MARKERS = 64  # of a modality


class TrainedOn(Record):
    sites: list[str]  # as the report names them, and so under any pseudonym
    study: str = ""  # `StudySpec.mark`, which only the study's own coordinator and sites can place
    # Digests of runs of patients' rows, by which a site that holds those rows recognises them.
    # A private study has none, since no noise would cover them.
    cohort_marks: list[str] = Field([], max_length=_MAX_MARKS)
    markers: dict[str, list[str]] = {}  # those of the digests, by modality
    salt: str = ""

    @classmethod
    def unmarked(cls, recipe: Recipe) -> TrainedOn:
        """With the markers and the salt that sites and coordinator both derive from the recipe."""
        markers = {
            name: evenly_chosen(modality.scaling.markers, _MARKED_MARKERS)
            for name, modality in recipe.modalities.items()
            if name != COVARIATES
        }
        return cls(sites=[], markers=markers, salt=hashlib.sha256(to_bytes(recipe)).hexdigest())


class GivenModel(Record):
    """A finished model that a study only tests."""

    trained_on: TrainedOn | None  # None if the model does not say
    training_sites: list[str] = []  # those of this study that are known to have trained it
