import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from oncofusion_client.data.folder import read_cohort
from support.helpers import QUICK_PLAN, command, edit, results_of


@pytest.mark.thorough
def test_the_default_study_is_synthetic_and_as_hard_as_real_life(tmp_path):
    done = command("simulate", cwd=tmp_path)
    results = results_of(tmp_path / "run")
    assert "synthetic" in done.stdout and "random-effects AUROC" in done.stdout
    assert results["synthetic"]
    for model in results["models"].values():
        early, late = (model["pooled"][f"sensitivity_99/stage/{stage}"] for stage in ("I", "IV"))
        assert 0.17 <= early["value"] < early["high"] < late["low"]
    assert "synthetic" in (tmp_path / "run/report.html").read_text()


@pytest.mark.thorough
def test_predict_repeats_what_an_external_site_scored(sites, tmp_path):
    hostile = "<script>$x$ [red]"
    site = (sites / "synthetic-d").rename(sites / hostile)
    for path in site.glob("*.csv"):
        edit(path, lambda rows: rows.replace("synthetic-d-S00001", "=1+1"))
    (tmp_path / "plan.toml").write_text(f"external_sites = [{json.dumps(hostile)}]\n{QUICK_PLAN}")
    out = tmp_path / "out"
    done = command("simulate", sites, "--plan", tmp_path / "plan.toml", "--out", out)
    assert "[red]" in done.stdout
    assert "<script>" not in (out / "report.html").read_text()

    edit(site / "samples.csv", lambda rows: rows.drop(columns=["cancer", "cancer_type", "stage"]))
    with (site / "samples.csv").open("a") as file:
        file.write("unmeasured,someone,male,50\n")
    done = command("predict", out / "model", site, "--out", tmp_path / "new.csv")
    scored, again = (
        pd.read_csv(out / "sites" / hostile / "predictions.csv"),
        pd.read_csv(tmp_path / "new.csv"),
    )
    assert "No call for 'unmeasured'" in done.stderr
    assert again[again.sample_id == "unmeasured"].probability.isna().all()
    again = again[again.sample_id != "unmeasured"].reset_index()
    pd.testing.assert_frame_equal(again[scored.columns], scored, check_dtype=False)
    assert scored.sample_id[0] == "'=1+1"


def test_a_damaged_model_is_refused(baseline, consortium, tmp_path):
    model = shutil.copytree(baseline.out / "model", tmp_path / "model")
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    done = command(
        "predict", model, consortium / "synthetic-a", "--out", tmp_path / "p", check=False
    )
    assert done.returncode == 1 and "checksum" in done.stderr


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("sed = 1", "plan.toml: unknown key 'sed'. Did you mean 'seed'?"),
        ('models = ["gpt"]', "models: no model is named 'gpt'"),
        ("[training]\nrounds = 0", "training.rounds = 0"),
        ("seed = ", "not valid TOML"),
        ('external_sites = ["x"]', "external_sites names 'x'"),
        ("[features.limits.protein]\nCAE = {lower = 1}", "names 'CAE', which no site has"),
    ],
)
@pytest.mark.thorough
def test_a_bad_plan_stops_before_training(consortium, tmp_path, plan, message):
    (tmp_path / "plan.toml").write_text(plan)
    done = command("simulate", consortium, "--plan", "plan.toml", check=False, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr and "Round" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["plan.toml"]


def test_a_bad_site_is_named_and_an_earlier_run_survives(sites, tmp_path):
    out = tmp_path / "out"
    command("split", sites / "synthetic-a", "--sites", 2, "--out", out)
    assert "already exists" in command("simulate", sites, "--out", out, check=False).stderr
    edit(sites / "synthetic-c/protein.csv", lambda rows: rows.assign(CEA="haemolysed"))
    done = command("simulate", sites, "--out", out, "--overwrite", check=False)
    assert "synthetic-c/protein.csv, line 2, column 'CEA': 'haemolysed'" in done.stderr
    assert (out / "site-1/samples.csv").exists()
    done = command("simulate", "--out", sites, "--overwrite", check=False)
    assert "OncoFusion did not write it" in done.stderr


@pytest.mark.parametrize(
    "way", [("--by", "sex"), ("--sites", 3), ("--sites", 3, "--dirichlet", 0.3)]
)
def test_split_keeps_every_row_and_each_patient_whole(consortium, tmp_path, way):
    source = consortium / "synthetic-a"
    command("split", source, *way, "--out", tmp_path / "out")
    whole, parts = (
        read_cohort(source),
        [read_cohort(part) for part in (tmp_path / "out").glob("[!.]*")],
    )
    assert sum(map(len, parts)) == len(whole)
    for part in parts:
        assert part.digest() == whole.where(np.isin(whole.sample_ids, part.sample_ids)).digest()
    samples = [pd.read_csv(path) for path in (tmp_path / "out").glob("*/samples.csv")]
    patients = [part.drop_duplicates("patient_id") for part in samples]
    assert pd.concat(patients).patient_id.is_unique
    shares = [part.cancer.mean() for part in patients]
    if way[0] == "--by":
        assert all(part.sex.nunique() == 1 for part in samples)
    else:
        assert (max(shares) - min(shares) > 0.2) == ("--dirichlet" in way)


def test_help_imports_nothing_heavy():
    script = (
        "import sys, atexit; from oncofusion.cli import main; sys.argv[1:] = ['--help'];"
        "atexit.register(lambda: print({'torch', 'numpy', 'flwr'} & set(sys.modules))); main()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "simulate" in done.stdout and done.stdout.endswith("set()\n")


def test_help_shows_defaults_plainly():
    assert " [default: run]" in command("simulate", "--help").stdout
