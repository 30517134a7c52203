import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, expon, norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from oncofusion.disclosure.scores import Company, class_counts
from oncofusion.stats.calibration import calibrate, calibrate_on_grid, threshold_for
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Effect, Figure, Tally
from oncofusion.stats.meta import paired_differences, random_effects
from oncofusion.stats.roc import average_precision, exact_auroc
from oncofusion.stats.score_grid import counts_of, distribution_of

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
    expected = LogisticRegression(alpha=1e-9).fit(scores[:, None], label)
    assert found.slope == pytest.approx(expected.coef_.item(), rel=0.01)
    assert found.intercept == pytest.approx(expected.intercept_.item(), rel=0.01)


@pytest.mark.parametrize(("sites", "controls"), [(4, 200), (14, 9), (100, 2), (1, 800), (1, 120)])
def test_thresholds_from_counts_keep_their_specificity_on_new_controls(sites, controls):
    rng, reached = np.random.default_rng(0), []
    cancer, patient = np.arange(controls + 6) >= controls, np.arange(controls + 6)
    company = [Company.NONE if sites == 1 else Company.MANY] * 2
    for _ in range(150 if sites < 100 else 60):
        total = sum(
            class_counts(rng.normal(2.0 * cancer), cancer, patient, company, 5, draws)
            for draws in rng.standard_normal((sites, len(cancer)))
        )
        found = calibrate_on_grid(*map(distribution_of, total[::-1]))
        reached.append(norm.cdf([found.threshold_95, found.threshold_99]))
    assert np.mean(reached, axis=0) == pytest.approx([0.95, 0.99], abs=0.003)


@pytest.mark.parametrize("controls", [12, 30, 60])
@pytest.mark.parametrize("shape", [norm, expon])
def test_too_few_controls_still_give_about_99_percent(shape, controls):
    scores = shape.rvs(size=(400, controls), random_state=0)
    reached = [shape.cdf(threshold_for(Distribution.of(own), 0.99)) for own in scores]
    assert 0.975 <= np.mean(reached) <= 0.995  # the highest score alone gives n / (n + 1)


def test_a_threshold_lies_above_a_tie_that_it_falls_in():
    scores = np.r_[np.linspace(-3, -2, 984), [0.7] * 15, 5].astype("f4")
    controls = distribution_of(counts_of(scores))
    assert (scores > calibrate_on_grid(controls, controls).threshold_99).sum() == 1


def site_figures(rng, truths):
    """Sites of 30 to 300 cancers, and as many controls, with these AUROCs on the logit scale."""
    for truth in expit(truths):
        label = np.arange(2 * rng.integers(30, 300)) % 2
        yield exact_auroc(
            rng.normal(2**0.5 * norm.ppf(truth) * label), label, np.arange(len(label))
        )


@pytest.mark.parametrize("sites", [3, 4, 6, 10])
@pytest.mark.parametrize("spread", [0.1, 0.3, 0.6])
def test_the_range_for_a_new_site_covers_it(sites, spread):
    rng, covered = np.random.default_rng(sites), []
    for _ in range(250):
        meta = random_effects(list(site_figures(rng, rng.normal(1.4, spread, sites))))
        ends = logit([meta.prediction_low, meta.prediction_high])
        covered.append(np.ptp(norm.cdf(ends, 1.4, spread)))
        assert meta.prediction_low < meta.low and meta.high < meta.prediction_high
    print(f"{sites} sites, spread {spread}: {np.mean(covered):.3f}")
    assert np.mean(covered) >= 0.945


def test_two_sites_give_no_range_for_a_new_one():
    meta = random_effects([Figure(value=0.8, variance=1e-3, patients=99)] * 2)
    assert meta.low < 0.8 < meta.high and meta.prediction_low is meta.prediction_high is None


@pytest.mark.parametrize("spread", [0, 0.03])
def test_paired_site_differences_hold_their_level(spread):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(600):
        errors = rng.uniform(0.01, 0.03, 5)
        sites = [
            Effect(value=rng.normal(0, np.hypot(error, spread)), variance=error**2, patients=200)
            for error in errors
        ]
        mean, p = paired_differences(sites)
        assert (p < 0.05) == (not mean.low <= 0 <= mean.high)
        rejected.append(p < 0.05)
    assert np.mean(rejected) <= 0.065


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
