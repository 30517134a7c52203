"""Normal scores and the kernel's features, against exact versions."""

import numpy as np
import pytest
from scipy.stats import norm, rankdata
from sklearn.metrics.pairwise import rbf_kernel

from oncofusion.models.neural.batches import scoring_batch
from oncofusion.models.neural.kernel import KernelFeatures
from oncofusion.preprocessing.fitting import normal_scoring
from oncofusion.preprocessing.points import Points

pytestmark = pytest.mark.xdist_group("models")


def test_normal_scores_follow_the_ranks_and_can_be_undone():
    values = np.sort(np.random.default_rng(0).lognormal(-1, 0.7, (3, 2000)), axis=1)
    values[2] = values[2].clip(np.quantile(values[2], 0.6))
    step = normal_scoring(Points(values[:, 20::40], np.ones((3, 50))))
    scores = step.apply(values.T, None)
    expected = norm.ppf((rankdata(values, axis=1) - 0.5) / 2000).T
    np.testing.assert_allclose(scores[30:-30, :2], expected[30:-30, :2], atol=0.15)
    assert np.abs(scores - expected).mean() < 0.03
    np.testing.assert_allclose(step.invert(scores), values.T, atol=1e-4)


def test_the_features_give_the_linear_plus_the_rbf_kernel(federation):
    recipe = federation.recipe
    inputs = federation.test.inputs
    inputs = inputs[~np.isnan(np.hstack(inputs.scores)).any(axis=1)][:60]
    inputs.quality[:] = 1
    weight = len(recipe.markers()) ** -0.5
    path = KernelFeatures(federation.plan, recipe).weighted_by(recipe.chosen() * weight)
    features = path.features(scoring_batch(recipe, inputs, path.encode(inputs))).numpy() / 8
    table = inputs.matrix() * weight
    expected = table @ table.T + rbf_kernel(table, gamma=0.5)
    assert np.abs(features.mT @ features - expected).mean() < 0.02  # of a kernel that is 1 at 0
