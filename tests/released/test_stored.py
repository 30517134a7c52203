"""What users stored with the last release opens whole, and gives the same answers."""

import json
import re

import pandas as pd
import pytest

import oncofusion
from oncofusion.models import model_names
from oncofusion_server.results import Results
from support.accountant import recomputed
from support.helpers import command
from support.loopback import LoopbackConsortium
from support.plans import SHORT_PLAN

pytestmark = pytest.mark.xdist_group("released")
PRIVATE_PLAN = SHORT_PLAN + "privacy = {epsilon = 10.0}\n"
EVERY_KIND = """
validation = "cross-validation"
folds = 2
training = {rounds = 2, local_steps = 2, members = 2}
tuning = {learning_rate = [0.01, 0.02]}
methods = {panel = ["TP53", "CEA", "CA-125", "OPN", "HE4"]}
"""


def test_a_model_of_every_kind_scores_as_it_did(release, consortium, tmp_path):
    assert command("--version", env=release.env).stdout.strip() == "0.1.0"
    catalogue = release.source / "common/oncofusion/models/catalogue"
    released = sorted(path.stem for path in catalogue.glob("[a-z]*.py"))
    assert set(released) <= set(model_names())
    models = [*released, "oncofusion:no_attention", "xgboost:only=protein"]
    plan = tmp_path / "plan.toml"
    plan.write_text(f"models = {json.dumps(models)}\n{EVERY_KIND}")
    command("simulate", consortium, "--plan", plan, "--out", tmp_path / "run", env=release.env)
    model = tmp_path / "run/model"
    site = consortium / "synthetic-a"
    command("predict", model, site, "--no-explain", "--out", tmp_path / "then.csv", env=release.env)
    command("predict", model, site, "--no-explain", "--out", tmp_path / "now.csv")

    then = pd.read_csv(tmp_path / "then.csv")
    assert set(then.model) == set(models)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "now.csv")[then.columns], then, atol=1e-6)
    stored = json.loads((tmp_path / "run/results.json").read_text())
    results = Results.model_validate_json(json.dumps(stored))
    for name, figures in stored["models"].items():
        assert results.models[name].pooled["auroc"].model_dump() == figures["pooled"]["auroc"]


def spent_by_study(network):
    printed = network.site("a", "budget").stdout
    found = re.findall(r"^(old|All together) +([\d.]+)", printed, re.MULTILINE)
    return {study: float(epsilon) for study, epsilon in found}


def test_homes_keep_their_keys_studies_ledgers_and_logs(release, marked_data, tmp_path):
    data = {name: marked_data / name for name in "ab"}
    with LoopbackConsortium(tmp_path, data, release.path) as network:
        network.launch_all()
        network.propose("old", PRIVATE_PLAN)
        network.approve("old")
        results = network.results("old")
    budget = spent_by_study(network)
    log = network.audit("a")
    last_hash = network.site("a", "audit").stdout.split()[-1]

    network.extra_environment = {}
    # The release's accountant was looser, so the same charges now come to less.
    assert spent_by_study(network)["old"] == pytest.approx(recomputed(log), abs=0.02)
    assert 0 < recomputed(log) <= budget["old"] == pytest.approx(10, abs=0.1)
    assert "intact" in network.site("a", "audit", "--expect", last_hash).stdout
    assert "intact" in network.coordinator("audit").stdout
    assert "old" in network.site("a", "studies").stdout
    assert "finished" in network.study("status", "old").stdout
    network.study("fetch", "old", "--out", tmp_path / "again")
    assert json.loads((tmp_path / "again/results.json").read_text()) == results
    assert oncofusion.load_model(tmp_path / "again/model").predict(data["a"]).call.notna().any()

    with network:
        network.launch_all()
        network.propose("new", PRIVATE_PLAN)
        network.approve("new")
        assert network.results("new")["models"]["logistic"]["pooled"]["auroc"]
    assert network.audit("a")[: len(log)] == log
    spent = spent_by_study(network)
    assert spent["All together"] > spent["old"] == pytest.approx(recomputed(log), abs=0.02)
