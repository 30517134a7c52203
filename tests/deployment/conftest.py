import shutil

import pytest

from oncofusion.study.plan import read_plan
from support.federation import Federation
from support.helpers import run
from support.loopback import LoopbackConsortium
from support.plans import MARKER, PLAN


@pytest.fixture(scope="session")
def simulated(marked_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("simulated")
    (out / "plan.toml").write_text(PLAN)
    return run(marked_data, out, read_plan(out / "plan.toml")).results.model_dump(mode="json")


@pytest.fixture(scope="module")
def live(marked_data, tmp_path_factory):
    """Running processes. The sites' data are a copy that tests may alter and restore."""
    data = shutil.copytree(marked_data, tmp_path_factory.mktemp(MARKER) / "data")
    sites = {folder.name: folder for folder in sorted(data.iterdir())}
    with LoopbackConsortium(tmp_path_factory.mktemp("homes"), sites) as consortium:
        consortium.data = data
        consortium.launch_all()
        yield consortium


@pytest.fixture
def federation(marked_data, tmp_path, plain_reports):
    return Federation(marked_data, tmp_path)


@pytest.fixture
def plain_reports(monkeypatch):
    """Drawing a report takes longer than a brief study, and tests of storage do not read it."""

    def write_report(results, folder, genes):
        (folder / "report.html").write_text(results.model_dump_json())

    monkeypatch.setattr("oncofusion_server.report.page.write_report", write_report)
