"""What models trained by gradients share: layers, the loss, and scoring."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from oncofusion.models.declaration import Declaration, Released
from oncofusion.models.layers import Dense, Layers, Use, buffer_size
from oncofusion.models.neural.batches import Batch, EncodedRows, scoring_batch
from oncofusion.models.protocol import Scores, TrainingRows
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

EXCLUDED = -1e4  # added to a score, this makes its softmax weight exactly zero
LEAST_SCALED_UP = 0.5  # of the markers. Making up for more gaps would only scale up noise
_SCORING_ROWS = 256


@dataclass(frozen=True)
class Outputs:
    logit: Tensor  # [members, samples]
    origin: Tensor  # [members, origins, samples]
    modality_logit: Tensor | None = None  # [members, modalities, samples]: auxiliary heads
    fusion: Tensor | None = None  # likewise


def _given_sex(origin: Tensor, batch: Batch) -> Tensor:
    return origin + batch.possible.log().clamp(min=EXCLUDED)


class Network(ABC):
    """A subclass gives its layers, its encoding of the inputs and its forward pass."""

    declaration = Declaration((Released.WEIGHT_UPDATES,))
    dropout = (0.0, 0.0)  # of markers, and of whole modalities
    auxiliary_weight = 0.0
    ridge = 0.0  # L2 penalty on the mean loss

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self.plan = plan
        self.recipe = recipe
        self.members = plan.training.members
        self.learning_rate = plan.training.learning_rate
        self.weight_decay = plan.training.weight_decay
        self.shapes = self.layer_shapes()
        self.size = buffer_size(self.shapes, self.members)

    @abstractmethod
    def layer_shapes(self) -> dict[str, Dense]: ...

    @abstractmethod
    def encode(self, inputs: Inputs) -> list[Array]:
        """Per modality [samples, codes per marker, markers], centred, NaN where missing."""

    @abstractmethod
    def forward(self, layers: Layers, batch: Batch) -> Outputs: ...

    def merged(self, weights: Array) -> Array | None:
        """See `Merging`."""
        return None

    def table(self, inputs: Inputs, device: str = "cpu") -> EncodedRows:
        return EncodedRows(self.recipe, inputs, self.encode(inputs), device)

    def layers(self, flat: Tensor) -> Layers:
        return Layers(self.shapes, self.members, flat)

    def detection_losses(self, logit: Tensor, cancer: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logit, cancer, reduction="none")

    def best_guess(self, log_odds: Tensor) -> Tensor:
        """The output with the least loss, for a patient of whom only the odds are known."""
        return log_odds

    def origin_losses(self, outputs: Outputs, batch: Batch, origin: Tensor) -> Tensor:
        """[members, samples], and zero where the origin is unknown."""
        if not self.recipe.origins:
            return torch.zeros_like(outputs.logit)
        scores = _given_sex(outputs.origin, batch)
        weights = scores.new_tensor(own) if (own := self.recipe.origin_weights) else None
        losses = cross_entropy(scores, origin, weights, ignore_index=-1, reduction="none")
        return losses * self.plan.training.origin_weight

    def losses(
        self, layers: Layers, batch: Batch, cancer: Tensor, origin: Tensor, offset: Tensor
    ) -> Tensor:
        """[members, samples]"""
        outputs = self.forward(layers, batch)
        losses = self.detection_losses(outputs.logit + offset, cancer)
        if self.recipe.origins:
            losses = losses + self.origin_losses(outputs, batch, origin)
        if outputs.modality_logit is not None:
            targets = cancer[:, None].expand_as(outputs.modality_logit)
            alone = binary_cross_entropy_with_logits(
                outputs.modality_logit + offset[:, None],
                targets,
                weight=batch.observed,
                reduction="none",
            )
            losses = losses.add(alone.mean(dim=1), alpha=self.auxiliary_weight)
        return losses

    def backward(
        self,
        layers: Layers,
        table: EncodedRows,
        known: TrainingRows,
        rows: Array,
        rng: np.random.Generator,
        weight: float | Tensor,
    ) -> list[Use]:
        """One pass over `rows`, [members, samples], for the weighted sum of their losses."""
        cancer = known.cancer[rows]
        batch = table.for_training(rows, cancer, self.dropout, rng)
        layers.tape = []
        targets = table.tensor(cancer.astype(np.float32)), table.tensor(known.origin[rows])
        offset = self.best_guess(table.tensor(known.offset[rows]))
        return layers.backward((self.losses(layers, batch, *targets, offset) * weight).sum())


class LinearNetwork(Network):
    """One layer, named "linear", on fixed features. Its loss has a single optimum."""

    @abstractmethod
    def features(self, batch: Batch) -> Tensor:
        """[members, features, samples]"""

    def lean(self, skill: float) -> float:
        """How far to move from the best penalty to the next stronger one.

        `skill` is the share of the out-of-fold loss that training took away.
        """
        return 0

    def penalties(self, count: int) -> Array:
        """On the mean loss, from the weakest. The out-of-fold loss picks one."""
        # Under a stronger one, scores would vary less than the members' intercepts do.
        prevalence = self.recipe.prevalence or 0.5
        strongest = prevalence * (1 - prevalence) * self.shapes["linear"].inputs ** 0.5 / 2
        return np.geomspace(self.ridge, max(self.ridge, strongest), count)

    def forward(self, layers: Layers, batch: Batch) -> Outputs:
        outputs = layers("linear", self.features(batch))
        return Outputs(outputs[:, 0], outputs[:, 1:])


class NetworkModel:
    """The half of the model protocol that does not depend on how the network is trained."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.rounds = network.plan.training.rounds

    def ranking(self, weights: Array) -> list[str]:
        return []

    def needs(self, weights: Array) -> list[str]:
        return []

    def merged(self, weights: Array) -> Array | None:
        return self.network.merged(weights)

    def accepts(self, weights: Array) -> bool:
        return getattr(weights, "shape", None) == (self.network.size,)

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        network = self.network
        # In single precision, a sample's last digits would depend on its place in the batch.
        layers = network.layers(torch.tensor(weights, dtype=torch.float64))
        logit = np.empty((network.members, len(inputs)), np.float32)
        origin = np.empty((*logit.shape, len(network.recipe.origins)), np.float32)
        fusion = np.full((*logit.shape, len(inputs.scores)), np.nan, np.float32)
        for start in range(0, len(inputs), _SCORING_ROWS):
            span = slice(start, start + _SCORING_ROWS)
            batch = scoring_batch(network.recipe, inputs[span], network.encode(inputs[span]))
            outputs = network.forward(layers, batch)
            chances = _given_sex(outputs.origin, batch).softmax(dim=1)
            logit[:, span] = outputs.logit.numpy()
            origin[:, span] = (chances * (batch.possible > 0)).mT.numpy()
            if outputs.fusion is not None:
                fusion[:, span] = outputs.fusion.mT.numpy()
        return Scores(logit, origin, fusion)
