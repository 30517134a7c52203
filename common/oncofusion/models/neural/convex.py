"""Fitting a linear model to its optimum, from gradients over all the sites' patients.

The result is that of the pooled rows, however they are spread over sites, and no early stop is
needed. Detection is fitted under several penalties at once, and the out-of-fold loss picks one.

A table is [members, lines, features + 1], with the intercept last. Its lines are those of the
penalties, and then those of the origins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from oncofusion.disclosure.sums import secret_weights
from oncofusion.models import lbfgs
from oncofusion.models.network import LinearNetwork, NetworkModel, Outputs
from oncofusion.models.neural.batches import Batch
from oncofusion.models.protocol import Memory, State, TrainingRows, Update
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, require_shapes

_PENALTIES = 5  # tried at once, from the weakest to the strongest
_UNIT = 32  # sums travel in this unit, so that a large site's fit the secure sum's range
_MAX_LOSS = 30  # of one patient, likewise
_NEGLIGIBLE_GAIN = 0.01  # in the summed loss; sampling error alone is about 1 per weight
_MIN_ROUNDS = 4  # before which the expected gain knows too little of the curvature
_ROWS_AT_ONCE = 2048
_ROWS_WITH_KEPT_FEATURES = 2048  # a kernel's take 20 kB for each row and fold


class Convex(NetworkModel):
    def __init__(self, network: LinearNetwork) -> None:
        super().__init__(network)
        self._linear = network
        self._origins = len(network.recipe.origins)
        features = network.shapes["linear"].inputs
        self.shape = (network.members, _PENALTIES + self._origins, features + 1)
        self._ridges = np.append(network.penalties(_PENALTIES), [network.ridge] * self._origins)

    def start(self, rng: np.random.Generator) -> State:
        detection, origin = self._problems(np.zeros(self.shape))
        return {
            "detection": lbfgs.start(detection),
            "origin": lbfgs.start(origin),
            "out_of_fold": np.zeros(len(detection)),
            "losses": np.zeros(0),
        }

    def broadcast(self, state: State, round_index: int) -> Array | None:
        if round_index >= _MIN_ROUNDS:
            gain = max(state[head]["expected_gain"].max() for head in ("detection", "origin"))
            if gain * self.network.recipe.patients < _NEGLIGIBLE_GAIN:
                return None
        return self._table(state, "trial").ravel()

    def update_size(self, state: State, round_index: int) -> int:
        return int(np.prod(self.shape)) + self.network.members * (2 * _PENALTIES + 1)

    def learner(self, rows: TrainingRows) -> WholeGradients:
        return WholeGradients(self._linear, self.shape, rows)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        gradient, detection_loss, origin_loss, out_of_fold = self._parts(total)
        weights = self._table(state, "trial").astype(np.float64)
        weights[..., -1] = 0  # the intercepts have no penalty
        pull = self._ridges[:, None] * weights
        penalties = (pull * weights).sum(axis=2) / 2
        losses = (
            detection_loss + penalties[:, :_PENALTIES].ravel(),
            origin_loss + penalties[:, _PENALTIES:].sum(axis=1),
        )
        gradients = self._problems(gradient.reshape(self.shape) + pull)
        following: State = {}
        for head, loss, slope in zip(("detection", "origin"), losses, gradients, strict=True):
            # Features have a variance of at most about 1, so this first step cannot overshoot.
            moved = lbfgs.advance(state[head], loss, slope, 1 / self.shape[2])
            following[head] = moved
        kept = np.where(following["detection"]["improved"], out_of_fold, state["out_of_fold"])
        following["out_of_fold"] = kept
        following["losses"] = np.append(state["losses"], self._by_penalty(following).min())
        return following

    def weights(self, state: State) -> Array:
        best = int(np.argmin(self._by_penalty(state)))
        table = self._table(state, "point")
        if not table[:, best, :-1].any():  # the rounds ran out before any step was confirmed
            table = self._table(state, "trial")
        lean = self._linear.lean(1 - state["losses"][-1] / state["losses"][0])
        table[:, best] += lean * (table[:, min(best + 1, _PENALTIES - 1)] - table[:, best])
        table = table[:, [best, *range(_PENALTIES, self.shape[1])]]
        return np.append(table[..., :-1], table[..., -1])

    def first_line(self, total: Array) -> tuple[Array, Array]:
        """Its gradient, [members, features + 1], and its loss, [members], with no penalty."""
        gradient, detection_loss, *_ = self._parts(total)
        return gradient.reshape(self.shape)[:, 0], detection_loss[::_PENALTIES]

    def _parts(self, total: Array) -> list[Array]:
        members = self.network.members
        sizes = [int(np.prod(self.shape)), members * _PENALTIES, members]
        return np.split(total.astype(np.float64) * _UNIT, np.cumsum(sizes))

    def _by_penalty(self, state: State) -> Array:
        return state["out_of_fold"].reshape(-1, _PENALTIES).sum(axis=0)

    def _problems(self, table: Array) -> tuple[Array, Array]:
        """[problems, parameters]: each detection line, and each member's origins together."""
        members, _, width = self.shape
        detection = table[:, :_PENALTIES].reshape(members * _PENALTIES, width)
        return detection, table[:, _PENALTIES:].reshape(members, self._origins * width)

    def _table(self, state: State, key: str) -> Array:
        members, _, width = self.shape
        detection = state["detection"][key].reshape(members, _PENALTIES, width)
        origin = state["origin"][key].reshape(members, self._origins, width)
        return np.concatenate([detection, origin], axis=1, dtype=np.float32)


class _Chunk(NamedTuple):
    """Tensors are [members, samples]. The last three weigh each sample's loss."""

    batch: Batch
    features: Tensor | None  # None if they are made anew in each round
    offset: Tensor
    cancer: Tensor
    origin: Tensor
    in_detection: Tensor
    in_origin: Tensor
    out_of_fold: Tensor


class WholeGradients:
    def __init__(self, network: LinearNetwork, shape: tuple[int, ...], rows: TrainingRows) -> None:
        self._network = network
        self._shape = shape
        members = network.members
        minimum = network.plan.minimum_group_size
        secret = rows.secret_stream(type(network).__name__)
        held = rows.inner_fold == np.arange(members)[:, None]
        by_member = [
            rows.masked(network.recipe, secret).without_lone_values(~own, minimum, secret)
            for own in held
        ]
        mean = rows.sample_weights() / network.recipe.patients
        patient = np.unique(rows.patient, return_inverse=True)[1]
        noised = secret_weights((2, members, int(patient.max()) + 1), secret)[..., patient] * mean
        weights = np.array(
            [*(noised * ~held * members / max(1, members - 1)), mean * held], np.float32
        )
        self._device = rows.device
        self._chunks: list[_Chunk] = []
        for start in range(0, len(rows.cancer), _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            table = network.table(Inputs.join([own.inputs[span] for own in by_member]), rows.device)
            cancer = np.array([own.cancer[span] for own in by_member], np.float32)
            origin = np.array([own.origin[span] for own in by_member])
            batch = table.as_they_are(np.arange(cancer.size).reshape(cancer.shape))
            arrays = [cancer, origin, *weights[..., span]]
            features = network.features(batch) if start < _ROWS_WITH_KEPT_FEATURES else None
            offset = network.best_guess(table.tensor(rows.offset[span]))
            self._chunks.append(_Chunk(batch, features, offset, *map(table.tensor, arrays)))

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        """Returns the gradient, then the losses of detection, of origin, and out of fold."""
        require_shapes((int(np.prod(self._shape)),), broadcast=broadcast)
        table = torch.tensor(broadcast.reshape(self._shape), device=self._device)
        total = torch.stack([self._sums(table, chunk) for chunk in self._chunks]).sum(dim=0)
        return Update((total / _UNIT).numpy(force=True), {})

    def _sums(self, table: Tensor, chunk: _Chunk) -> Tensor:
        network = self._network
        features = network.features(chunk.batch) if chunk.features is None else chunk.features
        lines = torch.baddbmm(table[..., -1:], table[..., :-1], features).requires_grad_()
        logits = lines[:, :_PENALTIES] + chunk.offset
        detection = network.detection_losses(logits, chunk.cancer[:, None].expand_as(logits))
        outputs = Outputs(logits[:, 0], lines[:, _PENALTIES:])
        origin = network.origin_losses(outputs, chunk.batch, chunk.origin)
        loss = (detection * chunk.in_detection[:, None]).sum() + (origin * chunk.in_origin).sum()
        [slopes] = torch.autograd.grad(loss, lines)
        detection, origin = (part.detach().clamp(max=_MAX_LOSS) for part in (detection, origin))
        sums = [
            torch.cat([slopes @ features.mT, slopes.sum(dim=2, keepdim=True)], dim=2),
            detection @ chunk.in_detection[..., None],
            (origin * chunk.in_origin).sum(dim=1),
            detection @ chunk.out_of_fold[..., None],
        ]
        return torch.cat([part.flatten() for part in sums])
