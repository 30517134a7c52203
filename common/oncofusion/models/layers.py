"""Dense layers for a whole ensemble at once, as views of one flat buffer.

Activations are [members, width, samples]. With samples last, sums over the few modalities and
heads stay vectorised.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oncofusion.errors import OncoFusionError, some
from oncofusion.record import Array


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int
    gain: float = 1.0  # initial weights have standard deviation gain / sqrt(inputs)


class Use:
    """One application of a layer, kept for its gradient."""

    def __init__(self, name: str, inputs: Tensor, outputs: Tensor) -> None:
        self.name = name
        self.inputs = inputs
        self.outputs = outputs
        self._versions = (inputs._version, outputs._version)  # torch counts in-place operations

    @property
    def was_changed(self) -> bool:
        return self._versions != (self.inputs._version, self.outputs._version)


def buffer_size(shapes: dict[str, Dense], members: int) -> int:
    return members * sum((shape.inputs + 1) * shape.outputs for shape in shapes.values())


class Layers:
    def __init__(self, shapes: dict[str, Dense], members: int, flat: Tensor) -> None:
        self.flat = flat
        self._weight: dict[str, Tensor] = {}
        self._bias: dict[str, Tensor] = {}
        self.tape: list[Use] | None = None
        start = 0
        for name, shape in shapes.items():
            for views, columns in ((self._weight, shape.inputs), (self._bias, 1)):
                end = start + members * shape.outputs * columns
                views[name] = flat[start:end].view(members, shape.outputs, columns)
                start = end

    @property
    def weight(self) -> dict[str, Tensor]:
        """Each layer's [members, outputs, inputs]."""
        self._require_no_recording()
        return self._weight

    @property
    def bias(self) -> dict[str, Tensor]:
        """Each layer's [members, outputs, 1]."""
        self._require_no_recording()
        return self._bias

    def __call__(self, name: str, inputs: Tensor) -> Tensor:
        outputs = torch.baddbmm(self._bias[name], self._weight[name], inputs)
        if self.tape is not None:
            self.tape.append(Use(name, inputs.detach(), outputs.requires_grad_()))
        return outputs

    def backward(self, loss: Tensor) -> list[Use]:
        """Each layer's inputs, with the gradient of `loss` at its outputs. Ends the recording.

        A layer that was applied several times gets one entry, with a token for each application.
        """
        tape = self.tape or []
        self.tape = None
        if changed := [use.name for use in tape if use.was_changed]:
            raise OncoFusionError(
                f"The network changes the input or output of {some(changed)} in place, which would "
                "give a wrong gradient. Write `x = x.relu()`, not `x.relu_()`, and `x = x + y`."
            )
        slopes = torch.autograd.grad(loss, [use.outputs for use in tape], materialize_grads=True)
        by_layer: dict[str, list[Use]] = {}
        for use, slope in zip(tape, slopes, strict=True):
            by_layer.setdefault(use.name, []).append(Use(use.name, use.inputs, slope))
        return [_joined(uses) for uses in by_layer.values()]

    def store_gradient(self, uses: list[Use]) -> None:
        """Overwrite these layers with the gradient that `backward` described."""
        for use in uses:
            torch.bmm(use.outputs, use.inputs.mT, out=self._weight[use.name])
            torch.sum(use.outputs, dim=2, keepdim=True, out=self._bias[use.name])
        for unused in self._weight.keys() - {use.name for use in uses}:
            self._weight[unused].zero_()
            self._bias[unused].zero_()

    def _require_no_recording(self) -> None:
        if self.tape is not None:
            raise OncoFusionError(
                "The network reads a layer's weights directly, which would give a wrong gradient. "
                "Apply the layer with `layers(name, inputs)`, as often as needed."
            )


def _joined(uses: list[Use]) -> Use:
    if len(uses) == 1:
        return uses[0]
    inputs = torch.cat([use.inputs for use in uses], dim=2)
    outputs = torch.cat([use.outputs for use in uses], dim=2)
    return Use(uses[0].name, inputs, outputs)


def initial_weights(shapes: dict[str, Dense], members: int, rng: np.random.Generator) -> Array:
    layers = Layers(shapes, members, torch.zeros(buffer_size(shapes, members)))
    for name, shape in shapes.items():
        draws = rng.standard_normal(layers.weight[name].shape, np.float32)
        layers.weight[name].copy_(torch.from_numpy(draws * (shape.gain / math.sqrt(shape.inputs))))
    return layers.flat.numpy()
