"""Nothing reaches a model that should not."""

import numpy as np
import pytest

from oncofusion_sim.synthetic import write_consortium
from support.helpers import edit, predictions, quick_plan, read_text_table, run

HELD = "synthetic-b"


def fingerprints(results):
    return {
        (name, *training.held_out_sites): (training.weights_sha256, training.calibration)
        for name, model in results.models.items()
        for training in model.trainings
    }


def flip_labels(site):
    edit(site / "samples.csv", lambda rows: rows.assign(cancer=1 - rows.cancer.astype(int)))


def replace_features(site):
    edit(site / "methylation.csv", lambda rows: rows.assign(region_01="0.9", extra=rows.region_02))
    (site / "mutation.csv").rename(site / "other.csv")


def raise_limits(site):
    edit(site / "protein.csv", lambda rows: rows.replace(r"^<.*", "<30", regex=True))


def rename_types(site):
    edit(site / "samples.csv", lambda rows: rows.replace({"Lung": "Kidney", "Liver": "Bladder"}))


@pytest.mark.parametrize("alter", [flip_labels, replace_features, raise_limits, rename_types])
def test_a_site_does_not_reach_the_fold_that_holds_it_out(alter, sites, baseline, tmp_path):
    alter(sites / HELD)
    before, after = fingerprints(baseline.results), fingerprints(run(sites, tmp_path).results)
    assert {key for key in before if before[key] == after[key]} == {
        ("oncofusion", HELD),
        ("logistic", HELD),
    }


def test_an_external_site_does_not_reach_any_model(sites, tmp_path):
    plan = quick_plan(external_sites=[HELD])
    before = run(sites, tmp_path / "before", plan).results
    flip_labels(sites / HELD)
    raise_limits(sites / HELD)
    after = run(sites, tmp_path / "after", plan).results
    assert fingerprints(before) == fingerprints(after)
    model = before.models["oncofusion"]
    assert HELD not in model.sites
    assert model.external.sites[HELD]["auroc"].value > 0.7
    assert after.models["oncofusion"].external.sites[HELD]["auroc"].value < 0.3


def test_the_same_seed_repeats_whatever_the_order_of_rows_and_columns(sites, baseline, tmp_path):
    for path in sites.glob("*/*.csv"):
        edit(path, lambda rows: rows.sample(frac=1, random_state=0).iloc[:, ::-1])
    assert run(sites, tmp_path).results == baseline.results


def test_another_seed_differs(consortium, baseline, tmp_path):
    other = fingerprints(run(consortium, tmp_path, quick_plan(seed=1)).results)
    assert not any(other[key] == value for key, value in fingerprints(baseline.results).items())


def test_the_numbers_in_censored_cells_carry_nothing(sites, tmp_path):
    rng = np.random.default_rng(0)

    def rewrite(numbers):
        for path in sites.glob("*/protein.csv"):
            rows = read_text_table(path)
            labels = read_text_table(path.with_name("samples.csv")).set_index("sample_id").cancer
            for marker in rows.columns[1:]:
                low = rows[marker].str.startswith("<")
                rows.loc[low, marker] = numbers(rows[marker][low], labels[rows.sample_id[low]])
            rows.to_csv(path, index=False)

    # Each assay run has its own limit, and holds one diagnosis.
    rewrite(
        lambda cells, labels: [
            f"<{float(cell[1:]) * (1.2 if label == '1' else 1):.4g}"
            for cell, label in zip(cells, labels, strict=True)
        ]
    )
    revealing = run(sites, tmp_path / "revealing").results
    rewrite(lambda cells, _: rng.permutation(cells.to_numpy()))
    assert run(sites, tmp_path / "shuffled").results == revealing
    assert predictions(sites, tmp_path / "shuffled").equals(
        predictions(sites, tmp_path / "revealing")
    )


def test_shuffled_labels_give_chance(tmp_path):
    sites, rng = tmp_path / "data", np.random.default_rng(0)
    write_consortium(sites, seed=2)
    tables = {path: read_text_table(path) for path in sorted(sites.glob("*/samples.csv"))}
    labels = {
        p: c for rows in tables.values() for p, c in zip(rows.patient_id, rows.cancer, strict=True)
    }
    shuffled = dict(zip(labels, rng.permutation(list(labels.values())), strict=True))
    for path, rows in tables.items():
        rows.assign(cancer=rows.patient_id.map(shuffled)).to_csv(path, index=False)
    plan = quick_plan(features={"max_selected": 5}, training={"rounds": 10})
    for model in run(sites, tmp_path, plan).results.models.values():
        mean = np.mean([site["auroc"].value for site in model.sites.values()])
        assert mean == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("settings", [{}, {"validation": "cross-validation", "folds": 12}])
def test_being_measured_is_no_evidence_of_cancer(settings, sites, tmp_path):
    rng = np.random.default_rng(0)
    for site in sites.iterdir():
        samples = read_text_table(site / "samples.csv")
        for modality in ("methylation", "mutation", "quality"):
            (site / f"{modality}.csv").unlink()
        noise = samples[["sample_id"]].assign(
            a=rng.random(len(samples)), b=rng.random(len(samples))
        )
        measured = rng.random(len(samples)) < np.where(samples.cancer == "1", 0.9, 0.2)
        # One marker has gaps of its own, so that the masks are tested too.
        noise.assign(b=noise.b.where(measured)).to_csv(site / "protein.csv", index=False)
        noise[measured].to_csv(site / "extra.csv", index=False)
    results = run(sites, tmp_path, quick_plan(**settings, training={"rounds": 20})).results
    assert "uneven_missingness" in {finding.kind for finding in results.findings}
    for model in results.models:
        rows = predictions(sites, tmp_path, model)
        gap = rows[rows.cancer == 1].probability.mean() - rows[rows.cancer == 0].probability.mean()
        assert abs(gap) < 0.05  # about 0.5 if the gaps are learnt


def test_many_sites_are_held_out_in_groups(sites, tmp_path):
    plan = quick_plan(models=["logistic"], site_groups=2)
    before = fingerprints(run(sites, tmp_path / "before", plan).results)
    flip_labels(sites / HELD)
    after = fingerprints(run(sites, tmp_path / "after", plan).results)
    assert len(before) == 3
    assert [key for key in before if before[key] == after[key]] == [
        ("logistic", HELD, "synthetic-d")
    ]
