"""One study with every analysis, against the sites' own predictions."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.api import Logit, add_constant
from statsmodels.stats.multitest import multipletests

from oncofusion.stats.meta import paired_differences
from oncofusion.stats.roc import combined_areas
from support.helpers import command, edit, predictions, quick_plan, results_of, run

pytestmark = pytest.mark.xdist_group("full")
SITE, MARKER = "<script>alert(1)<", "=1+1"


@pytest.fixture(scope="module")
def full(consortium, tmp_path_factory):
    out = tmp_path_factory.mktemp("full")
    sites = shutil.copytree(consortium, out / "data")
    (sites / "synthetic-d").rename(sites / SITE)
    for path in sites.glob("*/protein.csv"):
        edit(path, lambda rows: rows.rename(columns={"CEA": MARKER}))
    plan = quick_plan(
        preset="full",
        models=["oncofusion", "logistic", "random_forest"],
        evaluation={"dilution": True},
    )
    outcome = run(sites, out, plan)
    outcome.save(out, {"region_01": "SEPT9"})
    return SimpleNamespace(
        out=out, models=outcome.results.models, rows=lambda model: predictions(sites, out, model)
    )


@pytest.mark.thorough
def test_comparisons(full):
    first, second = full.rows("oncofusion"), full.rows("random_forest")
    found, cancer = full.models["random_forest"].versus, first.cancer.to_numpy()
    scores = [rows.probability.to_numpy() for rows in (first, second)]
    exact = combined_areas(scores, [1, -1], cancer, first.patient_id.to_numpy()).interval()
    assert dict(found.pooled_auroc) == pytest.approx(dict(exact), abs=0.002)
    moves, shifts = first.call.to_numpy() - second.call.to_numpy(), scores[0] - scores[1]
    for figure, change in ((found.nri, moves), (found.idi, shifts)):
        assert figure.value == pytest.approx(
            change[cancer == 1].mean() - change[cancer == 0].mean()
        )
    assert found.reclassified["cancers_found"] == (moves[cancer == 1] == 1).sum()
    others = [full.models[name].versus.p for name in ("random_forest", "logistic")]
    assert found.p_holm == pytest.approx(multipletests(others, method="holm")[1][0])


@pytest.mark.thorough
def test_the_p_value_is_that_of_the_sites_paired_differences(full):
    sites = zip(
        *(full.rows(name).groupby("site") for name in ("oncofusion", "random_forest")), strict=True
    )
    differences = [
        combined_areas(
            [first.probability.to_numpy(), second.probability.to_numpy()],
            [1, -1],
            first.cancer.to_numpy(),
            first.patient_id.to_numpy(),
        )
        for (_, first), (_, second) in sites
    ]
    expected, p = paired_differences(differences)
    found = full.models["random_forest"].versus
    assert dict(found.auroc) == pytest.approx(dict(expected), abs=0.002)
    assert found.p == pytest.approx(p, rel=0.2)  # the sites round their variances


@pytest.mark.thorough
def test_calibration_confusion_and_subgroups(full):
    model, rows = full.models["oncofusion"], full.rows("oncofusion")
    fit = Logit(rows.cancer, add_constant(np.log(rows.probability / (1 - rows.probability)))).fit(
        disp=0
    )
    assert model.pooled["calibration_slope"].value == pytest.approx(fit.params.iloc[1], abs=0.02)
    lung = rows[
        (rows.cancer_type == "Lung")
        & ~rows.site.isin(model.omitted.get("sensitivity_99/type/Lung", []))
    ]
    assert model.confusion["Lung"] == dict(lung.origin_1.value_counts())
    for metric, group, right in (
        ("specificity_99/age/50 to 64", rows[(rows.cancer == 0) & rows.age.between(50, 64)], 0),
        ("sensitivity_99/sex/male", rows[(rows.cancer == 1) & (rows.sex == "male")], 1),
        ("sensitivity_99/stage/I-II", rows[rows.stage.isin(["I", "II"])], 1),
    ):
        group = group[~group.site.isin(model.omitted.get(metric, []))]
        assert model.pooled[metric].value == pytest.approx((group.call == right).mean(), abs=0.005)
    repeats = (
        rows.groupby("patient_id")
        .filter(lambda own: len(own) > 1)
        .groupby("patient_id")
        .call.nunique()
    )
    assert model.pooled["repeat_agreement"].value == pytest.approx((repeats == 1).mean(), abs=0.05)


@pytest.mark.thorough
def test_robustness_shapley_dilution_and_twins(full):
    model, rows = full.models["oncofusion"], full.rows("oncofusion")
    found = {name: figure.value for name, figure in model.scenarios.items()}
    by_site = [roc_auc_score(own.cancer, own.probability) for _, own in rows.groupby("site")]
    assert found["robustness/intact"] == pytest.approx(np.mean(by_site), abs=0.01)
    assert found["robustness/30% masked"] < found["robustness/intact"]
    assert sum(
        value for name, value in found.items() if name.startswith("shapley/")
    ) == pytest.approx(found["robustness/intact"] - 0.5)
    assert found["dilution/0.001"] == pytest.approx(0.5, abs=0.06)
    assert model.twins.pooled_auroc == pytest.approx(model.pooled["auroc"].value, abs=0.03)
    assert len(full.models) == 3 + 6 + 3 + 3 + 3
    assert full.models["oncofusion:only=protein"].versus.pooled_auroc.low > 0


@pytest.mark.thorough
def test_the_report_in_a_browser(full, browser):
    browser.goto((full.out / "report.html").as_uri())
    text = browser.inner_text("body")
    assert SITE in text and MARKER in text and "TRIPOD+AI" in text
    assert browser.locator("script").count() == 0 and not browser.errors
    widths = browser.locator("img").evaluate_all(
        "images => images.map(image => image.naturalWidth)"
    )
    assert len(widths) == len(list(full.out.glob("figures/*.svg"))) == 9 and all(widths)
    for path in full.out.glob("tables/*.csv"):
        assert not pd.read_csv(path, dtype=str).stack().str.startswith("=").any()


def test_tuning_keeps_the_best_of_each_fold(consortium, tmp_path):
    plan = quick_plan(
        models=["oncofusion"],
        tuning={"learning_rate": [1e-5, 0.02], "width": [8]},
        training={"dilution": True},
    )
    model = run(consortium, tmp_path, plan).results.models["oncofusion"]
    assert all(item.tuned == {"learning_rate": 0.02, "width": 8} for item in model.trainings)
    assert model.pooled["auroc"].value > 0.75


def test_describing_with_inclusion_rules(consortium, tmp_path):
    (tmp_path / "plan.toml").write_text(
        'describe_only = true\n[inclusion]\nstages = ["I", "II", "III"]\nmin_age = 50\n'
    )
    done = command(
        "simulate", consortium, "--plan", tmp_path / "plan.toml", "--out", tmp_path / "run"
    )
    results, samples = (
        results_of(tmp_path / "run"),
        pd.read_csv(consortium / "synthetic-a/samples.csv"),
    )
    kept = samples[(samples.age >= 50) & (samples.stage != "IV")]
    assert (
        results["sites"]["synthetic-a"]["excluded"]
        == samples.patient_id.nunique() - kept.patient_id.nunique()
    )
    assert results["coverage"]["synthetic-a"]["protein"]["shared_by_all"] == 9
    assert not results["models"] and "Round" not in done.stderr
