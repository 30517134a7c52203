"""Clipped gradient sums, against Opacus and against one patient at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer

from oncofusion.models.layers import Use
from oncofusion.models.neural.private import clipped
from oncofusion.study.plan import Plan
from support.opacus_twin import Twin, arguments, random_problem


def plan_of(model="oncofusion", bins=0, rate=1.0, clip=1.0, members=1):
    privacy = {"sample_rate": rate, "clip_norm": clip}
    tables = {
        "features": {"bins": bins},
        "training": {"members": members},
        "network": {"paths": "network"},
    }
    return Plan.model_validate({"models": [model], "privacy": privacy, **tables})


def clipped_sum(model, weights, rows, seed=0):
    """With the same emphasis on every feature of a linear model, as Opacus has."""
    sent = np.ones_like(model.broadcast(model.start(np.random.default_rng(0)), 0))
    sent[: len(weights)] = weights
    return model.learner(rows).update(sent, {}, 0, np.random.default_rng(seed))[0]


@pytest.mark.filterwarnings("ignore:Full backward hook")
@settings(max_examples=30)
@given(
    st.sampled_from(["oncofusion", "logistic"]),
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.integers(1, 20),
    st.sampled_from([0, 3]),
    st.sampled_from([0.0, 0.4]),
    st.sampled_from([0.3, 3.0]),
)
def test_sums_match_opacus_and_a_loop(name, markers, samples, bins, absent, clip):
    rng = np.random.default_rng(samples)
    model, weights, rows = random_problem(
        plan_of(name, bins, clip=clip), markers, samples, rng, absent
    )
    found, table = clipped_sum(model, weights, rows) * clip, model.network.table(rows.inputs)

    twin, looped = Twin(model.network, weights), 0
    for row in range(samples):
        loss = twin(*arguments(table, rows, np.array([row]))).sum()
        gradient = torch.cat(
            [part.flatten() for part in torch.autograd.grad(loss, [*twin.parameters()])]
        )
        looped += gradient * min(1, clip / gradient.norm())
    np.testing.assert_allclose(found, looped, atol=1e-5)

    optimiser = DPOptimizer(
        torch.optim.SGD(twin.parameters(), lr=0),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=1,
    )
    hooked = GradSampleModule(twin, loss_reduction="sum", strict=False)
    hooked(*arguments(table, rows, np.arange(samples))).sum().backward()
    optimiser.clip_and_accumulate()
    expected = torch.cat([part.summed_grad.flatten() for part in twin.parameters()])
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e30])
def test_a_patient_with_many_samples_counts_once_whatever_the_weights(scale):
    model, weights, rows = random_problem(plan_of(members=3), [5, 5], 30, np.random.default_rng(0))
    total = clipped_sum(model, weights * np.float32(scale), replace(rows, patient=rows.patient * 0))
    layers = model.network.layers(torch.tensor(total))
    squares = sum(
        (part**2).sum(dim=(1, 2)) for part in [*layers.weight.values(), *layers.bias.values()]
    )
    assert (squares <= 1 + 1e-5).all()
    assert scale > 1 or (squares > 0.1).all()


def test_batches_are_poisson_and_may_be_empty():
    model, weights, rows = random_problem(
        plan_of("logistic", rate=0.05, clip=1e-3), [4], 40, np.random.default_rng(0)
    )
    alike = replace(
        rows, inputs=rows.inputs[0 * rows.patient], cancer=0 * rows.cancer, origin=0 * rows.origin
    )
    sizes = np.rint(
        [np.linalg.norm(clipped_sum(model, weights, alike, seed)) for seed in range(1500)]
    )
    assert (sizes.mean(), sizes.var(), (sizes == 0).mean()) == pytest.approx(
        (2, 1.9, 0.95**40), rel=0.15
    )


@pytest.mark.parametrize("offset", [1e3, 1e5, 1e7])
def test_terms_that_cancel_cannot_hide_a_large_gradient(offset):
    rng = np.random.default_rng(0)
    inputs = torch.tensor(offset + 300 * rng.normal(size=(1, 8, 3, 50)), dtype=torch.float32)
    slopes = torch.tensor(rng.normal(size=(1, 1, 3, 50)), dtype=torch.float32)
    slopes -= slopes.mean(dim=2, keepdim=True)
    [use] = clipped([Use("score", inputs.flatten(2), slopes.flatten(2))], 50)
    each = (inputs.double() * use.outputs.view(slopes.shape)).sum(dim=2)
    assert each.norm(dim=1).max() <= 1 + 1e-4


@pytest.mark.parametrize("emphasis", [0, 3, 1e30])
def test_no_emphasis_lets_a_patient_pass_the_clip(emphasis):
    rng = np.random.default_rng(0)
    model, weights, rows = random_problem(Plan(privacy={}), [5, 5], 1, rng)
    sent = np.append(weights, np.full(20, emphasis, np.float32))
    assert np.linalg.norm(model.learner(rows).update(sent, {}, 0, rng).summed) <= 1 + 1e-5


def test_outputs_that_underflow_cannot_hide_a_large_gradient():
    inputs, slopes = torch.full((1, 1, 1), 1.8e19), torch.full((1, 2500, 1), 1e-23)
    [use] = clipped([Use("linear", inputs, slopes * 1e4)], 1)
    assert (inputs.double() * use.outputs).norm() <= 1
