"""Running the examples of a manual: today's, or a release's."""

import os
import re
import subprocess
import sys
import tomllib

from oncofusion.study.plan import Plan
from oncofusion_client.home.policy import SiteSettings
from support.helpers import QUICK_PLAN, command, results_of


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def run_python_examples(docs, folder):
    """Returns the folder of the study that they save."""
    (folder / "example.py").write_text("\n".join(blocks(docs / "using.md", "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder / "study"


def validate_toml_examples(docs):
    """Returns the plans of plan.md."""
    plan, policy = map(tomllib.loads, blocks(docs / "privacy.md", "toml"))
    assert Plan.model_validate(plan).privacy.epsilon == 8
    for settings in (policy, *map(tomllib.loads, blocks(docs / "hospital.md", "toml"))):
        SiteSettings.model_validate({"name": "a", "data": "."} | settings)
    return [Plan.model_validate(tomllib.loads(text)) for text in blocks(docs / "plan.md", "toml")]


def run_add_on(docs, consortium, folder):
    """It must work once installed, and not before. Returns its pooled AUROC."""
    example = docs / "examples/add-on"
    plan = folder / "plan.toml"
    plan.write_text(f'models = ["perceptron"]\n{QUICK_PLAN}aggregation = "momentum"\n')
    arguments = ("simulate", consortium, "--plan", plan, "--out", folder / "run")
    assert "no model is named 'perceptron'" in command(*arguments, check=False).stderr

    record = folder / "installed/my_methods-1.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: my-methods\nVersion: 1\n")
    groups = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = (
        f"[{group}]\n{name} = {target}\n"
        for group, own in groups.items()
        for name, target in own.items()
    )
    (record / "entry_points.txt").write_text("".join(lines))
    path = [record.parent, example, *filter(None, [os.environ.get("PYTHONPATH")])]
    command(*arguments, env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))})
    return results_of(folder / "run")["models"]["perceptron"]["pooled"]["auroc"]["value"]
