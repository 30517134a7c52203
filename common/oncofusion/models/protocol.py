"""What a model must do to be trained across sites and used afterwards."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import softmax

from oncofusion.disclosure.members import origins_of_groups
from oncofusion.disclosure.neighbours import as_group_means
from oncofusion.disclosure.sums import without_lone_values
from oncofusion.preprocessing.balancing import balancing_mask
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Nested
from oncofusion.seeds import stream

Memory = dict[str, Nested]  # what a site keeps between rounds
State = dict[str, Nested]  # what the coordinator keeps
NOTHING = np.zeros(0, np.float32)


@dataclass(frozen=True)
class TrainingRows:
    """A site's rows for one fold. Arrays have an entry per sample."""

    inputs: Inputs
    cancer: Array
    origin: Array  # index into the recipe's origins, or -1
    patient: Array
    inner_fold: Array  # the ensemble member that never trains on this sample
    share: float  # this site's, of the fold's patients
    offset: Array  # added to the logit in training: the log odds of cancer in the sample's stratum
    device: str = "cpu"

    def __getitem__(self, rows: Array) -> TrainingRows:
        return replace(
            self,
            inputs=self.inputs[rows],
            cancer=self.cancer[rows],
            origin=self.origin[rows],
            patient=self.patient[rows],
            inner_fold=self.inner_fold[rows],
            offset=self.offset[rows],
        )

    def sampler(self) -> PatientSampler:
        return PatientSampler(self.patient, self.inner_fold)

    def sample_weights(self) -> Array:
        """Each patient's add up to 1."""
        _, patient, samples = np.unique(self.patient, return_inverse=True, return_counts=True)
        return 1 / samples[patient]

    def secret_stream(self, *purpose: str | int) -> np.random.Generator:
        """It repeats from run to run, yet only someone who has these rows knows its seed."""
        return stream(self._secret, *purpose)

    @cached_property
    def _secret(self) -> str:
        digest = hashlib.sha256(self.inner_fold.tobytes() + self.cancer.tobytes())
        for scores in self.inputs.scores:
            digest.update(np.nan_to_num(scores).tobytes())
        return digest.hexdigest()

    def with_origins_of_groups(self, minimum: int) -> TrainingRows:
        shares = self.sample_weights()
        return replace(
            self, origin=origins_of_groups(self.origin, self.inner_fold, shares, minimum)
        )

    def in_groups(self, recipe: Recipe, minimum: int) -> TrainingRows:
        """Made fit for gradients of a network that codes markers in bins."""
        size = minimum * math.ceil(len(self.patient) / max(1, len(np.unique(self.patient))))
        secret = self.secret_stream("groups")
        scores = [
            as_group_means(own, np.median(modality.scaling.knots, axis=1), size, secret)
            if modality.scaling.bin_means.size
            else own
            for modality, own in zip(recipe.modalities.values(), self.inputs.scores, strict=True)
        ]
        return replace(self, inputs=replace(self.inputs, scores=scores))

    def without_lone_values(
        self, summed: Array, minimum: int, secret: np.random.Generator
    ) -> TrainingRows:
        """Made fit for gradients over the `summed` rows, which split by origin and by class."""
        shares = self.sample_weights()
        origin = self.with_origins_of_groups(minimum).origin
        scores = [part.copy() for part in self.inputs.scores]
        for part in scores:
            for rows, classes in ((summed & (origin >= 0), origin), (summed, self.cancer)):
                part[rows] = without_lone_values(
                    part[rows], classes[rows], minimum, secret, shares[rows]
                )
        return replace(self, inputs=replace(self.inputs, scores=scores), origin=origin)

    def masked(self, recipe: Recipe, rng: np.random.Generator) -> TrainingRows:
        """Under the balancing masks, and with no quality measures."""
        inputs = self.inputs
        scores = [
            np.where(balancing_mask(modality, self.cancer, rng), part, np.nan)
            for modality, part in zip(recipe.modalities.values(), inputs.scores, strict=True)
        ]
        return replace(self, inputs=Inputs(scores, np.ones_like(inputs.quality), inputs.possible))

    def balanced(self, recipe: Recipe) -> TrainingRows:
        """For models that draw no batches: one sample per patient, under the balancing masks."""
        rng = np.random.default_rng(0)
        sampler = self.sampler()
        return self[sampler.rows_of(np.arange(len(sampler.first_rows)), rng)].masked(recipe, rng)


class PatientSampler:
    """Draws patients, then one sample of each, so that repeat samples add no weight."""

    def __init__(self, patient: Array, inner_fold: Array) -> None:
        self._by_patient = np.argsort(patient, kind="stable")
        _, self._first, self._samples = np.unique(
            patient[self._by_patient], return_index=True, return_counts=True
        )
        self.first_rows = self._by_patient[self._first]
        self._inner_fold = inner_fold[self.first_rows]

    def patients_of(self, member: int) -> Array:
        return np.flatnonzero(self._inner_fold != member)

    def rows_of(self, patients: Array, rng: np.random.Generator) -> Array:
        return self._by_patient[self._first[patients] + rng.integers(self._samples[patients])]


@dataclass(frozen=True)
class Scores:
    """What each ensemble member makes of each sample."""

    logit: Array  # [members, samples]
    origin: Array  # [members, samples, origins]: probabilities given cancer
    fusion: Array | None = None  # [members, samples, modalities]: the weight that each was given

    @classmethod
    def of(cls, logit: Array, origin_logits: Array | None, inputs: Inputs) -> Scores:
        origin = np.zeros((*logit.shape, inputs.possible.shape[1]), np.float32)
        if origin_logits is not None and origin.size:
            weighted = softmax(origin_logits, axis=2).clip(1e-30) * inputs.possible
            origin[:] = weighted / weighted.sum(axis=2, keepdims=True).clip(1e-37)
        return cls(logit.astype(np.float32), origin)


class Update(NamedTuple):
    summed: Array  # leaves only under the secure sum
    memory: Memory
    trees: Array | dict[str, Array] = NOTHING  # grown at the site, and sent as they are
    smallest_leaf: float = 0  # the patients in it. The gate lets no tree leave on less than a group


class Learner(Protocol):
    """The site's half of a training."""

    def update(
        self, broadcast: Nested, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        """One round of local work."""


@runtime_checkable
class Merging(Protocol):
    """A model whose members are linear. Their differences describe the patients each left out."""

    def merged(self, weights: Nested) -> Nested | None:
        """Weights of the same form in which every member is the mean, if there are such."""


def merged_members(model: Model, weights: Nested) -> Nested | None:
    return model.merged(weights) if isinstance(model, Merging) else None


class Model(Protocol):
    """An ensemble in which member m leaves out inner fold m. Sums are flat vectors."""

    rounds: int  # at most

    def start(self, rng: np.random.Generator) -> State: ...

    def broadcast(self, state: State, round_index: int) -> Nested | None:
        """What the sites need for this round, or None once training is over."""

    def update_size(self, state: State, round_index: int) -> int: ...

    def learner(self, rows: TrainingRows) -> Learner: ...

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Nested]
    ) -> State:
        """A state may hold `losses`: the out-of-fold loss before each round."""

    def weights(self, state: State) -> Nested:
        """All that scoring needs."""

    def ranking(self, weights: Nested) -> list[str]:
        """The markers that matter most, if the method ranks them."""

    def needs(self, weights: Nested) -> list[str]:
        """The markers that it reads, or none if it can read all."""

    def accepts(self, weights: Nested) -> bool: ...

    def score(self, weights: Nested, inputs: Inputs) -> Scores: ...
