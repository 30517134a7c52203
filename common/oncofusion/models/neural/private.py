"""DP-SGD. In each step, sites add noise to sums of clipped gradients, and the weights move.

The steps run across sites, one in each round, or all at a site that trains a model of its own.
"""

from collections.abc import Sequence

import numpy as np
import torch

from oncofusion.models.layers import Use, initial_weights
from oncofusion.models.network import Network, NetworkModel
from oncofusion.models.protocol import Memory, State, TrainingRows, Update
from oncofusion.record import Array, require_shapes

MOMENTUM = 0.5  # low, since there are only a few dozen steps
_ROWS_AT_ONCE = 2048
_MIN_SHARE_OF_TERMS = 0.05
_MOST_UNDERFLOW = 1e-28  # ten billion squares, each under the smallest normal float


class Private(NetworkModel):
    def __init__(self, network: Network, noise: float = 0) -> None:
        """`noise` is that of a weight's mean gradient, once it is averaged over all the steps."""
        super().__init__(network)
        self.noise = noise
        self._step_sizes: Array | np.float32 = np.float32(network.plan.training.learning_rate)

    def start(self, rng: np.random.Generator) -> State:
        weights = initial_weights(self.network.shapes, self.network.members, rng)
        return {"weights": weights, "velocity": 0 * weights, "average": weights}

    def broadcast(self, state: State, round_index: int) -> Array:
        return state["weights"]

    def update_size(self, state: State, round_index: int) -> int:
        return self.network.size

    def learner(self, rows: TrainingRows) -> ClippedGradients:
        return ClippedGradients(self, rows)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        """`total` is the noised mean gradient. Averaging the later weights averages out noise."""
        velocity = MOMENTUM * state["velocity"] + total
        weights = state["weights"] - self._step_sizes * velocity
        averaged = max(1, round_index + 1 - self.rounds // 2)
        average = state["average"] + (weights - state["average"]) / averaged
        return {"weights": weights, "velocity": velocity, "average": average}

    def weights(self, state: State) -> Array:
        return state["average"]


class ClippedGradients:
    """Exact sums, which one patient moves by at most 1 per member. The gate adds the noise."""

    def __init__(self, model: Private, rows: TrainingRows) -> None:
        self._network = model.network
        self._rows = rows
        self._table = model.network.table(rows.inputs)
        self._sampler = rows.sampler()

    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        return Update(self._sum(broadcast, None, rng), {})

    def _sum(
        self, weights: Array, emphasis: torch.Tensor | None, rng: np.random.Generator
    ) -> Array:
        """`emphasis` is [inputs, 1], and scales each input's gradient before it is clipped."""
        network = self._network
        require_shapes((network.size,), weights=weights)
        privacy = network.plan.required_privacy
        layers = network.layers(torch.tensor(weights))
        gradient = network.layers(torch.empty(network.size))
        patients, drawn = self._draw_patients(privacy.sample_rate, rng)
        total = np.zeros(network.size, np.float32)
        for start in range(0, patients.shape[1], _ROWS_AT_ONCE):
            span = slice(start, start + _ROWS_AT_ONCE)
            rows = self._sampler.rows_of(patients[:, span], rng)
            weight = torch.from_numpy(drawn[:, span] / np.float32(privacy.clip_norm))
            uses = network.backward(layers, self._table, self._rows, rows, rng, weight)
            if emphasis is not None:
                uses = [Use(use.name, use.inputs * emphasis, use.outputs) for use in uses]
            gradient.store_gradient(clipped(uses, rows.shape[1]))
            total += gradient.flat.numpy()
        return total

    def _draw_patients(self, rate: float, rng: np.random.Generator) -> tuple[Array, Array]:
        """Poisson sampling. Both are [members, most drawn]; the second is False on padding."""
        pools = map(self._sampler.patients_of, range(self._network.members))
        batches = [pool[rng.random(len(pool)) < rate] for pool in pools]
        drawn = np.arange(max(map(len, batches))) < np.array([[len(batch)] for batch in batches])
        patients = np.zeros(drawn.shape, np.intp)
        patients[drawn] = np.concatenate(batches)
        return patients, drawn


def clipped(uses: list[Use], samples: int) -> list[Use]:
    """Scale each sample's gradient to a norm of at most 1, without forming it.

    A layer's gradient is a sum over tokens of outer products, so its squared norm is the inner
    product of two small Gram matrices. One backward pass then serves (Bu et al., 2023).
    """
    squares, magnitude = torch.zeros(2, len(uses[0].inputs), samples)
    grams: dict[object, torch.Tensor] = {}  # layers that read the same inputs share one
    for use in uses:
        key = (use.inputs.data_ptr(), use.inputs.shape, use.inputs.stride())
        if key not in grams:
            grams[key] = _gram(use.inputs, samples) + 1  # the bias is an input of one
        terms = grams[key] * _gram(use.outputs, samples)
        squares += terms.sum(dim=(1, 2))
        if terms.shape[1] > 1:
            magnitude += terms.abs().sum(dim=(1, 2))
    # Terms of both signs can cancel to rounding error, which must never pass for a small norm.
    squares = torch.maximum(squares, _MIN_SHARE_OF_TERMS * magnitude)
    # Nor may outputs whose squares underflow, beside inputs that are huge.
    largest = torch.cat([gram.flatten(1, 2) for gram in grams.values()], dim=1).amax(dim=1)
    squares.add_(largest, alpha=_MOST_UNDERFLOW)
    factor = squares.clamp(min=1).rsqrt()
    if not squares.isfinite().all():  # an overflow must not let one patient spoil the sum
        factor = factor.nan_to_num(0)
        uses = [
            Use(use.name, use.inputs.nan_to_num(0, 0, 0), use.outputs.nan_to_num(0, 0, 0))
            for use in uses
        ]
    return [
        Use(
            use.name,
            use.inputs,
            (use.outputs.unflatten(2, (-1, samples)) * factor[:, None, None]).flatten(2),
        )
        for use in uses
    ]


def _gram(values: torch.Tensor, samples: int) -> torch.Tensor:
    """[members, width, tokens * samples] to [members, tokens, tokens, samples]."""
    if values.shape[2] == samples:
        return (values * values).sum(dim=1)[:, None, None]
    tokens = values.unflatten(2, (-1, samples))
    return (tokens.unsqueeze(2) * tokens.unsqueeze(3)).sum(dim=1)
