"""The manual's examples."""

from pathlib import Path

from oncofusion.study.plan import Plan
from support.manual import run_add_on, run_python_examples, validate_toml_examples

DOCS = Path(__file__).parents[2] / "docs"


def test_the_python_examples_run(tmp_path):
    assert (run_python_examples(DOCS, tmp_path) / "report.html").exists()


def test_the_toml_examples_are_valid_and_the_listed_defaults_are_true():
    defaults, *others = validate_toml_examples(DOCS)
    assert defaults == Plan() and Plan() not in others


def test_the_add_on_works_once_installed_and_not_before(consortium, tmp_path):
    assert run_add_on(DOCS, consortium, tmp_path) > 0.75
