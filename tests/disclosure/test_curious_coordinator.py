"""Each probe fails against today's sites, and succeeds against those of release 0.1.0."""

import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import oncofusion
from disclosure import gradient_probes
from disclosure import membership_probes as membership
from disclosure import reading_probes as reading
from disclosure.recording import record
from disclosure.trials import with_everyone, with_half, with_rare_types
from oncofusion.models import model_names
from oncofusion.study.plan import Plan
from support.consortia import write_site, write_sparse_panel
from support.helpers import read_text_table, real_data

pytestmark = pytest.mark.xdist_group("curious")
COHORTS = ["cancerseek", "delfi", "sparse"]
FEW_ROUNDS = {"training": {"rounds": 4}}  # no probe of these studies reads a later round


def then_and_now(trial, plan, release):
    return SimpleNamespace(trial=trial, then=record(trial, plan, release), now=record(trial, plan))


@pytest.fixture(scope="module")
def studied(release, tmp_path_factory):
    @cache
    def study(cohort):
        root = tmp_path_factory.mktemp(cohort)
        if cohort == "sparse":
            sites = root / "all"
            write_sparse_panel(sites, np.random.default_rng(0), (600, 480, 400, 320))
        else:
            sites = real_data(f"cohorts/{cohort}")
        return then_and_now(with_half(sites, root), FEW_ROUNDS, release)

    return study


@pytest.mark.parametrize("cohort", COHORTS)
def test_no_difference_of_sums_is_a_patients_value(cohort, studied):
    study = studied(cohort)
    assert not reading.true_values(reading.lone_values(study.now), study.trial)
    if cohort != "delfi":  # which has no ties
        assert len(reading.true_values(reading.lone_values(study.then), study.trial)) >= 5


def test_no_controls_score_can_be_read(studied):
    errors = {"then": [], "now": []}
    for study in map(studied, COHORTS):
        assert not any(claim.site for claim in reading.single_scores(study.now))
        for when, own in errors.items():
            recording = getattr(study, when)
            own.extend(
                reading.score_errors(reading.single_scores(recording), recording, study.trial)
            )
    assert len(errors["then"]) >= 5 and max(errors["then"]) <= 0.05
    assert np.median(errors["now"]) > 0.1


@pytest.mark.parametrize("cohort", COHORTS)
def test_sketches_hardly_show_who_took_part(cohort, studied):
    study = studied(cohort)
    then, now = (
        max(
            membership.mean_auc(study.trial, own)
            for own in membership.from_sketches(recording, study.trial).values()
        )
        for recording in (study.then, study.now)
    )
    assert now <= 0.6 < then


@pytest.mark.parametrize("cohort", COHORTS)
def test_the_operator_is_told_the_risk_that_the_totals_leave(cohort, studied):
    study = studied(cohort)
    trial = study.trial
    assert membership.told_at_approval(trial) == pytest.approx(
        membership.mean_auc(trial, membership.from_totals(study.now, trial)), abs=0.05
    )


@pytest.mark.thorough
def test_the_released_model_does_not_show_the_patients_of_a_rare_type(release, tmp_path):
    """Each half takes part in turn, since one half can score higher than the other by chance."""
    sites = real_data("cohorts/cancerseek")
    plan = {"site_groups": 2}
    trial, other = (
        with_half(sites, tmp_path / str(half), half, with_rare_types) for half in (0, 1)
    )
    study = then_and_now(trial, plan, release)
    swapped = record(other, plan)
    for model in Plan().models:
        assert max(membership.from_released_model(study.then, trial, model).values()) > 0.9
        halves = [
            membership.from_released_model(*own, model)
            for own in ((study.now, trial), (swapped, other))
        ]
        print(model, areas := pd.DataFrame(halves).mean())
        assert areas.max() <= 0.6
    for logits, _ in study.now.member_scores["logistic"].values():
        assert not np.ptp(logits, axis=0).any()


@pytest.mark.thorough
def test_no_model_gives_values_or_spans_where_patients_are_fewer_than_markers(release, tmp_path):
    rng = np.random.default_rng(0)
    cancer = np.arange(32) % 2
    for site in "abc":
        values = rng.lognormal(cancer[:, None] * (np.arange(120) < 20), 1)
        values[:, 90:] *= rng.random((len(cancer), 30)) < 0.25
        write_site(tmp_path / "all" / site, values.round(4), cancer, "protein")
    plan = {
        "training": {"rounds": 3, "members": 3},
        "methods": {"panel": ["m0", "m1", "m100"]},
        "site_groups": 3,
    }
    trial = with_everyone(tmp_path / "all", tmp_path)
    then = record(trial, plan | {"models": ["cdai", "radmc"]}, release)
    now = record(trial, plan | {"models": model_names()})
    assert {training.split(",")[0] for training, _ in reading.spans(then)} == {"cdai", "radmc"}
    assert reading.true_values(reading.lone_values(then), trial)
    assert not reading.spans(now)
    assert not reading.true_values(reading.lone_values(now), trial)


def test_overlapping_leaves_give_no_patients_diagnosis(release, tmp_path):
    rng = np.random.default_rng(0)
    cancer = np.arange(120) % 2
    for site in "ab":
        write_site(tmp_path / "all" / site, rng.normal(0.7 * cancer[:, None], 1, (120, 3)), cancer)
    trial = with_everyone(tmp_path / "all", tmp_path)
    study = then_and_now(trial, {"models": ["random_forest"], "training": {"members": 3}}, release)
    assert (
        len(reading.true_between_leaves(reading.between_leaves(study.then), study.then, trial)) > 5
    )
    assert not reading.between_leaves(study.now)


def test_release_one_let_two_runs_differ_by_one_patient(release, tmp_path):
    """Today's sites remember their studies, as test_withdrawal.py shows."""
    values = np.random.default_rng(0).normal(size=(60, 4))
    described = []
    for size in (60, 59):
        for site in "ab":
            write_site(tmp_path / str(size) / "all" / site, values[:size], np.arange(size) % 2)
        trial = with_everyone(tmp_path / str(size) / "all", tmp_path / str(size))
        described.append(record(trial, {"describe_only": True}, release).descriptions["a"])
    assert reading.patients_between(*described) == 1


def test_no_bin_of_the_networks_gradient_gives_a_value(tmp_path):
    """Release 0.1.0 had other knots. So this probe is proved on today's code without its rule."""
    unruled = shutil.copytree(Path(oncofusion.__file__).parent, tmp_path / "code/oncofusion")
    (unruled / "disclosure/neighbours.py").write_text("as_group_means = lambda values, *_: values")
    release = SimpleNamespace(path={"PYTHONPATH": str(unruled.parent)})
    rng = np.random.default_rng(0)
    cancer = np.arange(40) % 2
    for site in "abc":
        is_detected = rng.random((40, 40)) < np.linspace(0.15, 0.5, 40)
        values = rng.lognormal(0.5 * cancer[:, None], 1, (40, 40)) * is_detected
        write_site(tmp_path / "all" / site, values.round(5), cancer, "protein")
    trial = with_everyone(tmp_path / "all", tmp_path)
    plan = FEW_ROUNDS | {"models": ["oncofusion"], "network": {"paths": "network"}}
    study = then_and_now(trial, plan, release)
    then, now = (
        gradient_probes.are_true(gradient_probes.values_in_thin_bins(recording), trial)
        for recording in (study.then, study.now)
    )
    assert sum(then) >= 5 and np.mean(then) > 0.25
    assert np.mean(now) < 0.01  # the means of groups, of which a few match by chance


def test_a_gene_that_few_patients_carry_is_not_named(release, tmp_path):
    rng = np.random.default_rng(0)
    for site, common in {"a": "KRAS", "b": "APC", "c": "EGFR"}.items():
        folder = tmp_path / "all" / site
        write_site(folder, rng.normal(size=(60, 3)), np.arange(60) % 2)
        ids = read_text_table(folder / "samples.csv").sample_id
        genes = ["VHL", *[common] * 19, *["TP53"] * 40]
        calls = {"Tumor_Sample_Barcode": ids, "Hugo_Symbol": genes, "t_depth": 1000}
        pd.DataFrame(calls | {"t_alt_count": rng.integers(5, 90, 60)}).to_csv(
            folder / "mutation.maf", sep="\t", index=False
        )
    trial = with_everyone(tmp_path / "all", tmp_path)
    study = then_and_now(trial, FEW_ROUNDS | {"models": ["logistic"]}, release)
    assert "VHL fraction" in study.then.descriptions["a"]["assays"]["mutation"]["markers"]
    assert "VHL" not in str(study.now.descriptions)
    # Where a site does not name a gene, it is zero, and not missing.
    scaling = study.now.recipes["final"]["modalities"]["mutation"]["scaling"]
    assert "TP53 fraction" in scaling["markers"]
