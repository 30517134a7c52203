"""Programs that follow the last release's manual run on today's code."""

import pytest

from support.manual import run_add_on, run_python_examples, validate_toml_examples

pytestmark = pytest.mark.xdist_group("released")


def test_its_python(release, tmp_path):
    assert (run_python_examples(release.source / "docs", tmp_path) / "report.html").exists()


def test_its_plans_and_settings(release):
    assert len(validate_toml_examples(release.source / "docs")) > 1


def test_its_add_on(release, consortium, tmp_path):
    assert run_add_on(release.source / "docs", consortium, tmp_path) > 0.75
