"""Synthetic laboratories that differ in scale, and labels that go with site, batch or age."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import oncofusion
from oncofusion.errors import OncoFusionError
from oncofusion.models.folder import read_model
from oncofusion.preprocessing.fitting import from_a_reference
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.recipe import Intercepts
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.strata import offsets
from oncofusion.stats.roc import auroc_within
from oncofusion.study.plan import Plan
from oncofusion_client.data.formats.block import uncensored
from oncofusion_client.local.reference import Laboratory
from oncofusion_client.use.files import recalibrate_into
from oncofusion_client.use.trained import TrainedModel
from oncofusion_server.report.text import within_strata
from support.consortia import draw, findings_of, scored, write_site, write_sites
from support.federation import Federation
from support.helpers import predictions, quick_plan, run
from support.plans import BRIEF

pytestmark = pytest.mark.xdist_group("new hospital")
GAP = 3
TRAINING = {"rounds": 12, "members": 3}


def misread(values):
    """By a laboratory that reads every marker shifted and stretched."""
    return 3 + values * np.linspace(1.3, 2.5, values.shape[1])


@pytest.fixture(scope="module", params=["agreeing", "differing"])
def study(request, tmp_path_factory):
    """Two external sites with the same patients, 2% of them cancers. One misreads them."""
    root = tmp_path_factory.mktemp(request.param)
    rng = np.random.default_rng(0)
    write_sites(root / "data", rng, [(200, 300)] * 2, GAP)
    values, cancer = draw(rng, 200, 300, GAP)
    write_site(
        root / "data/s02", 50 * values + 900 if request.param == "differing" else values, cancer
    )
    values, cancer = draw(rng, 60, 2940, GAP)
    write_site(root / "data/shifted", misread(values), cancer)
    write_site(root / "data/true", values, cancer)
    plan = Plan(
        external_sites=["shifted", "true"],
        training=TRAINING,
        evaluation={"specificity": 0.9},
        acknowledge=["shared_patients"],
    )
    outcome = run(root / "data", root, plan)
    outcome.save(root / "out")
    return request.param, root, outcome


def test_a_shifted_screening_site_keeps_its_specificity_and_sensitivity(study):
    kind, _, outcome = study
    for model in outcome.results.models.values():
        shifted, true = (model.external.sites[site] for site in ("shifted", "true"))
        assert shifted["specificity_99"].value >= 0.97
        assert shifted["sensitivity_99"].value >= max(0.55, true["sensitivity_99"].value - 0.05)
        assert all(site["specificity_99"].value > 0.96 for site in model.sites.values())
    found = findings_of(outcome.results)
    assert ("local_reference" in found) == (kind == "differing")
    assert ("true" in found["assumes_reference"].sites) == (kind == "differing")
    assert "shifted" in found["assumes_reference"].sites


def test_the_plans_specificity_and_a_sites_own_threshold(study):
    _, root, outcome = study
    site = outcome.results.models["oncofusion"].external.sites["shifted"]
    rows = predictions(root / "data", root).query("site == 'shifted'")
    cut = rows.probability[rows.cancer == 0].quantile(0.9)
    assert site["specificity_target"].value == pytest.approx(0.9, abs=0.03)
    assert site["specificity_own"].value == pytest.approx(0.9, abs=0.005)
    assert site["sensitivity_own"].value == pytest.approx(
        np.mean(rows.probability[rows.cancer == 1] > cut), abs=0.02
    )
    assert "It takes 9 controls" in (root / "out/report.html").read_text()


def test_no_call_until_the_laboratory_has_a_reference(study, tmp_path):
    kind, root, outcome = study
    rng = np.random.default_rng(1)
    values, cancer = draw(rng, 300, 2000, GAP)
    before = scored(outcome.model, misread(values), "oncofusion")
    assert before.call.isna().all() and before.note.str.contains("recalibrate").all()
    assert scored(outcome.model, values, "oncofusion").call.isna().all() == (kind == "differing")

    write_site(tmp_path / "few", misread(draw(rng, 0, 12, GAP)[0]), [0] * 12)
    with pytest.raises(OncoFusionError, match="takes 20 with panel values, and there are 12"):
        recalibrate_into(tmp_path / "own", root / "out/model", tmp_path / "few", False)
    write_site(tmp_path / "lab", misread(draw(rng, 0, 80, GAP)[0]), [0] * 80)
    recalibrate_into(tmp_path / "own", root / "out/model", tmp_path / "lab", False)
    own = read_model(tmp_path / "own")
    after = scored(own, misread(values), "oncofusion")
    assert after.call[cancer == 0].mean() <= 0.03 and after.call[cancer == 1].mean() > 0.55
    assert after.call_target[cancer == 0].mean() == pytest.approx(0.1, abs=0.06)
    # The reference is stored, so neither the case mix nor the size of a file matters.
    for rows in (slice(1), slice(300)):
        alone = scored(own, misread(values)[rows], "oncofusion")
        np.testing.assert_allclose(alone.probability, after.probability[rows], atol=1e-6)
    assert scored(own, misread(values) + 8, "oncofusion").call.isna().all()


def test_one_drifted_batch_gets_no_call(study, tmp_path):
    kind, _, outcome = study
    values, cancer = draw(np.random.default_rng(2), 20, 200, GAP)
    batch = np.where(np.arange(220) < 190, "first", "second")
    write_site(tmp_path, values + 3 * (batch == "second")[:, None], cancer, batch=batch)
    found = TrainedModel(outcome.model).predict(tmp_path, explain=False)
    assert (found.call.isna() == ((batch == "second") | (kind == "differing"))).all()


def test_a_site_with_too_few_controls_is_named(tmp_path):
    rng = np.random.default_rng(0)
    write_sites(tmp_path / "data", rng, [(40, 40), (40, 40), (40, 2)], 2)
    values, cancer = draw(rng, 40, 40, 2)
    write_site(tmp_path / "data/s00", misread(values), cancer)
    with pytest.raises(OncoFusionError, match=r"panel on different scales.*'s02' has too few"):
        run(tmp_path / "data", tmp_path)


def test_each_site_keeps_its_own_reference_with_its_model(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "oncofusion_server.outcome.write_report",
        lambda _, folder, __: (folder / "report.html").touch(),
    )
    rng = np.random.default_rng(0)
    for at, site in enumerate("abc"):
        values, cancer = draw(rng, 40, 60, 2)
        write_site(tmp_path / "data" / site, values + 10 * at, cancer)
    federation = Federation(tmp_path / "data", tmp_path)
    study = federation.start(BRIEF)
    assert federation.conduct(study).state == "finished"
    assert read_model(study.results / "model").reference is None
    for site, home in federation.homes.items():
        model = oncofusion.load_model(home.study_folder("s") / "model")
        assert model.released.reference.site == site
        assert 0 < model.predict(tmp_path / "data" / site).call_95.mean() < 0.5


@pytest.mark.parametrize("tied_to", ["nothing", "site", "batch", "age"])
def test_labels_with_no_signal_within_their_strata_give_chance(tied_to, tmp_path):
    rng = np.random.default_rng(0)
    for at in range(4):
        stratum = np.full(600, at % 2) if tied_to == "site" else np.arange(600) % 2
        cancer = rng.random(600) < (0.5 if tied_to == "nothing" else 0.15 + 0.7 * stratum)
        values = rng.normal(0.5 * stratum[:, None], 1, (600, 20)).round(5)
        columns = {"batch": {"batch": stratum}, "age": {"age": 52 + 20 * stratum}}.get(tied_to, {})
        write_site(tmp_path / f"data/s{at}", values, 1 * cancer, **columns)

    def areas(balance):
        plan = quick_plan(validation="cross-validation", folds=2, training={"balance": balance})
        results = run(tmp_path / "data", tmp_path / str(len(balance)), plan).results
        return results, [model.pooled["auroc"].value for model in results.models.values()]

    assert areas(["site", "batch", "age"][: 2 + (tied_to == "age")])[1] == pytest.approx(
        [0.5] * 2, abs=0.06
    )
    if tied_to != "nothing":
        results, unbalanced = areas([])
        assert min(unbalanced) > 0.7
        within = results.models["oncofusion"].pooled["auroc_within_age"]
        assert ("five-year age band" in within_strata(results)) == (tied_to == "age")
        assert tied_to != "age" or within.value == pytest.approx(0.5, abs=0.05)


def test_the_auroc_within_strata_counts_the_pairs_of_one_stratum():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"stratum": rng.integers(-1, 4, 300), "cancer": rng.integers(2, size=300)})
    rows["score"] = rng.normal(rows.cancer + rows.stratum).round(1).astype("f4")
    strata = [own for number, own in rows.groupby("stratum") if number >= 0]
    expected = np.average(
        [roc_auc_score(own.cancer, own.score) for own in strata],
        weights=[own.cancer.sum() * (1 - own.cancer).sum() for own in strata],
    )
    columns = (rows[name].to_numpy() for name in ("score", "cancer"))
    found = auroc_within(*columns, np.arange(300), rows.stratum.to_numpy())
    assert found.value == pytest.approx(expected)


def referenced(values, cancer, modality="panel"):
    """The patients' scores against their site's own controls."""
    markers = [f"m{at}" for at in range(values.shape[1])]
    blank = np.zeros((len(markers), 1))
    scaling = Scaling(
        markers=markers,
        steps=from_a_reference(len(markers)),
        needs_reference=True,
        quartiles=blank.repeat(2, axis=1),
        knots=blank,
        bin_means=blank[:, :0],
    )
    site = Measurements.undescribed(
        {modality: uncensored(markers, values.astype("f4"))}, len(cancer)
    )
    everyone = np.arange(len(cancer))
    return Laboratory(site, cancer, everyone, everyone >= 0).cross_fitted(modality, scaling)


def test_a_reference_keeps_unflagged_limits_from_giving_the_label_away():
    cancer = np.arange(400) % 2
    noise = np.random.default_rng(0).lognormal(size=(400, 10))
    scores = referenced(noise.clip(np.where(cancer, 0.7, 0.1)[:, None]), cancer, "protein")
    assert roc_auc_score(cancer, scores.mean(axis=1)) == pytest.approx(0.5, abs=0.07)


def test_few_controls_are_read_no_differently_from_cancers():
    rng = np.random.default_rng(0)
    cancer = 1 * (np.arange(40) >= 6)
    draws = (referenced(rng.normal(size=(40, 100)), cancer) for _ in range(30))
    areas = [roc_auc_score(cancer, np.abs(scores).mean(axis=1)) for scores in draws]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.06)


def test_a_marker_that_few_controls_have_is_missing_for_everyone():
    values, cancer = draw(np.random.default_rng(0), 30, 30, 2)
    values[32:, 0] = np.nan
    assert np.isnan(referenced(values, cancer)).all(axis=0).tolist() == [True] + [False] * 9


def test_offsets_balance_each_of_many_small_strata():
    rng = np.random.default_rng(0)
    strata = [rng.integers(levels, size=200) for levels in (12, 6, 2)]
    cancer = 1 * (rng.random(200) < expit(0.6 * (strata[1] - 2.5) + strata[0] % 2 - 0.5))
    found = offsets(
        cancer, np.ones(200), strata, Intercepts(by_site=True, shared_prevalence=0.5), 5
    )
    for stratum in strata:
        np.testing.assert_allclose(np.bincount(stratum, cancer - expit(found)), 0, atol=0.3)


def test_another_case_mix_is_no_other_scale(tmp_path):
    rng = np.random.default_rng(0)
    for at, sizes in enumerate([(90, 10), (20, 80), (0, 60)]):
        cancer = np.repeat([0, 1], sizes)
        write_site(
            tmp_path / f"data/s{at}",
            rng.normal(1.5 * cancer[:, None], 1, (len(cancer), 10)),
            cancer,
        )
    results = run(tmp_path / "data", tmp_path, quick_plan(models=["logistic"])).results
    assert not {"local_reference", "assumes_reference"} & set(findings_of(results))
