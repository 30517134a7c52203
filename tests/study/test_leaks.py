"""Files that give the label away, and sites that disagree."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from xgboost import XGBClassifier

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.names import Panel
from oncofusion.study.plan import Plan
from oncofusion_client.data.folder import read_cohort
from support.helpers import command, edit, predictions, quick_plan, read_text_table, real_data, run


def kinds(results):
    return {finding.kind: finding for finding in results.findings}


def copy_of(name, tmp_path):
    return shutil.copytree(
        real_data(f"cohorts/{name}"), tmp_path / "data", copy_function=shutil.copyfile
    )


def test_limits_that_lost_their_flags(tmp_path):
    sites, plan = copy_of("cancerseek", tmp_path), quick_plan(models=["logistic"])
    flagged = run(sites, tmp_path / "flagged", plan).results
    assert (
        sum(len(item.markers) for item in flagged.findings if item.kind == "unflagged_limits") <= 1
    )
    assert {"OPG (ng/ml)", "IL-6 (pg/ml)"} <= set(kinds(flagged)["flattened_markers"].markers)
    assert flagged.confounding["age"] == pytest.approx(0.689, abs=0.05)
    for path in sites.glob("*/protein.csv"):
        edit(path, lambda rows: rows.replace("^[<>]", "", regex=True))
    outcome = run(sites, tmp_path / "stripped", plan)
    assert "unflagged_limits" in kinds(outcome.results)
    cohorts = [read_cohort(folder) for folder in sorted(sites.iterdir())]
    inputs = np.vstack(
        [np.hstack(outcome.model.recipe.apply(part.measurements).scores) for part in cohorts]
    )
    cancer, folds = (
        np.concatenate([part.cancer for part in cohorts]),
        StratifiedKFold(10, shuffle=True, random_state=0),
    )
    scores = cross_val_predict(
        XGBClassifier(n_jobs=1), inputs, cancer, cv=folds, method="predict_proba"
    )
    print(auroc := roc_auc_score(cancer, scores[:, 1]))
    assert 0.965 <= auroc <= 0.985


@pytest.mark.thorough
def test_gaps_and_quality_that_go_with_the_label(tmp_path):
    sites, rng = copy_of("ccga", tmp_path), np.random.default_rng(0)
    labels = {
        site: pd.read_csv(site / "samples.csv")[["sample_id", "cancer"]]
        for site in sorted(sites.iterdir())
    }

    def auroc(name):
        run(
            sites,
            tmp_path / name,
            Plan(models=["oncofusion"], site_groups=2, training={"members": 3}),
        )
        rows = predictions(sites, tmp_path / name)
        return roc_auc_score(rows.cancer, rows.probability)

    found = {"plain": auroc("plain")}
    for name, signal in (("noise", 0), ("informative", 1)):
        for site, rows in labels.items():
            values = pd.DataFrame(
                rng.normal(signal * rows[["cancer"]], 1, (len(rows), 5)), rows.sample_id
            )
            kept = rng.random(len(rows)) < np.where(rows.cancer, 0.9, 0.2)
            values[kept].add_prefix("x").to_csv(site / "extra.csv")
        found[name] = auroc(name)
    for site, rows in labels.items():
        (site / "extra.csv").unlink()
        depth = rng.lognormal(np.where(rows.cancer, 8, 6.5), 0.3)
        measures = {"methylation.coverage": depth / 100, "mutation.depth": depth}
        rows[["sample_id"]].assign(**measures).to_csv(site / "quality.csv", index=False)
    found["quality"] = auroc("quality")
    print(found)
    assert (found["noise"], found["quality"]) == pytest.approx([found["plain"]] * 2, abs=0.015)
    assert found["informative"] > found["plain"] + 0.05


def test_a_restated_label_stops_the_study_until_acknowledged(sites, tmp_path):
    for site in sites.iterdir():
        samples = read_text_table(site / "samples.csv")
        size = samples.cancer.astype(int) * np.linspace(1, 9, len(samples))
        samples[["sample_id"]].assign(lesion=size).to_csv(site / "clinical.csv", index=False)
    assert "restates the label" in command("site", "check", site, check=False).stderr
    with pytest.raises(OncoFusionError, match="'lesion' alone separates"):
        run(sites, tmp_path / "stopped")
    outcome = run(sites, tmp_path, quick_plan(acknowledge=["restated_label"]))
    outcome.save(tmp_path)
    assert kinds(outcome.results)["restated_label"].markers == ["lesion"]
    assert "restated_label" in (tmp_path / "report.html").read_text()


@pytest.mark.thorough
def test_a_patient_with_both_labels_stops_the_study_until_acknowledged(sites, tmp_path):
    edit(sites / "synthetic-a/samples.csv", lambda rows: rows.assign(patient_id=rows.index // 2))
    assert "both labels" in command("simulate", sites, "--out", tmp_path / "x", check=False).stderr
    assert "two_labels" in kinds(
        run(sites, tmp_path, quick_plan(acknowledge=["two_labels"])).results
    )


def test_names_units_and_synonyms_agree(sites, tmp_path):
    def in_nanograms(rows):
        return rows.rename(columns={"CEA": "CEA (ng/mL)"})

    def otherwise(rows):
        scaled = [
            f"{cell[0] * (cell[0] in '<>')}{float(cell.lstrip('<>')) * 1000}" if cell else ""
            for cell in rows["CEA (ng/mL)"]
        ]
        return (
            rows.drop(columns="CEA (ng/mL)")
            .assign(**{"cea [pg/ml]": scaled})
            .rename(columns={"CA-125": "ca 125"})
        )

    for path in sites.glob("*/protein.csv"):
        edit(path, in_nanograms)
    before = run(sites, tmp_path / "before")
    site = sites / "synthetic-d"
    inputs = before.model.recipe.apply(read_cohort(site).measurements).scores
    edit(site / "protein.csv", otherwise)
    edit(
        site / "samples.csv",
        lambda rows: rows.replace({"Colorectum": "Colon cancer", "Lung": "lung carcinoma"}),
    )
    edit(
        site / "methylation.csv",
        lambda rows: (
            rows.set_index("sample_id").replace("", "nan").astype(float).mul(100).reset_index()
        ),
    )
    after = run(sites, tmp_path / "after")
    again = before.model.recipe.apply(read_cohort(site).measurements).scores
    np.testing.assert_allclose(np.hstack(again), np.hstack(inputs), atol=1e-3)
    # A change in a value's last digit draws the site's secret weights anew, so the fits differ.
    margins = {"auroc": 0.02, "auprc": 0.02, "brier": 0.02, "origin_top1": 0.05}
    for model, figures in before.results.models.items():
        other = after.results.models[model]
        assert other.patients == figures.patients
        for metric, margin in margins.items():
            expected = pytest.approx(figures.pooled[metric].value, abs=margin)
            assert other.pooled[metric].value == expected

    edit(site / "protein.csv", lambda rows: rows.rename(columns={"cea [pg/ml]": "CEA"}))
    with pytest.raises(OncoFusionError, match=r"'synthetic-d', protein 'CEA.* orders of magnitude"):
        run(sites, tmp_path / "unitless")


def test_which_names_are_one_marker():
    panel = Panel(["CA-125", "CA19-9 (kU/L)", "1-11", "CD4+", "IL-6 (pg/mL)"])
    places, factors = panel.locate(
        ["CA125", "ca 125 (U/mL)", "CA 19-9 (U/mL)", "11-1", "CD4-", "il6, µg/L"]
    )
    assert places.tolist() == [0, 0, 1, -1, -1, 4]
    np.testing.assert_allclose(factors, [1, 1, 1, 1, 1, 1e-3])
    with pytest.raises(OncoFusionError, match="cannot be converted"):
        panel.locate(["IL-6 (nM)"])


def test_a_marker_that_is_constant_at_one_site_is_missing_there(sites, tmp_path):
    path = sites / "synthetic-b/protein.csv"
    edit(path, lambda rows: rows.assign(CEA=""))
    blank = run(sites, tmp_path / "blank").results
    edit(path, lambda rows: rows.assign(CEA="0"))
    zero = run(sites, tmp_path / "zero").results
    assert zero.models == blank.models
    assert kinds(zero)["constant_at_site"].sites == ["synthetic-b"]


def test_genome_builds_must_agree(sites, tmp_path):
    for site, build in (("synthetic-a", 37), ("synthetic-b", 38)):
        (sites / site / "site.toml").write_text(
            f'[modalities.methylation]\nfile = "methylation.csv"\nbuild = "GRCh{build}"'
        )
    with pytest.raises(OncoFusionError, match="builds differ"):
        run(sites, tmp_path)


def test_confounding_by_batch_is_measured(sites, tmp_path):
    for path in sites.glob("*/samples.csv"):
        edit(path, lambda rows: rows.assign(batch=rows.cancer + (rows.index % 4).astype(str)))
    results = run(sites, tmp_path).results
    assert results.confounding["batch"] > 0.95
    assert any("Batch alone" in finding.message for finding in results.findings)
