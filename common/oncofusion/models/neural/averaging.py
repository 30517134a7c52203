"""Local AdamW steps and weight averaging, with optional drift correction.

Drift correction is SCAFFOLD (Karimireddy et al., 2020): each local gradient is shifted by the
consortium's mean gradient minus this site's, both from the previous round. A site that holds one
class then follows the shared objective, and not its own.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from oncofusion.models import aggregation_rules
from oncofusion.models.layers import Layers, initial_weights
from oncofusion.models.network import NetworkModel
from oncofusion.models.protocol import Memory, State, TrainingRows, Update
from oncofusion.record import Array, require_shapes

_BATCH_RANGE = (16, 256)
_MAX_VALIDATION_ROWS = 2048
_WARM_UP = 0.1  # the share of the steps over which the learning rate rises


class Averaged(NetworkModel):
    def start(self, rng: np.random.Generator) -> State:
        weights = initial_weights(self.network.shapes, self.network.members, rng)
        broadcast = np.pad(weights, (0, self.broadcast_size - len(weights)))
        return {"broadcast": broadcast, "best": weights, "losses": np.zeros(0)}

    @property
    def corrects_drift(self) -> bool:
        return self.network.plan.training.aggregation == "scaffold"

    @property
    def broadcast_size(self) -> int:
        return self.network.size * (2 if self.corrects_drift else 1)

    def broadcast(self, state: State, round_index: int) -> Array | None:
        losses = state["losses"][self._first_kept_round :]
        since_best = len(losses) - 1 - np.argmin(losses) if len(losses) else 0
        return state["broadcast"] if since_best < self.network.plan.training.patience else None

    @property
    def _first_kept_round(self) -> int:
        """Untrained weights give everyone one score, which has the lowest loss if the signal is
        weak. They rank nobody, so only weights from after the warm-up can be kept.
        """
        return math.ceil(_WARM_UP * self.rounds)

    def update_size(self, state: State, round_index: int) -> int:
        return self.broadcast_size + 1

    def learner(self, rows: TrainingRows) -> LocalSteps:
        return LocalSteps(self, rows)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        sent = state["broadcast"][: self.network.size]
        following = total[:-1].copy()
        loss = total[-1]
        kept: State = {}
        if rule := aggregation_rules().get(self.network.plan.training.aggregation):
            following[: len(sent)], kept = rule.load()(
                following[: len(sent)].copy(), state.get("rule", {})
            )
        following[: len(sent)] += sent
        is_best = loss < state["losses"][self._first_kept_round :].min(initial=np.inf)
        return {
            "broadcast": following,
            "best": sent if is_best else state["best"],
            "best_loss": np.array([loss]) if is_best else state["best_loss"],
            "losses": np.append(state["losses"], loss),
            "rule": kept,
        }

    def weights(self, state: State) -> Array:
        return state["best"]


class LocalSteps:
    def __init__(self, model: Averaged, rows: TrainingRows) -> None:
        self._model = model
        self._network = model.network
        minimum = model.network.plan.minimum_group_size
        # A fold keeps only markers that a group carries, and no members or folds take the same
        # steps. So no difference of updates leaves one carrier, as it can with sums.
        rows = rows.with_origins_of_groups(minimum).in_groups(model.network.recipe, minimum)
        self._rows = rows
        self._table = self._network.table(rows.inputs, rows.device)
        self._sampler = rows.sampler()
        self._patients = [
            self._sampler.patients_of(member) for member in range(self._network.members)
        ]
        # A site of one group is left out whole by one member.
        self._trains = self._table.tensor(np.array([[len(own) > 0] for own in self._patients]))

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        """Returns the change in weights, the mean gradient if drift is corrected, and the loss."""
        require_shapes((self._model.broadcast_size,), broadcast=broadcast)
        network = self._network
        corrects_drift = self._model.corrects_drift
        size = network.size
        steps = network.plan.training.local_steps
        received = torch.tensor(broadcast, device=self._rows.device)
        zeros = partial(received.new_zeros, size)
        layers = network.layers(received[:size].clone())
        gradient = network.layers(zeros())
        momentum, variance, drift = (
            received.new_tensor(memory[name]) if memory else zeros()
            for name in ("momentum", "variance", "drift")
        )
        correction = received[size:] - drift if corrects_drift else None
        loss = self._out_of_fold_loss(layers)
        drift.zero_()
        count = received.new_tensor(float(round_index * steps))
        for step, rows in enumerate(self._draw_rows(steps, rng), start=round_index * steps):
            weight = self._trains / rows.shape[1]
            uses = network.backward(layers, self._table, self._rows, rows, rng, weight)
            gradient.store_gradient(uses)
            if correction is not None:
                drift.add_(gradient.flat, alpha=1 / steps)
                gradient.flat += correction
            if network.ridge:
                for name, weight in layers.weight.items():
                    gradient.weight[name].add_(weight, alpha=network.ridge)
            adamw(
                [layers.flat], [gradient.flat], [momentum], [variance], [], [count],
                fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.99, eps=1e-8,
                lr=network.learning_rate * self._schedule(step), weight_decay=network.weight_decay,
            )  # fmt: skip
        parts = [layers.flat - received[:size], *([drift] if corrects_drift else []), loss]
        memory = {
            "momentum": momentum.numpy(force=True),
            "variance": variance.numpy(force=True),
            "drift": drift.numpy(force=True),
        }
        return Update(torch.cat(parts).mul_(self._rows.share).numpy(force=True), memory)

    def _draw_rows(self, steps: int, rng: np.random.Generator) -> Array:
        """[steps, members, batch]: about one pass over the patients."""
        batch = int(np.clip(math.ceil(max(map(len, self._patients)) / steps), *_BATCH_RANGE))
        drawn = [
            np.resize(rng.permutation(patients), (steps, batch)) for patients in self._patients
        ]
        return self._sampler.rows_of(np.stack(drawn, axis=1), rng)

    def _schedule(self, step: int) -> float:
        """A linear warm-up, then a cosine."""
        training = self._network.plan.training
        progress = (step + 1) / (training.rounds * training.local_steps)
        return min(1.0, progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2

    def _out_of_fold_loss(self, layers: Layers) -> Tensor:
        """The mean detection loss of each member on the patients that it leaves out."""
        held = [
            np.flatnonzero(self._rows.inner_fold == member)
            for member in range(self._network.members)
        ]
        held = [rows[:: 1 + len(rows) // _MAX_VALIDATION_ROWS] for rows in held]
        counts = np.array([len(rows) for rows in held])
        padded = np.stack([np.pad(rows, (0, int(counts.max()) - len(rows))) for rows in held])
        # Under the same balancing masks each round, or stopping would favour a model that leaks.
        batch = self._table.for_training(
            padded, self._rows.cancer[padded], (0, 0), np.random.default_rng(0)
        )
        offset = self._network.best_guess(self._table.tensor(self._rows.offset[padded]))
        logit = self._network.forward(layers, batch).logit + offset
        cancer = self._table.tensor(self._rows.cancer[padded].astype(np.float32))
        losses = self._network.detection_losses(logit, cancer)
        return losses[self._table.tensor(np.arange(counts.max()) < counts[:, None])].mean()[None]
