"""How one study arranges a site's patients: parts, inner folds, and the groups it may describe."""

from collections.abc import Sequence

import numpy as np

from oncofusion.disclosure.partition import REST, UNKNOWN, partition
from oncofusion.errors import OncoFusionError
from oncofusion.record import Array
from oncofusion.study.folds import Fold, cv_fold_count
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.attributes import levels_of

REPEATS = "\trepeats"
_GROUPS_OF_A_SMALL_SITE = 4  # with fewer, what a member keeps gives a tree hardly two leaves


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
        self.first_sample = np.isin(np.arange(len(cohort)), self.first)
        self.weight = 1 / samples[self.index]
        self.cancer = cohort.cancer
        self.cancer_type, self.stage = self.agreed(cohort.cancer_type), self.agreed(cohort.stage)
        parts, members = cv_fold_count(spec.plan), spec.plan.training.members
        if spec.plan.privacy:
            # Even dealing would let one patient move the others, and so change more than a count.
            rank = np.array([spec.random("deal", site, name).integers(2**31) for name in ids], int)
        else:
            keys = (self.cancer_type[first_of_patient], self.cancer[first_of_patient])
            rank = np.argsort(np.lexsort((spec.random("deal", site).random(len(ids)), *keys)))
        self.cv_fold = (rank % parts)[patient]
        # A lone member leaves nobody out.
        self.inner_fold = ((rank // parts + rank % parts) % members - (members == 1))[patient]

    def count(self, samples: Array) -> int:
        return len(np.unique(self.index[samples]))

    def training(self, fold: Fold) -> Array:
        return self.cv_fold != (-1 if fold.held_cv_fold is None else fold.held_cv_fold)

    def held_out(self, fold: Fold) -> Array:
        return (
            np.ones(len(self.cv_fold), bool) if fold.held_cv_fold is None else ~self.training(fold)
        )

    def in_groups(self, plan: Plan, place: int, vital: Sequence[bool]) -> Array:
        """Inner folds in which each class has a whole group or nobody, and so perhaps fewer folds.

        Sites start at different members, by their `place` among the training sites. A class of one
        group stays as it is if it is `vital`: no other site has any, so no member could spare it.
        """
        members, dealt = plan.training.members, self.inner_fold[self.first]
        for label in (0, 1):
            own = np.flatnonzero(self.cancer[self.first] == label)
            groups = len(own) // plan.minimum_group_size
            if vital[label] < groups < members:
                rank = np.argsort(np.argsort(dealt[own], kind="stable"))
                dealt[own] = (place * groups + rank * groups // len(own)) % members
        return dealt[self.index]

    def whole_if_small(self, plan: Plan, fold: Fold, place: int) -> Array:
        """One inner fold for all of a small site, by its `place` among the training sites."""
        if self.count(self.training(fold)) >= _GROUPS_OF_A_SMALL_SITE * plan.minimum_group_size:
            return self.inner_fold
        return np.full_like(self.inner_fold, place % plan.training.members)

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
        self.minimum, first = spec.plan.minimum_group_size, self.first
        self.reported = (np.bincount(self.cancer[first], minlength=2) >= self.minimum)[self.cancer]
        self._gather_small_inner_folds(spec.plan, sorted(spec.sites).index(site))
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
        typed = self._typed(self.cancer_type[first], blocks["type"], spec.random("typed", site))
        self.typed = typed[self.index]

    def _gather_small_inner_folds(self, plan: Plan, place: int) -> None:
        """Deal a small part into fewer inner folds, so that each holds a group.

        Members' gradients can be compared to give the span of one inner fold's rows. Sites start
        at different members, by their `place`, so that all members still leave someone out.
        """
        members, parts = plan.training.members, cv_fold_count(plan)
        dealt = self.inner_fold[self.first]
        for part in range(parts):
            own = np.flatnonzero(self.cv_fold[self.first] == part)
            groups = max(1, len(own) // self.minimum)
            if groups < members:
                by_class = own[np.lexsort((dealt[own], self.cancer[self.first][own]))]
                start = (place * parts + part) * groups
                dealt[by_class] = (start + np.arange(len(own)) % groups) % members
        self.inner_fold = dealt[self.index]

    def _typed(self, types: Array, blocks: Array, rng: np.random.Generator) -> Array:
        """The patients on whom origins are judged: cancers of known type.

        If those of unknown type lie in the merged block, counting the others could isolate a few.
        Others are then left out at random too, up to a multiple of the minimum group size.
        """
        typed = (blocks != UNKNOWN) & (types != UNKNOWN)
        extra = -np.count_nonzero((blocks == REST) & ~typed) % self.minimum
        typed[rng.permutation(np.flatnonzero(typed))[:extra]] = False
        return typed
