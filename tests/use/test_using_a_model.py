"""The command, the page, the JSON API and Python give one answer."""

import re
import subprocess

import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import oncofusion
from oncofusion.errors import OncoFusionError
from oncofusion_client.use.trained import TrainedModel
from support.consortia import write_site
from support.helpers import ONCOFUSION, command, quick_plan, read_text_table, results_of, run

pytestmark = pytest.mark.xdist_group("use")


@pytest.fixture(scope="module")
def model(baseline):
    return oncofusion.load_model(baseline.out / "model")


@pytest.fixture(scope="module")
def tables(consortium):
    return {
        path.stem: read_text_table(path).set_index("sample_id")
        for path in consortium.glob("synthetic-a/*.csv")
    }


@pytest.fixture(scope="module")
def url(baseline):
    with subprocess.Popen(
        [ONCOFUSION, "serve", baseline.out / "model", "--port", "0"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        yield re.search(r"http\S+", server.stdout.readline())[0]
        server.terminate()


def test_every_interface_agrees(baseline, consortium, model, tables, url, browser, tmp_path):
    site = consortium / "synthetic-a"
    command("predict", baseline.out / "model", site, "--out", tmp_path / "all.csv")
    expected = (
        pd.read_csv(tmp_path / "all.csv").query("model == 'oncofusion'").set_index("sample_id")
    )
    assert expected.drivers.str.contains(r"[+-]\d").mean() > 0.9
    np.testing.assert_allclose(expected.filter(like="weight_").sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict(tables).probability, expected.probability, atol=1e-6)

    for name in expected.index[:20]:
        own = {key: rows.loc[name].to_dict() for key, rows in tables.items() if name in rows.index}
        quality = {key: float(value) for key, value in own.pop("quality").items() if value}
        sample = {"sex": own.pop("samples")["sex"], "quality": quality, "markers": own}
        [found] = httpx.post(
            f"{url}api/predict", json={"samples": [sample]}, trust_env=False
        ).json()["results"]
        assert found["probability"] == pytest.approx(expected.probability[name], abs=1e-6)

    browser.goto(url)
    browser.set_input_files("input[type=file]", list(site.glob("*.csv")))
    browser.click("text=Score the files")
    shown = browser.locator("[data-probability]").first
    assert float(shown.get_attribute("data-probability")) == pytest.approx(
        expected.probability.iloc[0], abs=1e-6
    )
    with browser.expect_download() as download:
        browser.click("text=Download the table")
    np.testing.assert_allclose(
        pd.read_csv(download.value.path()).probability, expected.probability, atol=1e-6
    )
    assert not browser.errors


def test_typing_a_patient_and_uploading_a_bad_file(model, tables, url, browser, tmp_path):
    browser.goto(url)
    browser.click("text=Or type one patient")
    for marker, value in tables["protein"].iloc[0].items():
        browser.get_by_label(marker).fill(value)
    browser.click("text=Score this patient")
    expected = model.predict(tables["protein"].iloc[:1]).probability[0]
    assert float(
        browser.locator("[data-probability]").get_attribute("data-probability")
    ) == pytest.approx(expected, abs=1e-6)

    (tmp_path / "protein.csv").write_text("sample_id,CEA\nS1,<b>high</b>\n")
    browser.set_input_files("input[type=file]", tmp_path / "protein.csv")
    browser.click("text=Score the files")
    assert browser.inner_text("[role=alert]").startswith(
        "protein.csv, line 2, column 'CEA': '<b>high</b>' is not"
    )


def test_the_server_answers_only_its_own_page(url):
    with httpx.Client(base_url=url, trust_env=False) as client:
        assert "research" in client.get("/").text
        assert client.get("/", headers={"host": "example.org"}).status_code == 400
        assert (
            client.post("/api/predict", headers={"origin": "http://example.org"}).status_code == 403
        )
        assert client.post("/", content=iter([b"x"])).status_code == 413
        assert client.post("/", files={"files": ("site.toml", b"")}).status_code == 422
        typo = {"samples": [{"markers": {"protein": {"CAE": 400}}}]}
        assert "'CAE'" in client.post("/api/predict", json=typo).json()["error"]
        assert "samples" in client.post("/api/predict", json={}).json()["error"]


def test_no_call_is_never_a_negative_and_a_wrong_panel_or_unit_is_named(model, tables):
    rows = tables["protein"].apply(pd.to_numeric, errors="coerce").dropna().iloc[:30]
    odd = rows.copy()
    odd.iloc[0], odd.iloc[1], odd.iloc[2], odd.iloc[3, 1:] = (
        np.nan,
        rows.iloc[1] / 1000,
        rows.iloc[2] * 1000,
        np.nan,
    )
    found = model.predict(odd)
    assert (
        found.note.str.startswith("no call").tolist()
        == found.call.isna().tolist()
        == [True] * 4 + [False] * 26
    )
    np.testing.assert_allclose(
        found.probability[4:], model.predict(rows).probability[4:], atol=1e-6
    )
    with pytest.raises(OncoFusionError, match="'CEA' lies orders of magnitude"):
        model.predict(rows.assign(CEA=rows.CEA * 1000))
    with pytest.raises(OncoFusionError, match=r"lacks most of the model's markers: .*'CEA'"):
        model.predict({"protein": rows.iloc[:, :2]})


def test_probability_at_a_prevalence_follows_bayes(model, tables):
    trained_on = model.released.predictors["oncofusion"].calibration.prevalence
    found = model.predict(tables["protein"], prevalence=0.02, explain=False).dropna()
    ratio = found.probability / (1 - found.probability) * (1 - trained_on) / trained_on
    np.testing.assert_allclose(
        found.probability_at_prevalence, 0.02 * ratio / (0.02 * ratio + 0.98), rtol=1e-4
    )


@pytest.mark.thorough
def test_a_new_hospital_validates_and_recalibrates(baseline, consortium, model, tables, tmp_path):
    site, cancer = consortium / "synthetic-a", tables["samples"].cancer.to_numpy() == "1"
    command(
        "validate",
        baseline.out / "model",
        site,
        "--out",
        tmp_path / "tested",
        "--with-training-sites",
    )
    pooled = results_of(tmp_path / "tested")["models"]["oncofusion"]["pooled"]
    assert pooled["sensitivity_99"]["value"] == pytest.approx(
        model.predict(site).call[cancer].mean()
    )
    command("recalibrate", baseline.out / "model", site, "--out", tmp_path / "own")
    found = oncofusion.load_model(tmp_path / "own").predict(site)
    assert found.call_95[~cancer].mean() == pytest.approx(0.05, abs=0.015)
    assert found.probability.mean() == pytest.approx(cancer.mean(), abs=0.01)
    assert "fitted again" in (tmp_path / "own/model-card.md").read_text()


def test_the_estimator_in_scikit_learn():
    table, labels = make_classification(300, 12, class_sep=1.5, random_state=0)
    table, labels = pd.DataFrame(table).add_prefix("c"), np.array(["no", "yes"])[labels]
    grouped = oncofusion.OncoFusionClassifier(
        {"a": ["c0", "c1", "c2"], "b": range(3, 12)}, rounds=8, members=2
    )
    assert cross_val_score(grouped, table, labels, cv=2, scoring="roc_auc").min() > 0.85
    pipeline = make_pipeline(SimpleImputer(), oncofusion.OncoFusionClassifier(rounds=8, members=2))
    search = GridSearchCV(
        pipeline,
        {"oncofusionclassifier__learning_rate": [1e-6, 0.02]},
        cv=2,
        scoring="neg_log_loss",
    ).fit(table, labels)
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0
    assert search.best_estimator_.score(table, labels) > 0.85


def test_a_long_tail_is_no_reason_for_no_call(tmp_path):
    rng = np.random.default_rng(0)
    cancer = np.arange(80) % 2
    for site in "abc":
        values = rng.lognormal(cancer[:, None] * (np.arange(60) < 5), np.linspace(0.5, 4, 60))
        write_site(
            tmp_path / "sites" / site,
            values * (rng.random(values.shape) < 0.4),
            cancer,
            "microbiome",
        )
    model = TrainedModel(
        run(tmp_path / "sites", tmp_path / "out", quick_plan(models=["logistic"])).model
    )
    assert model.predict(tmp_path / "sites/a").call.isna().mean() < 0.05
