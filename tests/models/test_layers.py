"""Networks that use their layers in unusual ways, as add-ons may, against autograd."""

import numpy as np
import pytest
import torch

from oncofusion.errors import OncoFusionError
from oncofusion.models.layers import Dense, Layers, buffer_size
from oncofusion.models.neural.private import clipped

SHAPES = {"in": Dense(4, 4), "again": Dense(4, 4), "narrow": Dense(1, 4), "out": Dense(4, 1)}
SAMPLES = 12


def twice(layers, x):
    return layers("out", layers("again", layers("again", layers("in", x).tanh()).tanh()))


def unused_output(layers, x):
    layers("again", x)
    return layers("out", layers("in", x).tanh())


def part_of_an_input(layers, x):
    return layers("out", layers("narrow", x[:, :1]) + layers("in", x))


def problem():
    rng = np.random.default_rng(0)
    weights = torch.tensor(rng.normal(size=buffer_size(SHAPES, 1)), dtype=torch.float32)
    return weights, torch.tensor(3 * rng.normal(size=(1, 4, SAMPLES)), dtype=torch.float32)


def recorded(forward, weights, x):
    layers = Layers(SHAPES, 1, weights)
    layers.tape = []
    return layers.backward(forward(layers, x).sum())


def stored(uses):
    gradient = Layers(SHAPES, 1, torch.full([buffer_size(SHAPES, 1)], 7.0))
    gradient.store_gradient(uses)
    return gradient.flat


@pytest.mark.parametrize("forward", [twice, unused_output, part_of_an_input])
def test_gradients_and_their_clipped_sum(forward):
    weights, x = problem()
    flat = weights.clone().requires_grad_()
    each = torch.stack(
        [
            torch.autograd.grad(forward(Layers(SHAPES, 1, flat), x[..., [at]]).sum(), flat)[0]
            for at in range(SAMPLES)
        ]
    )
    uses = recorded(forward, weights, x)
    torch.testing.assert_close(stored(uses), each.sum(dim=0), atol=1e-4, rtol=1e-4)
    bounded = each / each.norm(dim=1, keepdim=True).clamp(min=1)
    torch.testing.assert_close(
        stored(clipped(uses, SAMPLES)), bounded.sum(dim=0), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda layers, x: layers("out", layers("again", layers("in", x)).relu_()), "in place"),
        (lambda layers, x: layers("out", layers.weight["in"] @ x), "weights directly"),
    ],
)
def test_what_cannot_be_recorded_is_refused(forward, cause):
    with pytest.raises(OncoFusionError, match=cause):
        recorded(forward, *problem())
