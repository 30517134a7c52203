"""Tiny, lopsided, rare and weak consortia, against scikit-learn on the pooled rows."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from oncofusion.errors import OncoFusionError
from oncofusion.study.plan import Plan
from support.consortia import draw, findings_of, scored, write_site, write_sites
from support.helpers import predictions, real_data, run

AS_THEY_ARE = {"normal_scores": False, "local_reference": False}  # as scikit-learn gets them


def study(tmp_path, sizes, gap, seed=0, **plan):
    """The outcome, the pooled rows, and the patients of a large new site."""
    rng = np.random.default_rng(seed)
    pooled = write_sites(tmp_path / "data", rng, sizes, gap)
    outcome = run(tmp_path / "data", tmp_path, Plan.model_validate({"site_groups": 2} | plan))
    return outcome, pooled, draw(rng, 2000, 6000, gap)


def awkward_sizes(rng):
    """2 to 20 sites of 10 to 5,000 patients, with 1% to 90% cancers, that can be studied at all."""
    while True:
        sizes = np.geomspace(10, 5000, 100).astype(int)[
            (rng.random(rng.integers(2, 21)) ** 2 * 100).astype(int)
        ]
        cancers = rng.binomial(sizes, np.exp(rng.uniform(np.log(0.01), np.log(0.9))))
        classes = np.column_stack([cancers, sizes - cancers])
        halves = np.array([classes[::2].sum(axis=0), classes[1::2].sum(axis=0)])
        if halves.min() >= 5 and classes.max(axis=0).min() >= 5:
            return classes


@pytest.mark.parametrize("seed", range(12))
def test_logistic_its_calibration_and_its_thresholds_are_those_of_pooled_rows(seed, tmp_path):
    sizes, gap = awkward_sizes(np.random.default_rng(seed)), (0.5, 2.2)[seed % 2]
    outcome, (x, y), (new, truth) = study(
        tmp_path, sizes, gap, seed, models=["logistic"], features=AS_THEY_ARE
    )
    found, twin = scored(outcome.model, new, "logistic"), LogisticRegression().fit(x, y)
    expected = twin.decision_function(new)
    assert roc_auc_score(truth, found.probability) == pytest.approx(
        roc_auc_score(truth, expected), abs=0.01
    )

    # Two ways of dealing the inner folds give out-of-fold scores that differ by chance.
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    inner = cross_val_predict(twin, x, y, cv=folds, method="decision_function")
    [*_, final] = outcome.results.models["logistic"].trainings
    assert final.out_of_fold_auroc == pytest.approx(
        roc_auc_score(y, inner), abs=0.3 / np.bincount(y).min() ** 0.5
    )
    line = LogisticRegression(alpha=1e-6).fit(inner[:, None], y)
    weights = np.where(truth, y.mean() / truth.mean(), (1 - y.mean()) / (1 - truth.mean()))
    risks = found.probability, expit(line.decision_function(expected[:, None]))
    means = [np.average(risk, weights=weights) for risk in risks]
    assert final.calibration.prevalence == pytest.approx(y.mean())
    assert means[0] == pytest.approx(means[1], rel=0.1)
    briers = [np.average((risk - truth) ** 2, weights=weights) for risk in risks]
    assert briers[0] == pytest.approx(briers[1], rel=0.05)
    for calls, level in ((found.call_95, 0.95), (found.call, 0.99)):
        twins = np.mean(expected[truth == 0] <= np.quantile(inner[y == 0], level))
        error = (level * (1 - level) / (y == 0).sum()) ** 0.5
        assert 1 - calls[truth == 0].mean() == pytest.approx(twins, abs=0.003 + 2 * error)


@pytest.mark.parametrize(
    ("sizes", "minimum"), [([(9, 9)] * 14, 5), ([(35, 35)] * 4, 20)], ids=["14 of 18", "4 of 70"]
)
@pytest.mark.thorough
def test_small_sites_give_thresholds_that_hold_at_a_large_one(sizes, minimum, tmp_path):
    models = ["oncofusion", "logistic", "cdai"]
    outcome, _, (new, truth) = study(
        tmp_path, sizes, 1.7, models=models, minimum_group_size=minimum
    )
    for name in models:
        found, final = scored(outcome.model, new, name), outcome.results.models[name].trainings[-1]
        print(name, specificity := 1 - found.call[truth == 0].mean())
        assert specificity >= 0.95
        assert final.out_of_fold_auroc == pytest.approx(
            roc_auc_score(truth, found.probability), abs=0.06
        )


def test_withheld_cancers_are_not_counted_as_none(tmp_path):
    sizes = [(4, 396)] * 5 + [(8, 792)] * 3
    outcome, *_ = study(tmp_path, sizes, 1.7, models=["logistic"])
    results, rows = outcome.results, predictions(tmp_path / "data", tmp_path, "logistic")
    assert results.confounding["site"] == pytest.approx(0.5, abs=0.01)
    assert rows.probability.mean() == pytest.approx(0.01, rel=0.15)
    model = results.models["logistic"]
    assert model.curves.prevalence == pytest.approx(0.01)
    assert model.pooled["calibration_intercept"].value == pytest.approx(0, abs=0.15)
    assert model.pooled["brier"].value > 0.007
    assert [site.cancers for site in results.sites.values()] == [None] * 5 + [8] * 3


class BestMarker:
    def fit(self, x, y):
        leads = np.array([roc_auc_score(y, column) - 0.5 for column in x.T])
        self.weights = np.sign(leads) * (np.abs(leads) == np.abs(leads).max())
        return self

    def decision_function(self, x):
        return x @ self.weights


def twins():
    """Leaves hold five patients, as the sites' must."""
    found = {
        "logistic": LogisticRegression(),
        "svm": SVC(),
        "random_forest": RandomForestClassifier(min_samples_leaf=5, random_state=0),
        "xgboost": XGBClassifier(n_jobs=1),
    }
    return found | {
        "stacking": StackingClassifier(list(found.items())),
        "single_marker": BestMarker(),
        "linear_svm": LinearSVC(),
        "lightgbm": LGBMClassifier(min_child_samples=5, n_jobs=1, verbose=-1),
    }


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    ("sizes", "gap"),
    [([(6, 6)] * 4, 2.5), ([(100, 100)] * 3, 0.6), ([(400, 400)] + [(6, 6)] * 2, 1.2)],
    ids=["tiny", "weak", "lopsided"],
)
@pytest.mark.thorough
def test_every_comparator_is_as_good_as_its_twin(sizes, gap, tmp_path):
    outcome, pooled, (new, truth) = study(
        tmp_path, sizes, gap, models=list(twins()), training={"members": 3}
    )
    for name, twin in twins().items():
        twin.fit(*pooled)
        expected = (
            twin.predict_proba(new)[:, 1]
            if hasattr(twin, "predict_proba")
            else twin.decision_function(new)
        )
        areas = [
            roc_auc_score(truth, scores)
            for scores in (scored(outcome.model, new, name).probability, expected)
        ]
        print(name, areas)
        # One draw of trees on 48 patients varies by this much from seed to seed.
        margin = 0.03 if name in ("random_forest", "xgboost", "lightgbm") else 0.015
        assert areas[0] >= areas[1] - margin


@pytest.mark.thorough
def test_no_fold_keeps_its_untrained_weights(tmp_path):
    sizes = [(2000, 2000)] + [(6, 6)] * 3
    for aggregation in ("scaffold", "fedavg"):
        out, training = tmp_path / aggregation, {"aggregation": aggregation}
        outcome, *_ = study(out, sizes, 0.9, site_groups=4, training=training)
        for name, model in outcome.results.models.items():
            rows = predictions(out / "data", out, name)
            assert rows.groupby("site").probability.nunique().min() >= 12
            assert model.sites["s00"]["auroc"].value > 0.55


def test_logistic_finds_the_weak_signal_of_real_radiomics(tmp_path):
    results = run(real_data("cohorts/nsclc-radiomics"), tmp_path, Plan(models=["logistic"])).results
    sites = results.models["logistic"].sites.values()
    assert np.mean([site["auroc"].value for site in sites]) >= 0.59


def test_models_are_compared_on_the_headlines_measure(tmp_path):
    rng = np.random.default_rng(0)
    for at in range(6):
        # Marker 0 alone is best when pooled, as it tells the sites with many cancers.
        values, cancer = draw(rng, 60 + 80 * at, 460 - 80 * at, 1.5)
        values[:, 0] = rng.normal(10 + at, 0.3, len(cancer))
        write_site(tmp_path / f"data/s{at}", values, cancer)
    outcome = run(
        tmp_path / "data",
        tmp_path,
        Plan(models=["single_marker", "logistic"], training={"balance": []}, features=AS_THEY_ARE),
    )
    first, second = outcome.results.models.values()
    gaps = [
        first.sites[site]["auroc"].value - second.sites[site]["auroc"].value for site in first.sites
    ]
    assert second.versus.measure == "random effects"
    assert second.versus.auroc.value == pytest.approx(np.mean(gaps), abs=0.01)
    assert second.versus.auroc.value == pytest.approx(
        first.meta["auroc"].value - second.meta["auroc"].value, abs=0.02
    )
    assert abs(second.versus.pooled_auroc.value - second.versus.auroc.value) > 0.05


def test_a_modality_of_one_site_is_not_released_unless_acknowledged(tmp_path):
    rng = np.random.default_rng(0)
    write_sites(tmp_path / "data", rng, [(200, 200), (40, 40), (40, 40)], 1.5)
    write_site(tmp_path / "data/s00", *draw(rng, 200, 200, 2), modality="extra")
    outcome = run(tmp_path / "data", tmp_path / "default", Plan(models=["logistic"]))
    assert list(outcome.model.recipe.modalities) == ["panel"]
    assert "extra" in findings_of(outcome.results)["untested_left_out"].message
    plan = Plan(models=["logistic"], acknowledge=["untested_modality"])
    kept = run(tmp_path / "data", tmp_path / "kept", plan)
    assert list(kept.model.recipe.modalities) == ["extra", "panel"]
    assert any("no held-out figure" in line for line in kept.model.card.doubts)


def test_panels_that_share_no_marker_are_named(tmp_path):
    write_sites(tmp_path / "data", np.random.default_rng(0), [(30, 30)] * 3, 1)
    for at, path in enumerate(sorted(tmp_path.glob("data/*/panel.csv"))):
        path.write_text(path.read_text().replace(",m", f",lab{at}x"))
    with pytest.raises(OncoFusionError, match=r"'s00' shares no marker.*'lab0x0'.*'lab1x0'"):
        run(tmp_path / "data", tmp_path)


def test_four_cancers_at_every_site_get_advice_that_works(tmp_path):
    with pytest.raises(OncoFusionError, match=r"fewer than 5 cancers.* lower minimum_group_size"):
        study(tmp_path / "first", [(4, 60)] * 4, 2)
    outcome, *_ = study(tmp_path / "second", [(4, 60)] * 4, 2, minimum_group_size=4)
    assert outcome.results.models["logistic"].meta["auroc"].value > 0.7


@pytest.mark.thorough
def test_cancers_at_one_site_only_get_advice_that_works(tmp_path):
    sizes = [(60, 60), (0, 40), (2, 40)]
    with pytest.raises(OncoFusionError, match=r'fewer than 5 cancers between.*"cross-validation"'):
        study(tmp_path / "first", sizes, 2, site_groups=3)
    outcome, *_ = study(tmp_path / "second", sizes, 2, validation="cross-validation")
    assert outcome.results.models["logistic"].pooled["auroc"].value > 0.8
    assert [site.cancers for site in outcome.results.sites.values()] == [60, 0, None]
