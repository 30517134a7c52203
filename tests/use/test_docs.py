"""The manual's examples."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from oncofusion.study.plan import Plan
from oncofusion_client.home.policy import SiteSettings
from support.helpers import QUICK_PLAN, command, results_of

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_python_examples_run(tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks("using.md", "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "study/report.html").exists()


def test_the_toml_examples_are_valid_and_the_listed_defaults_are_true():
    defaults, *others = (
        Plan.model_validate(tomllib.loads(text)) for text in blocks("plan.md", "toml")
    )
    assert defaults == Plan() and Plan() not in others
    plan, policy = map(tomllib.loads, blocks("privacy.md", "toml"))
    assert Plan.model_validate(plan).privacy.epsilon == 8
    for settings in (policy, *map(tomllib.loads, blocks("hospital.md", "toml"))):
        SiteSettings.model_validate({"name": "a", "data": "."} | settings)


def test_the_add_on_works_once_installed_and_not_before(consortium, tmp_path):
    example, plan = DOCS / "examples/add-on", tmp_path / "plan.toml"
    plan.write_text(f'models = ["perceptron"]\n{QUICK_PLAN}aggregation = "momentum"\n')
    arguments = ("simulate", consortium, "--plan", plan, "--out", tmp_path / "run")
    assert "no model is named 'perceptron'" in command(*arguments, check=False).stderr

    (record := tmp_path / "installed/my_methods-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: my-methods\nVersion: 1\n")
    groups = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = (
        f"[{group}]\n{name} = {target}\n"
        for group, own in groups.items()
        for name, target in own.items()
    )
    (record / "entry_points.txt").write_text("".join(lines))
    command(*arguments, env=os.environ | {"PYTHONPATH": f"{record.parent}{os.pathsep}{example}"})
    assert results_of(tmp_path / "run")["models"]["perceptron"]["pooled"]["auroc"]["value"] > 0.75
