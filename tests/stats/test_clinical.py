"""Against scikit-learn, statsmodels and dcurves, and against a known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dcurves import dca
from scipy.special import expit, ndtr, ndtri
from sklearn import metrics
from statsmodels.stats.multitest import multipletests

from oncofusion.disclosure.tallies import with_rounded_variance
from oncofusion.stats import clinical
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Tally
from oncofusion.stats.roc import bootstrap_precision, combined_areas, exact_auroc

GAP = 1.5


def draw(rng, size):
    """Calibrated logits of two normal classes."""
    cancer = np.repeat([0, 1], size)
    return cancer, (GAP * (rng.normal(GAP * cancer) - GAP / 2)).astype("f4")


def classes(cancer, logits):
    return [Distribution.of(logits[cancer == label]) for label in (1, 0)]


def rates(cancer, calls):
    return [
        Tally.of(calls[cancer == label] == label, np.flatnonzero(cancer == label))
        for label in (1, 0)
    ]


def test_values_match_the_references():
    cancer, logits = draw(np.random.default_rng(0), 500)
    logits = 1.3 * logits + np.float32(0.4)
    risks, found = (
        expit(logits.astype(float)),
        clinical.CalibrationCurve(*classes(cancer, logits), 1000),
    )
    free = sm.Logit(cancer, sm.add_constant(logits)).fit(disp=0)
    fixed = sm.GLM(cancer, np.ones(1000), sm.families.Binomial(), offset=logits).fit()
    for effect, fit in ((found.slope(), free), (found.intercept(), fixed)):
        assert (effect.value, effect.variance**0.5) == pytest.approx(
            (fit.params[-1], fit.bse[-1]), rel=1e-3
        )

    deciles = (
        pd.DataFrame({"risk": risks, "cancer": cancer})
        .groupby(pd.qcut(risks, 10, labels=False))
        .mean()
    )
    np.testing.assert_allclose(found.deciles()[1:], deciles.T, rtol=1e-5)
    gaps = deciles.cancer - deciles.risk
    assert found.error().value == pytest.approx(gaps.abs().mean())
    assert found.hosmer_lemeshow()[0] == pytest.approx(
        (100 * gaps**2 / deciles.risk / (1 - deciles.risk)).sum()
    )

    thresholds = [0.1, 0.3, 0.8]
    curve = dca(pd.DataFrame({"y": cancer, "p": risks}), "y", ["p"], thresholds=thresholds).query(
        "model == 'p'"
    )
    np.testing.assert_allclose(
        clinical.net_benefit(*classes(cancer, logits), np.array(thresholds)), curve.net_benefit
    )

    calls = logits > 1
    assert clinical.f1_score(*rates(cancer, calls), 1).value == pytest.approx(
        metrics.f1_score(cancer, calls)
    )
    ppv, npv = clinical.predictive_values(
        *(part.figure().wilson_interval() for part in rates(cancer, calls)), 0.01
    )
    weights = np.where(cancer, 0.01, 0.99)
    assert [npv.value, ppv.value] == pytest.approx(
        metrics.precision_score(cancer, calls, average=None, sample_weight=weights)
    )

    false, true, _ = metrics.roc_curve(cancer, logits)
    youden = logits > calibrate(*classes(cancer, logits)).threshold_youden
    assert youden[cancer == 1].mean() - youden[cancer == 0].mean() == pytest.approx(
        (true - false).max()
    )
    p_values = [0.04, 0.001, 0.03, 0.5, 0.012]
    assert clinical.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def estimates(rng, size):
    cancer, logits = draw(rng, size)
    patient, tallies = np.arange(2 * size), rates(cancer, logits > GAP * (ndtri(0.9) - GAP / 2))
    sensitivity, specificity = (part.figure().wilson_interval() for part in tallies)
    reliability = clinical.CalibrationCurve(*classes(cancer, logits), 2 * size)
    ppv, npv = clinical.predictive_values(sensitivity, specificity, 0.05)
    found = {
        "auroc": exact_auroc(logits, cancer, patient).logit_interval(),
        "gain": combined_areas(
            [logits, logits + rng.normal(0, 1.5, 2 * size)], [1, -1], cancer, patient
        ).interval(),
        "brier": with_rounded_variance(Tally.of((expit(logits) - cancer) ** 2, patient))
        .figure()
        .logit_interval(),
        "sensitivity": sensitivity,
        "f1": clinical.f1_score(*tallies, 1),
        "ppv": ppv,
        "npv": npv,
        "slope": reliability.slope().interval(),
    }
    return found | {"auprc": bootstrap_precision(logits, cancer, patient, rng).logit_interval()}


def test_intervals_cover_the_truth_and_are_as_wide_as_the_real_spread():
    rng = np.random.default_rng(0)
    runs, truth = [estimates(rng, 100) for _ in range(1000)], estimates(rng, 40_000)
    assert truth["auroc"].value == pytest.approx(ndtr(GAP / 2**0.5), abs=0.003)
    for name, true in truth.items():
        values, lows, highs = np.array([list(dict(run[name]).values()) for run in runs]).T
        covered, width = (
            np.mean((lows <= true.value) & (true.value <= highs)),
            np.mean(highs - lows) / np.ptp(np.quantile(values, [0.025, 0.975])),
        )
        print(f"{name}: covers {covered:.3f}, width {width:.2f}")
        assert covered >= 0.93 and 0.9 <= width <= 1.1, name
