import shutil
import sys

import pytest
from hypothesis import settings

from oncofusion_sim.synthetic import write_consortium
from support.helpers import edit, recorded_study
from support.plans import MARKER
from support.release import built_release

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def subnormal_floats_stay_on():
    yield
    assert sys.float_info.min / 2 > 0


@pytest.fixture(scope="session")
def consortium(tmp_path_factory):
    """Four small synthetic sites. Do not alter them: use `sites` for that."""
    folder = tmp_path_factory.mktemp("consortium")
    write_consortium(folder, seed=1, scale=0.4)
    return folder


@pytest.fixture
def sites(consortium, tmp_path):
    return shutil.copytree(consortium, tmp_path / "data")


@pytest.fixture(scope="session")
def baseline(consortium, tmp_path_factory):
    """One quick study, with every reply as it crossed the wire."""
    return recorded_study(consortium, tmp_path_factory.mktemp("baseline"))


@pytest.fixture(scope="session")
def marked_data(consortium, tmp_path_factory):
    """Three sites with the marker in every id and path."""
    root = tmp_path_factory.mktemp(MARKER)
    for name, source in zip("abc", sorted(consortium.iterdir()), strict=False):
        (root / name).mkdir()
        for path in source.glob("*.csv"):
            edit(
                shutil.copy(path, root / name),
                lambda rows: rows.replace(r"^synthetic-", f"{MARKER}-", regex=True),
            )
    return root


@pytest.fixture
def browser():
    """A Chromium page that may load only files and loopback, and must log no error."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = driver.chromium.launch(
            executable_path=chromium, args=[rules, "--no-proxy-server", "--disable-quic"]
        ).new_page()
        page.errors, requests = [], []
        page.on(
            "console", lambda message: message.type == "error" and page.errors.append(message.text)
        )
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert all(url.startswith(("file:", "data:", "http://127.0.0.1")) for url in requests)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return built_release(tmp_path_factory.mktemp("release"))
