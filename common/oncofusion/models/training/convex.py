"""Fitting a network of one layer to its optimum, from gradients over all the sites' patients.

The result is that of the pooled rows, however they are spread over sites, and no early stop is
needed. Detection and origin are separate problems for each member.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from oncofusion.models.batches import Batch
from oncofusion.models.combinations import as_part, part_of
from oncofusion.models.network import Network, NetworkModel
from oncofusion.models.protocol import Memory, State, TrainingRows, Update
from oncofusion.models.training import lbfgs
from oncofusion.record import Array, require_shapes

_HEADS = {"detection": slice(0, 1), "origin": slice(1, None)}  # of the layer's outputs
_UNIT = 32  # sums travel in this unit, so that a large site's fit the secure sum's range
_MOST_LOSS = 30  # of one patient, likewise
_NEGLIGIBLE_GAIN = 0.01  # in the summed loss; sampling error alone is about 1 per weight
_LEAST_ROUNDS = 4  # before which the expected gain knows too little of the curvature
_ROWS_AT_ONCE = 2048


class Convex(NetworkModel):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        [layer] = network.shapes.values()
        self._shape = (network.members, layer.outputs, layer.inputs)

    def start(self, rng: np.random.Generator) -> State:
        table = self._as_table(np.zeros(self.network.size))
        table[:, 0, -1] = logit(self.network.recipe.prevalence or 0.5)
        state: State = {"losses": np.zeros(0)}
        for head, outputs in _HEADS.items():
            state |= as_part(lbfgs.start(_by_member(table[:, outputs])), head)
        return state

    def broadcast(self, state: State, round_index: int) -> Array | None:
        if round_index >= _LEAST_ROUNDS:
            gain = max(part_of(state, head)["expected_gain"].max() for head in _HEADS)
            if gain * self.network.recipe.patients < _NEGLIGIBLE_GAIN:
                return None
        return self._as_flat(state, "trial")

    def update_size(self, state: State, round_index: int) -> int:
        return self.network.size + len(_HEADS) * self.network.members + 1

    def learner(self, rows: TrainingRows) -> "WholeGradients":
        return WholeGradients(self.network, rows)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        network, total = self.network, total.astype(np.float64) * _UNIT
        losses = total[network.size : -1].reshape(len(_HEADS), -1)
        weights = self._as_table(self._as_flat(state, "trial"))
        weights[..., -1] = 0  # the intercepts have no penalty
        gradient = self._as_table(total[: network.size]) + network.ridge * weights
        following: State = {"losses": np.append(state["losses"], total[-1])}
        for (head, outputs), loss in zip(_HEADS.items(), losses, strict=True):
            penalty = network.ridge / 2 * np.square(weights[:, outputs]).sum(axis=(1, 2))
            moved = lbfgs.advance(
                part_of(state, head),
                loss + penalty,
                _by_member(gradient[:, outputs]),
                first_step=1 / weights.shape[2],  # inputs have a variance of at most 1
            )
            following |= as_part(moved, head)
        return following

    def weights(self, state: State) -> Array:
        reached = self._as_flat(state, "point")
        moved = self._as_table(reached)[:, 0, :-1].any()
        return reached if moved else self._as_flat(state, "trial")

    def _as_table(self, flat: Array) -> Array:
        """[members, outputs, inputs + 1], with the intercept last."""
        weights, intercepts = np.split(flat.astype(np.float64), [np.prod(self._shape)])
        return np.dstack([weights.reshape(self._shape), intercepts.reshape(self._shape[:2])])

    def _as_flat(self, state: State, key: str) -> Array:
        members, _, inputs = self._shape
        parts = np.hstack([part_of(state, head)[key] for head in _HEADS])
        table = parts.reshape(members, -1, inputs + 1)
        return np.append(table[..., :-1], table[..., -1]).astype(np.float32)


def _by_member(table: Array) -> Array:
    return table.reshape(len(table), table[0].size)


class _Chunk(NamedTuple):
    batch: Batch
    cancer: Tensor
    origin: Tensor
    weights: Tensor  # [3, members, samples]: of the detection, origin and out-of-fold losses


class WholeGradients:
    def __init__(self, network: Network, rows: TrainingRows) -> None:
        self._network, self._table = network, network.table(rows.inputs, rows.device)
        members, rng = network.members, rows.secret_stream()
        held = rows.inner_fold == np.arange(members)[:, None]
        mean = rows.sample_weights() / network.recipe.patients
        # With every member's own noise, no difference of two sums can isolate a few patients.
        noised = mean * rows.secret_weights(members, rng) * members / max(1, members - 1)
        origin = rows.origins_of_groups(network.plan.minimum_group_size)
        self._chunks: list[_Chunk] = []
        for start in range(0, len(rows.cancer), _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            index = np.tile(np.arange(len(rows.cancer))[span], (members, 1))
            # Origins need no out-of-fold scores, so no member leaves a patient out of them.
            weights = np.stack([(noised * ~held)[:, span], noised[:, span], (mean * held)[:, span]])
            chunk = _Chunk(
                self._table.for_training(index, rows.cancer[index], (0, 0), rng),
                self._table.tensor(rows.cancer[index].astype(np.float32)),
                self._table.tensor(origin[index]),
                self._table.tensor(weights.astype(np.float32)),
            )
            self._chunks.append(chunk)

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        """Returns the gradient, each member's two losses, and the out-of-fold loss."""
        network = self._network
        require_shapes((network.size,), broadcast=broadcast)
        layers = network.layers(self._table.tensor(broadcast.copy()))
        part = network.layers(torch.empty_like(layers.flat))
        gradient, totals = torch.zeros_like(layers.flat), layers.flat.new_zeros(3, network.members)
        for batch, cancer, origin, weights in self._chunks:
            layers.tape = []
            outputs = network.forward(layers, batch)
            detection = network.detection_losses(outputs.logit, cancer)
            losses = torch.stack(
                [detection, network.origin_losses(outputs, batch, origin), detection]
            )
            part.store_gradient(layers.backward((losses[:2] * weights[:2]).sum()))
            gradient += part.flat
            totals += (losses.detach().clamp(max=_MOST_LOSS) * weights).sum(dim=2)
        summed = torch.cat([gradient, totals[:2].flatten(), totals[2].sum()[None]])
        return Update((summed / _UNIT).numpy(force=True), {})
