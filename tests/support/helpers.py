"""Small synthetic studies, and ways to alter their files."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from oncofusion.study.plan import Plan
from oncofusion_sim.simulate import simulate, site_folders

ONCOFUSION = str(Path(sys.executable).with_name("oncofusion"))
QUICK_PLAN = "[training]\nrounds = 5\nlocal_steps = 4\nmembers = 3\nlearning_rate = 0.02\n"


def quick_plan(**changes):
    training = {"rounds": 5, "local_steps": 4, "members": 3, "learning_rate": 0.02}
    return Plan.model_validate(changes | {"training": training | changes.get("training", {})})


def run(sites, out, plan=None, **options):
    return simulate(site_folders(sites), plan or quick_plan(), out, **options)


def recorded_study(sites, out, plan=None):
    """With every reply as it crossed the wire."""
    wire = []

    def tap(site, carrier):
        def recorded(content):
            reply = carrier(content)
            reply.add_done_callback(lambda done: wire.append((site, done.result())))
            return reply

        return recorded

    outcome = run(sites, out, plan, tap=tap)
    outcome.save(out)
    return SimpleNamespace(out=out, results=outcome.results, model=outcome.model, wire=wire)


def command(*arguments, check=True, **options):
    done = subprocess.run(
        [ONCOFUSION, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    if check:
        assert done.returncode == 0, done.stderr
    return done


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def edit(path, change):
    change(read_text_table(path)).to_csv(path, index=False)


def predictions(sites, out, model="oncofusion"):
    rows = pd.concat(
        pd.read_csv(path)
        .merge(pd.read_csv(sites / path.parent.name / "samples.csv"))
        .assign(site=path.parent.name)
        for path in sorted(out.glob("sites/*/predictions.csv"))
    )
    return rows[rows.model == model]


def results_of(out):
    return json.loads((out / "results.json").read_text())


def real_data(path):
    root = os.environ.get("ONCOFUSION_DATA")
    if not root or not Path(root, path).exists():
        pytest.skip("ONCOFUSION_DATA does not point to the real cohorts")
    return Path(root, path)
