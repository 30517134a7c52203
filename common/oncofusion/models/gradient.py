"""Models trained by local AdamW steps and weight averaging, with optional drift correction.

Drift correction is SCAFFOLD (Karimireddy et al., 2020): each local gradient is shifted by the
consortium's mean gradient minus this site's, both from the previous round. A site that holds one
class then follows the shared objective, and not its own.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.optim.adamw import adamw

from oncofusion.features.recipe import Inputs, Recipe
from oncofusion.models.batches import Batch, Table
from oncofusion.models.layers import Dense, Layers, buffer_size, initial_weights
from oncofusion.models.protocol import Memory, Scores, TrainingRows
from oncofusion.plan import Plan
from oncofusion.record import Array

EXCLUDED = -1e4  # added to a score, this makes its softmax weight exactly zero
_BATCH_RANGE = (16, 256)
_MOST_VALIDATION_ROWS = 2048
_SCORING_ROWS = 1024
_WARM_UP = 0.1


@dataclass(frozen=True)
class Outputs:
    logit: Tensor  # [members, samples]
    origin: Tensor  # [members, origins, samples]
    modality_logit: Tensor | None = None  # [members, modalities, samples]: auxiliary heads


class GradientModel(ABC):
    """A subclass gives its layers, its encoding of the inputs and its forward pass."""

    dropout = (0.0, 0.0)  # of markers, and of whole modalities
    auxiliary_weight = 0.0
    ridge = 0.0  # L2 penalty on the mean loss

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self.plan, self.recipe = plan, recipe
        self.members = plan.training.members
        self.learning_rate = plan.training.learning_rate
        self.weight_decay = plan.training.weight_decay
        self.corrects_drift = plan.training.aggregation == "scaffold"
        self.shapes = self.layer_shapes()
        self.weights_size = buffer_size(self.shapes, self.members)
        self.broadcast_size = self.weights_size * (2 if self.corrects_drift else 1)
        self.update_size = self.broadcast_size + 1

    @abstractmethod
    def layer_shapes(self) -> dict[str, Dense]: ...

    @abstractmethod
    def encode(self, inputs: Inputs) -> list[Array]:
        """Per modality [samples, codes per marker, markers], centred, NaN where missing."""

    @abstractmethod
    def forward(self, layers: Layers, batch: Batch) -> Outputs: ...

    def layers(self, flat: Tensor) -> Layers:
        return Layers(self.shapes, self.members, flat)

    def losses(self, layers: Layers, batch: Batch, cancer: Tensor, origin: Tensor) -> Tensor:
        """[members, samples]"""
        outputs = self.forward(layers, batch)
        losses = binary_cross_entropy_with_logits(outputs.logit, cancer, reduction="none")
        if self.recipe.origins:
            scores = torch.where(batch.possible, outputs.origin, EXCLUDED)
            origin_losses = cross_entropy(scores, origin, ignore_index=-1, reduction="none")
            losses = losses.add(origin_losses, alpha=self.plan.training.origin_weight)
        if outputs.modality_logit is not None:
            targets = cancer[:, None].expand_as(outputs.modality_logit)
            alone = binary_cross_entropy_with_logits(
                outputs.modality_logit, targets, weight=batch.observed, reduction="none"
            )
            losses = losses.add(alone.mean(dim=1), alpha=self.auxiliary_weight)
        return losses

    def start(self, rng: np.random.Generator) -> Array:
        weights = initial_weights(self.shapes, self.members, rng)
        return np.pad(weights, (0, self.broadcast_size - self.weights_size))

    def learner(self, rows: TrainingRows) -> "GradientLearner":
        return GradientLearner(self, rows)

    def combine(self, broadcast: Array, mean_update: Array) -> tuple[Array, float]:
        following = mean_update[:-1].astype(np.float32)
        following[: self.weights_size] += self.weights(broadcast)
        return following, float(mean_update[-1])

    def weights(self, broadcast: Array) -> Array:
        return broadcast[: self.weights_size]

    def score(self, weights: Array, inputs: Inputs) -> Scores:
        layers = self.layers(torch.tensor(weights))
        logit = np.empty((self.members, len(inputs)), np.float32)
        origin = np.empty((*logit.shape, len(self.recipe.origins)), np.float32)
        for start in range(0, len(inputs), _SCORING_ROWS):
            span = slice(start, start + _SCORING_ROWS)
            part = inputs[span]
            rows = np.tile(np.arange(len(part)), (self.members, 1))
            batch = Table(self.recipe, part, self.encode(part)).for_scoring(rows)
            outputs = self.forward(layers, batch)
            chances = torch.where(batch.possible, outputs.origin, EXCLUDED).softmax(dim=1)
            logit[:, span] = outputs.logit.numpy()
            origin[:, span] = (chances * batch.possible).mT.numpy()
        return Scores(logit, origin)


class GradientLearner:
    def __init__(self, model: GradientModel, rows: TrainingRows) -> None:
        self._model, self._rows = model, rows
        self._table = Table(model.recipe, rows.inputs, model.encode(rows.inputs))
        self._by_patient = np.argsort(rows.patient, kind="stable")
        _, self._first, self._samples = np.unique(
            rows.patient[self._by_patient], return_index=True, return_counts=True
        )
        inner_fold = rows.inner_fold[self._by_patient[self._first]]
        self._patients = [np.flatnonzero(inner_fold != member) for member in range(model.members)]

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> tuple[Array, Memory]:
        """Returns the change in weights, the mean gradient if drift is corrected, and the loss."""
        model, steps = self._model, self._model.plan.training.local_steps
        size = model.weights_size
        received = torch.tensor(broadcast)
        layers, gradient = model.layers(received[:size].clone()), model.layers(torch.zeros(size))
        momentum, variance, drift = (
            torch.tensor(memory[name]) if memory else torch.zeros(size)
            for name in ("momentum", "variance", "drift")
        )
        correction = received[size:] - drift if model.corrects_drift else None
        loss = self._out_of_fold_loss(layers)
        drift.zero_()
        count = torch.tensor(float(round_index * steps))
        for step, rows in enumerate(self._draw_rows(steps, rng), start=round_index * steps):
            self._store_gradient(layers, gradient, rows, rng)
            if correction is not None:
                drift.add_(gradient.flat, alpha=1 / steps)
                gradient.flat += correction
            if model.ridge:
                for name, weight in layers.weight.items():
                    gradient.weight[name].add_(weight, alpha=model.ridge)
            adamw(
                [layers.flat], [gradient.flat], [momentum], [variance], [], [count],
                fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.99, eps=1e-8,
                lr=model.learning_rate * self._schedule(step), weight_decay=model.weight_decay,
            )  # fmt: skip
        parts = [layers.flat - received[:size], *([drift] if model.corrects_drift else []), loss]
        memory = {
            "momentum": momentum.numpy(),
            "variance": variance.numpy(),
            "drift": drift.numpy(),
        }
        return torch.cat(parts).numpy(), memory

    def _store_gradient(
        self, layers: Layers, gradient: Layers, rows: Array, rng: np.random.Generator
    ) -> None:
        cancer = self._rows.cancer[rows]
        batch = self._table.for_training(rows, cancer, self._model.dropout, rng)
        layers.tape = []
        losses = self._model.losses(
            layers,
            batch,
            torch.from_numpy(cancer.astype(np.float32)),
            torch.from_numpy(self._rows.origin[rows]),
        )
        gradient.store_gradient(layers.backward(losses.sum() / rows.shape[1]))

    def _draw_rows(self, steps: int, rng: np.random.Generator) -> Array:
        """[steps, members, batch]: about one pass over the patients, one sample of each."""
        batch = int(np.clip(math.ceil(len(self._patients[0]) / steps), *_BATCH_RANGE))
        drawn = np.stack(
            [np.resize(rng.permutation(patients), (steps, batch)) for patients in self._patients],
            axis=1,
        )
        return self._by_patient[self._first[drawn] + rng.integers(self._samples[drawn])]

    def _schedule(self, step: int) -> float:
        """A linear warm-up, then a cosine."""
        training = self._model.plan.training
        progress = (step + 1) / (training.rounds * training.local_steps)
        return min(1.0, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2

    def _out_of_fold_loss(self, layers: Layers) -> Tensor:
        """The mean detection loss of each member on the patients that it leaves out."""
        held = [
            np.flatnonzero(self._rows.inner_fold == member) for member in range(self._model.members)
        ]
        held = [rows[:: 1 + len(rows) // _MOST_VALIDATION_ROWS] for rows in held]
        counts = np.array([len(rows) for rows in held])
        padded = np.stack([np.pad(rows, (0, counts.max() - len(rows))) for rows in held])
        logit = self._model.forward(layers, self._table.for_scoring(padded)).logit
        cancer = torch.from_numpy(self._rows.cancer[padded].astype(np.float32))
        losses = binary_cross_entropy_with_logits(logit, cancer, reduction="none")
        return losses[torch.from_numpy(np.arange(counts.max()) < counts[:, None])].mean()[None]
