"""How one study arranges a site's patients: parts, inner folds, and the groups it may describe."""

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.folds import Fold, part_count
from oncofusion.record import Array
from oncofusion.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.release.groups import REST, UNKNOWN, partition


class Patients:
    """Arrays have an entry per sample, and all samples of a patient agree."""

    def __init__(self, cohort: Cohort, spec: StudySpec, site: str) -> None:
        self.minimum = spec.plan.minimum_group_size
        _, first, self.index = np.unique(cohort.patient_ids, return_index=True, return_inverse=True)
        self.first_sample = np.isin(np.arange(len(cohort)), first)
        self.cancer = cohort.cancer
        cancer = cohort.cancer[first]
        self.reported = (np.bincount(cancer, minlength=2) >= self.minimum)[cohort.cancer]
        if not self.reported.any():
            raise OncoFusionError(
                f"Site {site!r} needs at least {self.minimum} patients with cancer or "
                f"{self.minimum} controls, which is the minimum group size."
            )

        levels = {"type": self._agreed(cohort.cancer_type), "stage": self._agreed(cohort.stage)}
        order = np.lexsort((spec.random("deal", site).random(len(first)), levels["type"], cancer))
        rank, parts = np.argsort(order), part_count(spec.plan)
        self.part = (rank % parts)[self.index]
        self.inner_fold = ((rank // parts + rank % parts) % spec.plan.training.members)[self.index]

        grouped = (cancer == 1) & self.reported[first]
        blocks = {name: np.full(len(first), UNKNOWN, object) for name in levels}
        found = partition({name: level[grouped] for name, level in levels.items()}, self.minimum)
        for name, block in found.items():
            blocks[name][grouped] = block
        self.blocks = {name: block[self.index] for name, block in blocks.items()}
        self.cancer_type = levels["type"][self.index]
        typed = self._typed(levels["type"], blocks["type"], spec.random("typed", site))
        self.typed = typed[self.index]

    def count(self, samples: Array) -> int:
        return len(np.unique(self.index[samples]))

    def training(self, fold: Fold) -> Array:
        return self.part != (-1 if fold.held_part is None else fold.held_part)

    def held_out(self, fold: Fold) -> Array:
        return np.ones(len(self.part), bool) if fold.held_part is None else ~self.training(fold)

    def _agreed(self, levels: Array) -> Array:
        """Per patient. A patient whose samples name different levels has none."""
        agreed = np.full(self.index.max() + 1, UNKNOWN, object)
        known = levels != UNKNOWN
        agreed[self.index[known]] = levels[known]
        agreed[self.index[known & (agreed[self.index] != levels)]] = UNKNOWN
        return agreed

    def _typed(self, types: Array, blocks: Array, rng: np.random.Generator) -> Array:
        """The patients on whom origins are judged: cancers of known type.

        If those of unknown type lie in the merged block, counting the others could isolate a few.
        Others are then left out at random too, up to a multiple of the minimum group size.
        """
        typed = (blocks != UNKNOWN) & (types != UNKNOWN)
        extra = -np.count_nonzero((blocks == REST) & ~typed) % self.minimum
        typed[rng.permutation(np.flatnonzero(typed))[:extra]] = False
        return typed
