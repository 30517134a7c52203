"""The coordinator's figures against those computed from the sites' own predictions."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score, roc_curve

from oncofusion.stats.roc import exact_auroc
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.local.patients import PatientGroups
from oncofusion_sim.synthetic import write_consortium
from support.helpers import edit, predictions, quick_plan, read_text_table, real_data, run


def sensitivity_off_the_curve(rows):
    rates, sensitivities, _ = roc_curve(rows.cancer, rows.probability, drop_intermediate=False)
    return sensitivities[rates <= 0.01].max()


def assert_exact(figures, rows, whole=None):
    """`whole` leaves out the sites that withhold a class."""
    whole = rows if whole is None else whole
    cancers, controls = rows[rows.cancer == 1], rows[rows.cancer == 0]
    expected = {
        "sensitivity_99": cancers.call.mean(),
        "specificity_99": 1 - controls.call.mean(),
        "brier": brier_score_loss(whole.cancer, whole.probability),
        "origin_top1": (cancers.origin_1 == cancers.cancer_type).mean(),
        "origin_top2": cancers[["origin_1", "origin_2"]]
        .eq(cancers.cancer_type, axis=0)
        .any(axis=1)
        .mean(),
    }
    assert {metric: figures[metric].value for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize("model", ["oncofusion", "logistic"])
def test_site_and_pooled_figures(baseline, consortium, model):
    rows, reported = predictions(consortium, baseline.out, model), baseline.results.models[model]
    for site, own in rows.groupby("site"):
        figures = reported.sites[site]
        assert_exact(figures, own)
        assert figures["auroc"].value == pytest.approx(roc_auc_score(own.cancer, own.probability))
        precision = average_precision_score(own.cancer, own.probability)
        assert figures["auprc"].value == pytest.approx(precision)
    assert_exact(reported.pooled, rows)
    exact = exact_auroc(
        *(rows[name].to_numpy() for name in ("probability", "cancer", "patient_id"))
    )
    found, expected = reported.pooled["auroc"], exact.logit_interval()
    assert found.value == pytest.approx(expected.value, abs=0.001)
    assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.05)
    precision = average_precision_score(rows.cancer, rows.probability)
    assert reported.pooled["auprc"].value == pytest.approx(precision, abs=0.005)
    assert reported.pooled["curve_sensitivity_99"] is None  # too few controls
    for metric, figure in reported.pooled.items():
        if "/" in metric:
            _, attribute, level = metric.split("/")
            group = rows[
                rows[{"type": "cancer_type"}.get(attribute, attribute)].isin(level.split("-"))
            ]
            group = group[~group.site.isin(reported.omitted.get(metric, []))]
            assert figure.value == pytest.approx(group.call.mean())


def test_the_99_percent_point_of_the_pooled_curve(tmp_path):
    write_consortium(tmp_path / "data", seed=3)
    for name, model in run(tmp_path / "data", tmp_path).results.models.items():
        exact = sensitivity_off_the_curve(predictions(tmp_path / "data", tmp_path, name))
        assert model.pooled["curve_sensitivity_99"].value == pytest.approx(exact, abs=0.02)


def test_a_sparse_panel_with_tied_scores_pools_rightly(sites, tmp_path):
    rng = np.random.default_rng(0)
    for site in sites.iterdir():
        samples = read_text_table(site / "samples.csv")
        for modality in ("methylation", "protein", "quality"):
            (site / f"{modality}.csv").unlink()
        found = rng.random(len(samples)) < np.where(samples.cancer == "1", 0.4, 0.02)
        panel = samples[["sample_id"]].assign(TP53=found * rng.random(len(samples)))
        panel.to_csv(site / "mutation.csv", index=False)
    for name, model in run(sites, tmp_path).results.models.items():
        rows = predictions(sites, tmp_path, name)
        exact = roc_auc_score(rows.cancer, rows.probability)
        assert model.pooled["auroc"].value == pytest.approx(exact, abs=0.003)


def test_a_class_under_the_minimum_trains_but_is_withheld(sites, tmp_path):
    def keep_three_cancers(rows):
        kept = rows[rows.cancer == "1"].drop_duplicates("patient_id").head(3)
        return rows[(rows.cancer == "0") | rows.sample_id.isin(kept.sample_id)]

    site = sites / "synthetic-c"
    edit(site / "samples.csv", keep_three_cancers)
    ids = read_text_table(site / "samples.csv").sample_id
    for path in site.glob("*.csv"):
        edit(path, lambda rows: rows[rows.sample_id.isin(ids)])
    results = run(sites, tmp_path).results
    model, rows = results.models["oncofusion"], predictions(sites, tmp_path)
    assert results.sites[site.name].cancers is None
    assert {metric for metric, figure in model.sites[site.name].items() if figure} == {
        "specificity_95",
        "specificity_99",
        "specificity_own",
        "specificity_youden",
        "repeat_agreement",
    }
    assert model.omitted["sensitivity_99"] == [site.name]
    reported = rows[(rows.site != site.name) | (rows.cancer == 0)]
    assert_exact(model.pooled, reported, whole=rows[rows.site != site.name])


def test_cross_validation_scores_each_sample_once_with_its_patient(consortium, tmp_path):
    plan = quick_plan(validation="cross-validation", folds=3)
    model = run(consortium, tmp_path, plan).results.models["oncofusion"]
    rows = predictions(consortium, tmp_path)
    assert len(rows) == sum(len(read_text_table(path)) for path in consortium.glob("*/samples.csv"))
    assert rows.sample_id.is_unique
    assert_exact(model.pooled, rows)
    assert model.pooled["auroc"].value > 0.75

    cohort = read_cohort(consortium / "synthetic-a")
    patients = PatientGroups(cohort, StudySpec(id="s", plan=plan, sites={"a": ""}), "a")
    placed = set(zip(cohort.patient_ids, patients.cv_fold, patients.inner_fold, strict=True))
    assert len(placed) == len(set(cohort.patient_ids)) < len(cohort)
    for label in (0, 1):
        assert (
            np.ptp(np.bincount(patients.cv_fold[patients.first_sample & (cohort.cancer == label)]))
            <= 1
        )


def test_selection_finds_the_informative_markers_of_a_wide_table(sites, tmp_path):
    rng = np.random.default_rng(0)
    for site in sites.iterdir():
        samples = read_text_table(site / "samples.csv")
        values = rng.normal(size=(len(samples), 300))
        values[:, :4] += samples.cancer.astype(int).to_numpy()[:, None]
        wide = type(samples)(values).add_prefix("m").assign(sample_id=samples.sample_id)
        wide.to_csv(site / "wide.csv", index=False)
    recipe = run(sites, tmp_path, quick_plan(features={"max_selected": 4})).model.recipe
    assert recipe.modalities["wide"].scaling.markers == ["m0", "m1", "m2", "m3"]


def test_age_is_an_input_only_when_the_plan_asks(baseline, consortium, tmp_path):
    assert list(baseline.model.recipe.modalities) == ["methylation", "mutation", "protein"]
    asked = run(consortium, tmp_path, quick_plan(features={"covariates": ["age", "sex"]}))
    assert asked.model.recipe.modalities["age and sex"].scaling.markers == ["age", "sex"]


@pytest.mark.thorough
def test_cancerseek_with_the_default_plan(tmp_path):
    sites = real_data("cohorts/cancerseek")
    reported = run(sites, tmp_path, Plan(models=["oncofusion"])).results.models["oncofusion"].pooled
    rows = predictions(sites, tmp_path)
    auroc = roc_auc_score(rows.cancer, rows.probability)
    assert 0.975 <= auroc < 0.99  # higher means that the detection limits have leaked
    assert rows[rows.cancer == 0].call.mean() <= 0.02
    assert rows[rows.cancer == 1].call.mean() >= 0.68
    assert reported["auroc"].value == pytest.approx(auroc, abs=0.003)
    curve = reported["curve_sensitivity_99"].value
    assert curve == pytest.approx(sensitivity_off_the_curve(rows), abs=0.02)


@pytest.mark.parametrize("name", ["cancerseek-by-source", "ccga", "delfi", "heart"])
def test_other_real_cohorts_run(name, tmp_path):
    by_source = name.endswith("source")
    plan = quick_plan(validation="cross-validation") if by_source else quick_plan()
    outcome = run(real_data(f"cohorts/{name}"), tmp_path, plan)
    outcome.save(tmp_path)
    model = outcome.results.models["logistic"]
    assert (model.pooled["origin_top1"] is None) == (name in ("delfi", "heart"))
    assert (model.pooled if by_source else model.meta)["auroc"].value > 0.65


@pytest.mark.thorough
def test_drift_correction_helps_where_sites_hold_one_class(tmp_path):
    sites = real_data("cohorts/cancerseek-by-source")

    def auroc(aggregation):
        plan = Plan.model_validate(
            {
                "models": ["oncofusion"],
                "validation": "cross-validation",
                "folds": 2,
                "training": {"aggregation": aggregation, "members": 2},
            }
        )
        results = run(sites, tmp_path / aggregation, plan).results
        return results.models["oncofusion"].pooled["auroc"].value

    corrected = auroc("scaffold")
    assert corrected > 0.965 and corrected > auroc("fedavg") + 0.005
