"""How one study arranges a site's patients: parts, inner folds, and the groups it may describe."""

from collections.abc import Sequence

import numpy as np

from oncofusion.disclosure.groups import reported_classes
from oncofusion.disclosure.members import (
    gathered,
    gathered_by_class,
    gathered_by_origin,
    is_too_small_to_split,
)
from oncofusion.disclosure.partition import UNKNOWN, partition, with_known_type
from oncofusion.errors import OncoFusionError
from oncofusion.models.declaration import LeftOut
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.origins import origin_key
from oncofusion.record import Array
from oncofusion.study.folds import Fold, cv_fold_count
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.attributes import levels_of
from oncofusion_client.local.reference import Laboratory
from oncofusion_client.local.secret import Secret

REPEATS = "\trepeats"


class PatientSplit:
    """Arrays have an entry per sample, and all samples of a patient agree."""

    def __init__(self, cohort: Cohort, spec: StudySpec, site: str) -> None:
        ids, first_of_patient, patient = np.unique(
            cohort.patient_ids, return_index=True, return_inverse=True
        )
        # A patient with both labels counts once in each class, and still stays in one part.
        _, self.first, self.index, samples = np.unique(
            2 * patient + cohort.cancer, return_index=True, return_inverse=True, return_counts=True
        )
        self.person = patient  # the same in both classes
        self.first_sample = np.isin(np.arange(len(cohort)), self.first)
        self.weight = 1 / samples[self.index]
        self.cancer = cohort.cancer
        self.cancer_type = self.agreed(cohort.cancer_type)
        self.stage = self.agreed(cohort.stage)
        parts = cv_fold_count(spec.plan)
        members = spec.plan.training.members
        rank = self._deal(ids, first_of_patient, spec, site)
        self.cv_fold = (rank % parts)[patient]
        # A lone member leaves nobody out.
        self.inner_fold = ((rank // parts + rank % parts) % members - (members == 1))[patient]

    def count(self, samples: Array) -> int:
        return len(np.unique(self.index[samples]))

    def training(self, fold: Fold) -> Array:
        return self.cv_fold != (-1 if fold.held_cv_fold is None else fold.held_cv_fold)

    def laboratory(self, measurements: Measurements, fold: Fold) -> Laboratory:
        return Laboratory(measurements, self.cancer, self.person, self.training(fold))

    def held_out(self, fold: Fold) -> Array:
        return (
            np.ones(len(self.cv_fold), bool) if fold.held_cv_fold is None else ~self.training(fold)
        )

    def origins(self, names: Sequence[str], possible: Array) -> Array:
        """For each sample, the index of its type among these origins, or -1."""
        known = {origin_key(kind): at for at, kind in enumerate(names)}
        kinds, index = np.unique(self.cancer_type, return_inverse=True)
        origin = np.array([known.get(origin_key(kind), -1) for kind in kinds], int)[index]
        # An origin that the recorded sex rules out would have an infinite loss.
        typed = np.flatnonzero(origin >= 0)
        origin[typed[possible[typed, origin[typed]] == 0]] = -1
        return origin

    def inner_folds_for(
        self, way: LeftOut, fold: Fold, vital: Sequence[bool], origin: Array
    ) -> Array:
        """For each sample, the member that leaves it out. No other site has a `vital` class."""
        return self.inner_fold

    def _deal(self, ids: Array, first: Array, spec: StudySpec, site: str) -> Array:
        """A number for each patient, whose remainders give their folds.

        Each is drawn alone. Even dealing would let one patient move the others, and so change more
        than a count, which differential privacy does not allow.
        """
        return np.array([spec.random("deal", site, name).integers(2**31) for name in ids], int)

    def agreed(self, levels: Array) -> Array:
        """A patient whose samples name different levels has none."""
        agreed = np.full(len(self.first), UNKNOWN, object)
        known = levels != UNKNOWN
        agreed[self.index[known]] = levels[known]
        agreed[self.index[known & (agreed[self.index] != levels)]] = UNKNOWN
        return agreed[self.index]


class PatientGroups(PatientSplit):
    """With the groups that the minimum group size allows."""

    def __init__(self, cohort: Cohort, spec: StudySpec, site: str) -> None:
        super().__init__(cohort, spec, site)
        self.minimum = spec.plan.minimum_group_size
        first = self.first
        self.reported = reported_classes(self.cancer[first], self.minimum)[self.cancer]
        self.secret = Secret(cohort)
        self._plan = spec.plan
        self._site = site
        place = sorted(spec.sites).index(site)
        dealt = gathered(
            self.inner_fold[first], self.cv_fold[first], self.cancer[first], spec.plan, place
        )
        self.inner_fold = dealt[self.index]
        if not self.reported.any():
            raise OncoFusionError(
                f"Site {site!r} needs at least {self.minimum} patients with cancer or "
                f"{self.minimum} controls, which is the minimum group size."
            )
        levels = {"type": self.cancer_type, "stage": self.stage}
        for name in spec.plan.evaluation.subgroups:
            levels.setdefault(name, self.agreed(levels_of(cohort, name)))
        levels[REPEATS] = np.array(["single", "repeated"], object)[(self.weight < 1) * 1]
        blocks = {name: np.full(len(first), UNKNOWN, object) for name in levels}
        for label in (0, 1):
            grouped = ((self.cancer == label) & self.reported)[first]
            own = {name: level[first][grouped] for name, level in levels.items()}
            for name, block in partition(own, self.minimum).items():
                blocks[name][grouped] = block
        self.blocks = {name: block[self.index] for name, block in blocks.items()}
        rng = spec.random("typed", site)
        typed = with_known_type(self.cancer_type[first], blocks["type"], self.minimum, rng)
        self.typed = typed[self.index]

    def inner_folds_for(
        self, way: LeftOut, fold: Fold, vital: Sequence[bool], origin: Array
    ) -> Array:
        plan = self._plan
        place = fold.training_sites.index(self._site)
        is_small = is_too_small_to_split(self.count(self.training(fold)), plan)
        if way is LeftOut.SITES and is_small and not any(vital):
            return np.full_like(self.inner_fold, place % plan.training.members)
        # Under cross-validation, a class that is too small for every member does not train.
        if way is LeftOut.GROUPS and plan.validation != "cross-validation":
            first = self.first
            dealt = gathered_by_class(
                self.inner_fold[first], self.cancer[first], plan, place, vital
            )
            return dealt[self.index]
        if way is LeftOut.PATIENTS and plan.training.members > 1:
            dealt = self.inner_fold[self.first]
            trains = self.training(fold)[self.first]
            dealt[trains] = gathered_by_origin(
                dealt[trains], origin[self.first][trains], plan, place
            )
            return dealt[self.index]
        return self.inner_fold

    def _deal(self, ids: Array, first: Array, spec: StudySpec, site: str) -> Array:
        """Evenly, by class and type."""
        shuffled = spec.random("deal", site).random(len(ids))
        # However they are spelt.
        types = np.array([origin_key(name) for name in self.cancer_type[first]])
        return np.argsort(np.lexsort((shuffled, types, self.cancer[first])))
