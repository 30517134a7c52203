import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Figure, Tally
from oncofusion.stats.meta import random_effects
from oncofusion.stats.roc import average_precision, exact_auroc
from oncofusion_client.release.scores import histogram

tied_scores = st.lists(st.integers(-5, 5), min_size=2, max_size=40).map(np.array)


@given(tied_scores, tied_scores)
def test_areas_and_variance_match_naive_versions(cancers, controls):
    scores = np.concatenate([cancers, controls]).astype(float)
    label = np.repeat([1, 0], [len(cancers), len(controls)])
    figure = exact_auroc(scores, label, np.arange(len(label)))
    wins = (cancers[:, None] > controls) + 0.5 * (cancers[:, None] == controls)
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert figure.value == pytest.approx(roc_auc_score(label, scores))
    assert figure.variance == pytest.approx(variance, abs=1e-12)
    precision = average_precision(Distribution.of(cancers), Distribution.of(controls), len(cancers))
    assert precision.value == pytest.approx(average_precision_score(label, scores))


@given(st.integers(0, 50), st.integers(1, 50))
def test_proportions_get_wilsons_interval(yes, no):
    values = np.repeat([1.0, 0.0], [yes, no])
    found = Tally.of(values, np.arange(len(values))).figure().wilson_interval()
    expected = binomtest(yes, yes + no).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-9)


@given(tied_scores, tied_scores)
def test_tallies_add(first, second):
    values = (np.concatenate([first, second]) + 5) / 10
    patient = np.concatenate([np.arange(len(first)) // 2, 100 + np.arange(len(second)) // 3])
    parts = [Tally.of(values[rows], patient[rows]) for rows in (patient < 100, patient >= 100)]
    assert dict(parts[0] + parts[1]) == pytest.approx(dict(Tally.of(values, patient)))


def test_copies_of_a_sample_do_not_narrow_an_interval():
    rng = np.random.default_rng(0)
    label = np.arange(200) % 2
    scores, patient = rng.normal(label), np.arange(200)
    once = exact_auroc(scores, label, patient)
    thrice = exact_auroc(*(np.repeat(part, 3) for part in (scores, label, patient)))
    assert dict(thrice) == pytest.approx(dict(once))


def test_platt_scaling_matches_logistic_regression():
    rng = np.random.default_rng(0)
    label = (rng.random(20_000) < 0.3).astype(int)
    scores = 3 * rng.normal(1.5 * label) + 1
    found = calibrate(Distribution.of(scores[label == 1]), Distribution.of(scores[label == 0]))
    expected = LogisticRegression(C=1e9).fit(scores[:, None], label)
    assert found.slope == pytest.approx(expected.coef_.item(), rel=0.01)
    assert found.intercept == pytest.approx(expected.intercept_.item(), rel=0.01)


def test_thresholds_from_histograms_keep_their_specificity_on_new_controls():
    rng = np.random.default_rng(0)
    cancers, reached = Distribution.of(rng.normal(2, 1, 100)), []
    for _ in range(150):
        sites = [histogram(rng.normal(size=200), np.arange(200), 5).spread() for _ in range(4)]
        found = calibrate(cancers, Distribution.pool(sites))
        reached.append(norm.cdf([found.threshold_95, found.threshold_99]))
    assert np.mean(reached, axis=0) == pytest.approx([0.95, 0.99], abs=0.002)


@pytest.mark.parametrize("size", [60, 200])
def test_random_effects_cover_a_specificity_near_one(size):
    rng, covered, values = np.random.default_rng(0), [], []
    for shares in rng.binomial(size, 0.99, (200, 5)) / size:
        figures = [Figure(value=p, variance=p * (1 - p) / size, patients=size) for p in shares]
        meta = random_effects(figures, proportions=True)
        covered.append(meta.low <= 0.99 <= meta.high)
        values.append(meta.value)
    assert np.mean(covered) >= 0.93
    assert np.mean(values) == pytest.approx(0.99, abs=0.002)


def test_perfect_sites_are_summarised_as_perfect():
    meta = random_effects([Figure(value=1, variance=0, patients=8)] * 5)
    assert meta.prediction_low < meta.low < meta.value == 1
