"""One patient under several ids, at several sites, or in a model's training and its test."""

import json

import numpy as np
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.wire import read_reply
from oncofusion.study.plan import Plan
from oncofusion_client.cli.render import notice_text
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.home.live_data import LiveData
from oncofusion_client.home.notice import approval_notice
from oncofusion_server.home.studies import Study
from support.consortia import draw, findings_of, write_site
from support.federation import Federation
from support.helpers import command, edit, quick_plan, results_of, run
from support.hospitals import answer, approve_all, conduct, make_homes, spec_of

LOGISTIC = Plan(models=["logistic"])


def noise(rng, patients, markers=60):
    return rng.normal(size=(patients, markers)).round(3), np.arange(patients) % 2


def test_copies_of_a_row_are_one_patient(tmp_path):
    rng = np.random.default_rng(0)
    for site in "ab":
        values, cancer = (np.repeat(part, 3, 0) for part in noise(rng, 60))
        values[1::3, 7] += 1  # as when a pipeline is run again
        write_site(tmp_path / "data" / site, values, cancer)
    plan = Plan(models=["logistic"], validation="cross-validation")
    results = run(tmp_path / "data", tmp_path, plan).results
    assert results.models["logistic"].pooled["auroc"].value == pytest.approx(0.5, abs=0.12)
    assert results.sites["a"].cancers == 30
    assert findings_of(results)["merged_repeats"].sites == ["a", "b"]
    assert "repeat another id's" in command("site", "check", tmp_path / "data/a").stdout
    assert len(read_study_cohort(tmp_path / "data/a", {"a-00001"})) == 177


def test_a_private_study_stops_at_copies_before_it_spends(tmp_path, caplog):
    rng = np.random.default_rng(0)
    for site in "abc":
        write_site(tmp_path / "data" / site, *(np.repeat(part, 2, 0) for part in noise(rng, 60)))
    homes = make_homes(tmp_path / "data", tmp_path)
    spec = spec_of(homes, Plan.model_validate({"privacy": {"epsilon": 8.0}}))
    with pytest.raises(AttributeError, match="Refusal"):
        approve_all(homes, spec)
    assert "repeat another patient's" in caplog.text
    assert not homes["a"].ledger.spent()["s"]


def test_sites_that_share_patients_stop_the_study(tmp_path):
    rng = np.random.default_rng(0)
    values, cancer = noise(rng, 200)
    for site, rows in {"a": slice(0, 80), "b": slice(73, 140), "c": slice(140, 200)}.items():
        write_site(tmp_path / "data" / site, values[rows], cancer[rows])
    # The copies differ in their columns and their modalities.
    edit(tmp_path / "data/b/panel.csv", lambda rows: rows.drop(columns="m3").iloc[:, ::-1])
    write_site(tmp_path / "data/a", *noise(rng, 80), modality="extra")
    with pytest.raises(OncoFusionError, match=r"values: 'a' and 'b' share at least 7\. "):
        run(tmp_path / "data", tmp_path / "stopped", LOGISTIC)
    plan = Plan(models=["logistic"], acknowledge=["shared_patients"])
    results = run(tmp_path / "data", tmp_path, plan).results
    assert findings_of(results)["shared_patients"].sites == ["a", "b"]


@pytest.mark.parametrize("difference", ["an empty column", "decimals"])
def test_copies_that_were_saved_differently_are_found(difference, tmp_path):
    values, cancer = np.random.default_rng(0).normal(size=(100, 20)), np.arange(100) % 2
    for at, site in enumerate("abc"):
        own = values.round(3 + at) if difference == "decimals" else values.copy()
        own[:, at] = own[:, at] if difference == "decimals" else np.nan
        write_site(tmp_path / "data" / site, own, cancer)
    with pytest.raises(OncoFusionError, match="identical values"):
        run(tmp_path / "data", tmp_path, LOGISTIC)


@pytest.mark.parametrize("panel", ["one", "integers", "derived", "sparse", "floor", "imputed"])
def test_rows_that_match_by_chance_pass(panel, tmp_path):
    rng = np.random.default_rng(0)
    for site in "abc":
        values, cancer = draw(rng, 700, 700, 2)
        level = np.exp(values[:, :1]).round(2)
        values = {
            "one": values[:, :1].round(3),
            "integers": (3 * values[:, :6]).round(),
            "derived": np.hstack([level, 2 * level, level**2, np.log(level + 1), 1 / (level + 1)]),
            "floor": np.exp(values[:, :1] + rng.normal(0, 0.4, (1400, 30))).round(2).clip(2.5),
            "imputed": np.where(rng.random((1400, 1)) < 0.2, np.median(values, axis=0), values),
            "sparse": (rng.random((1400, 80)) < 0.005 + 0.03 * cancer[:, None]) * 1,
        }[panel]
        write_site(tmp_path / "data" / site, values, cancer)
    results = run(tmp_path / "data", tmp_path, LOGISTIC).results
    assert "merged_repeats" not in findings_of(results)
    assert results.sites["a"].cancers == 700


def test_fingerprints_differ_from_study_to_study(marked_data, tmp_path):
    homes, seen = make_homes(marked_data, tmp_path), []

    def overheard(home, content):
        sent = answer(home, content)
        if (reply := read_reply(sent)).kind == "fingerprints":
            seen.append(np.concatenate(reply.by_view))
        return sent

    for name in ("first", "second"):
        spec = spec_of(homes, quick_plan(models=["logistic"], training={"rounds": 2}), name)
        approve_all(homes, spec)
        conduct(homes, spec, overheard)
    assert len(seen[0]) > 500 and not np.isin(*seen).any()


@pytest.mark.thorough
def test_validate_recognises_the_patients_that_trained_the_model(baseline, sites, tmp_path):
    model, site = baseline.out / "model", (sites / "synthetic-b").rename(tmp_path / "renamed")
    for path in site.glob("*.csv"):
        edit(path, lambda rows: rows[~rows.sample_id.str.endswith(("017", "100"))])
    refused = command("validate", model, site, "--out", tmp_path / "out", check=False)
    assert refused.returncode and "fitted on patients of 'renamed'" in refused.stderr
    done = command("validate", model, site, "--out", tmp_path / "out", "--with-training-sites")
    assert "include those that trained it" in " ".join(done.stdout.split())
    assert results_of(tmp_path / "out")["training_sites"] == ["renamed"]


def test_a_validation_study_leaves_out_the_training_sites(marked_data, tmp_path):
    federation = Federation(marked_data, tmp_path)
    settings = tmp_path / "b/settings.toml"
    settings.write_text('pseudonym = "zeta"\n' + settings.read_text())
    first = federation.start(quick_plan(models=["logistic"], external_sites=["c"]))
    federation.conduct(first)
    model = first.results / "model"
    assert json.loads((model / "model.json").read_text())["model"]["trained_on"]["sites"] == [
        "a",
        "zeta",
    ]
    assert '"b"' not in (model / "model.json").read_text()

    def start(name, *options):
        return federation.command("coordinator", "study", "start", name, "--model", model, *options)

    assert "Left out, since they trained this model: a, b." in start("default")
    assert list(Study(federation.coordinator, "default").order().spec.sites) == ["c"]
    assert "Error: 'b' trained this model" in start("named", "--site", "b", "--site", "c")

    start("all", "--with-training-sites")
    study = Study(federation.coordinator, "all")
    for site, home in federation.homes.items():
        federation.coordinator.invitation().save(home.invitation_file)
        notice = notice_text(approval_notice(home, study.order().spec, LiveData(home).current()))
        assert ("HELPED TO TRAIN" in " ".join(notice.split())) == (site != "c")
    federation.approve(study)
    federation.conduct(study)
    assert results_of(study.results)["training_sites"] == ["a", "zeta"]
    assert "never trained on" not in (study.results / "report.html").read_text()
