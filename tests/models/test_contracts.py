"""What every model in the catalogue must do."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from oncofusion.models import declaration_of, model_names
from oncofusion.models.build import build_model
from oncofusion.models.names import ModelName
from oncofusion.models.trees.table import MARKER, MEMBER, VALUES, leaf_sums
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import digest_of
from oncofusion_client.data.folder import read_cohort

ABLATIONS = declaration_of(ModelName("oncofusion")).ablations
pytestmark = pytest.mark.xdist_group("models")
every_model = pytest.mark.parametrize(
    "name", [*model_names(), *(f"oncofusion:{variant}" for variant in (*ABLATIONS, "only=protein"))]
)


def cut_short(weights):
    if isinstance(weights, dict):
        return {name: cut_short(part) for name, part in weights.items()}
    return weights.ravel()[:-1]


@every_model
def test_scores_are_finite_useful_and_independent_of_other_samples(name, federation):
    (model, weights), test = federation.trained(name), federation.test
    scores = model.score(weights, test.inputs)
    assert scores.logit.shape == (3, len(test.cancer))
    assert roc_auc_score(test.cancer, scores.logit.mean(axis=0)) > 0.6
    np.testing.assert_allclose(
        model.score(weights, test.inputs[7:8]).logit, scores.logit[:, 7:8], atol=1e-5
    )
    assert not scores.origin[:, test.inputs.possible == 0].any()
    assert not scores.origin.any() or np.allclose(scores.origin.sum(axis=2), 1, atol=1e-5)
    empty = replace(test.inputs[:2], scores=[part[:2] * np.nan for part in test.inputs.scores])
    assert np.isfinite(model.score(weights, empty).logit).all()
    assert model.accepts(weights) and not model.accepts(cut_short(weights))


@pytest.mark.parametrize("name", ["random_forest", "xgboost", "lightgbm"])
def test_every_leaf_holds_a_group(name, federation):
    model, rows = federation.trained(name)[0], federation.sites[3]
    site = model.learner(rows)
    nodes = model.nodes(site.update(np.zeros(0, "f4"), {}, 0, np.random.default_rng(0)).trees)
    roots = [*np.flatnonzero(nodes[:, MEMBER] >= 0), len(nodes)]
    for start, end in pairwise(roots):
        tree = np.column_stack([nodes[start:end, :VALUES], np.arange(end - start)])
        member = int(tree[0, MEMBER])
        leaves = leaf_sums(tree, site.bins[site.of_member[member]], 3)[member, :, 0]
        sizes = np.unique(leaves, return_counts=True)[1]
        assert len(sizes) == (tree[:, MARKER] < 0).sum() > 1 and sizes.min() >= 5


@pytest.mark.parametrize("name", ["cdai", "stacking"])
def test_a_program_goes_on_after_a_restart_in_any_round(name, federation):
    model, weights = federation.trained(name)

    class Forgetful:
        def __getattr__(self, key):
            model._live = None
            return getattr(model, key)

    assert digest_of(federation.train(Forgetful(), federation.sites)) == digest_of(weights)


@pytest.fixture(params=["oncofusion", "logistic"])
def trained(request, baseline, consortium):
    released = baseline.model
    cohort = read_cohort(consortium / "synthetic-a")
    model = build_model(request.param, released.plan, released.recipe)
    weights = released.predictors[request.param].weights
    if request.param == "oncofusion":
        model, weights = model.models["network"], weights["network"]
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
    batch = model.table(inputs).as_they_are(rows)
    targets = (
        torch.tensor(cohort.cancer[rows], dtype=torch.float32),
        torch.zeros(rows.shape).long(),
        torch.ones(rows.shape),
    )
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
