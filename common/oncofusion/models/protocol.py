"""What a model must do to be trained across sites and used afterwards."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from oncofusion.features.recipe import Inputs
from oncofusion.record import Array

Memory = dict[str, Array]


@dataclass(frozen=True)
class TrainingRows:
    """A site's rows for one fold. Arrays have an entry per sample."""

    inputs: Inputs
    cancer: Array
    origin: Array  # index into the recipe's origins, or -1
    patient: Array
    inner_fold: Array  # the ensemble member that never trains on this sample


@dataclass(frozen=True)
class Scores:
    """What each ensemble member makes of each sample."""

    logit: Array  # [members, samples]
    origin: Array  # [members, samples, origins]: probabilities given cancer


class Learner(Protocol):
    """The site's half of a training."""

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> tuple[Array, Memory]:
        """One round of local work: a vector to be averaged over sites, and what to remember."""


class Model(Protocol):
    """An ensemble in which member m leaves out inner fold m. All state is in flat vectors."""

    broadcast_size: int
    update_size: int
    weights_size: int

    def start(self, rng: np.random.Generator) -> Array:
        """The first broadcast."""

    def learner(self, rows: TrainingRows) -> Learner: ...

    def combine(self, broadcast: Array, mean_update: Array) -> tuple[Array, float]:
        """The next broadcast, and the out-of-fold loss of the one just sent."""

    def weights(self, broadcast: Array) -> Array:
        """The part of a broadcast that scoring needs."""

    def score(self, weights: Array, inputs: Inputs) -> Scores: ...
