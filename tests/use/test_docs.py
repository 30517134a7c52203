"""The manual's examples."""

from pathlib import Path
from typing import get_args

import pytest

from oncofusion.models.declaration import Released
from oncofusion.protocol.exchange import Exempt
from oncofusion.protocol.menu import steps_of
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from support.manual import run_add_on, run_python_examples, validate_toml_examples

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.thorough
def test_the_python_examples_run(tmp_path):
    assert (run_python_examples(DOCS, tmp_path) / "report.html").exists()


def test_the_toml_examples_are_valid_and_the_listed_defaults_are_true():
    defaults, *others = validate_toml_examples(DOCS)
    assert defaults == Plan() and Plan() not in others


def test_the_add_on_works_once_installed_and_not_before(consortium, tmp_path):
    assert run_add_on(DOCS, consortium, tmp_path) > 0.75


def exemptions(kind):
    for name, field in getattr(kind, "model_fields", {}).items():
        yield from (mark.reason for mark in field.metadata if isinstance(mark, Exempt))
        yield from exemptions(kind.model_fields[name].annotation)
    for part in get_args(kind):
        yield from exemptions(part)


def test_the_page_on_data_protection_lists_all_that_is_declared_to_leave():
    page = (DOCS / "data-protection.md").read_text().lower()
    plan = Plan(models=["oncofusion", "logistic", "random_forest"])
    steps = steps_of(spec := StudySpec(id="s", plan=plan, sites=dict.fromkeys("abc", "")), "a")
    declared = [
        *(sentence for step in steps for sentence in step.leaves(spec, "a")),
        *(part.value for part in Released),
        *(reason for step in steps for reason in exemptions(step.reply)),
    ]
    assert "describes the assay, or a value that a group shares" in declared
    assert [words for words in declared if words.lower() not in page] == []
