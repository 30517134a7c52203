"""What every model in the catalogue must do."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from oncofusion.features.recipe import Inputs, Recipe
from oncofusion.models import model_names
from oncofusion.models.batches import Table
from oncofusion.models.build import build_model
from oncofusion_client.data.folder import read_cohort


@pytest.fixture(params=model_names())
def trained(request, baseline, consortium):
    released = baseline.model
    cohort = read_cohort(consortium / "synthetic-a")
    model = build_model(request.param, released.plan, released.recipe)
    weights = released.predictors[request.param].weights
    return model, weights, released.recipe.apply(cohort.measurements), cohort


def test_an_absent_modality_has_no_influence(trained):
    model, weights, inputs, _ = trained
    scores = [np.full_like(inputs.scores[0], np.nan), *inputs.scores[1:]]
    absent = replace(inputs, scores=scores)
    before = model.score(weights, absent)

    layers = model.network.layers(torch.tensor(weights))
    for name, weight in layers.weight.items():
        if name.endswith(" 0"):
            weight.normal_(0, 3)
            layers.bias[name].normal_(0, 3)
        elif name == "linear":
            weight[:, :, : scores[0].shape[1]].normal_(0, 3)
    other_quality = absent.quality * [0.1, 1, 1]
    after = model.score(layers.flat.numpy(), replace(absent, quality=other_quality.astype("f4")))
    assert not np.array_equal(layers.flat.numpy(), weights)
    np.testing.assert_array_equal(after.logit, before.logit)
    np.testing.assert_array_equal(after.origin, before.origin)


def test_a_sample_is_scored_alone(trained):
    model, weights, inputs, _ = trained
    together = model.score(weights, inputs).logit[:, 7:8]
    np.testing.assert_allclose(model.score(weights, inputs[7:8]).logit, together, atol=1e-4)


def test_origins_that_sex_rules_out_get_no_probability(trained):
    model, weights, inputs, cohort = trained
    origin = model.score(weights, inputs).origin
    ovary, male = model.network.recipe.origins.index("Ovary"), cohort.measurements.sex == "male"
    assert (origin[:, male, ovary] == 0).all()
    assert (origin[:, ~male, ovary] > 0).all()
    np.testing.assert_allclose(origin.sum(axis=2), 1, atol=1e-5)


def test_the_stacked_gradient_matches_autograd(trained):
    model, weights, inputs, cohort = trained
    model = model.network
    rows = np.arange(16 * model.members).reshape(model.members, 16)
    batch = Table(model.recipe, inputs, model.encode(inputs)).for_scoring(rows)
    targets = torch.tensor(cohort.cancer[rows], dtype=torch.float32), torch.zeros(rows.shape).long()
    flat = torch.tensor(weights, requires_grad=True)
    model.losses(model.layers(flat), batch, *targets).sum().backward()

    layers, gradient = model.layers(torch.tensor(weights)), model.layers(torch.zeros(len(weights)))
    layers.tape = []
    gradient.store_gradient(layers.backward(model.losses(layers, batch, *targets).sum()))
    torch.testing.assert_close(gradient.flat, flat.grad, atol=1e-4, rtol=1e-4)


def test_poor_quality_lowers_a_modalitys_influence(baseline, consortium):
    released = baseline.model
    recipe: Recipe = released.recipe
    inputs: Inputs = recipe.apply(read_cohort(consortium / "synthetic-a").measurements)
    model = build_model("oncofusion", released.plan, recipe)

    def influence(quality):
        base = replace(
            inputs, quality=(np.ones_like(inputs.quality) * [quality, 1, 1]).astype("f4")
        )
        raised = replace(base, scores=[base.scores[0] + 2, *base.scores[1:]])
        low, high = (
            model.score(released.predictors["oncofusion"].weights, x) for x in (base, raised)
        )
        return np.median(np.abs(high.logit - low.logit))

    assert influence(0.02) < influence(1) / 3
