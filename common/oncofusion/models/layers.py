"""Dense layers for a whole ensemble at once, as views of one flat buffer.

Activations are [members, width, samples]. With samples last, sums over the few modalities and
heads stay vectorised.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oncofusion.record import Array


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int
    gain: float = 1.0  # initial weights have standard deviation gain / sqrt(inputs)


@dataclass(frozen=True)
class Use:
    """One application of a layer, kept for its gradient."""

    name: str
    inputs: Tensor
    outputs: Tensor


def buffer_size(shapes: dict[str, Dense], members: int) -> int:
    return members * sum((shape.inputs + 1) * shape.outputs for shape in shapes.values())


class Layers:
    def __init__(self, shapes: dict[str, Dense], members: int, flat: Tensor) -> None:
        self.flat = flat
        self.weight: dict[str, Tensor] = {}  # [members, outputs, inputs]
        self.bias: dict[str, Tensor] = {}  # [members, outputs, 1]
        self.tape: list[Use] | None = None
        start = 0
        for name, shape in shapes.items():
            for views, columns in ((self.weight, shape.inputs), (self.bias, 1)):
                end = start + members * shape.outputs * columns
                views[name] = flat[start:end].view(members, shape.outputs, columns)
                start = end

    def __call__(self, name: str, inputs: Tensor) -> Tensor:
        outputs = torch.baddbmm(self.bias[name], self.weight[name], inputs)
        if self.tape is not None:
            self.tape.append(Use(name, inputs.detach(), outputs.requires_grad_()))
        return outputs

    def backward(self, loss: Tensor) -> list[Use]:
        """Each layer's inputs, with the gradient of `loss` at its outputs. Ends the recording."""
        tape, self.tape = self.tape or [], None
        slopes = torch.autograd.grad(loss, [use.outputs for use in tape])
        return [Use(use.name, use.inputs, slope) for use, slope in zip(tape, slopes, strict=True)]

    def store_gradient(self, uses: list[Use]) -> None:
        """Overwrite these layers with the gradient that `backward` described."""
        for use in uses:
            torch.bmm(use.outputs, use.inputs.mT, out=self.weight[use.name])
            torch.sum(use.outputs, dim=2, keepdim=True, out=self.bias[use.name])


def initial_weights(shapes: dict[str, Dense], members: int, rng: np.random.Generator) -> Array:
    layers = Layers(shapes, members, torch.zeros(buffer_size(shapes, members)))
    for name, shape in shapes.items():
        draws = rng.standard_normal(layers.weight[name].shape, np.float32)
        layers.weight[name].copy_(torch.from_numpy(draws * (shape.gain / math.sqrt(shape.inputs))))
    return layers.flat.numpy()
