"""Whole studies between real processes, over TLS."""

import json

import psutil
import pytest

from support.helpers import command, edit
from support.loopback import free_port, wait_until
from support.plans import MARKER, PLAN, SHORT_PLAN
from support.proxy import proxy_to

pytestmark = pytest.mark.xdist_group("studies")


def rounds_done(live, study):
    return sum(entry.get("study") == study and "round" in entry for entry in live.audit("a"))


def paused(live, study):
    return wait_until(lambda: live.status(study).get("state") == "paused" and live.status(study))


def test_a_deployed_study_matches_the_simulation(live, simulated):
    live.propose("plain", PLAN)
    live.await_proposal("plain", "a")
    notice = live.site("a", "approve", "plain", answers="y\ny\ny\n").stdout
    for words in ("What will leave", "What risk remains", "region_01", live.fingerprints["b"]):
        assert words in notice
    wait_until(lambda: live.status("plain")["awaited"] == ["b", "c"])
    rows = [line.split() for line in live.study("status", "plain").stdout.splitlines()]
    assert ["a", "online", "yes"] in rows
    assert ["b", "online", "not", "yet", "yes"] in rows
    live.approve("plain", ["b", "c"])
    assert live.results("plain") == simulated
    assert "sums" in live.site("a", "audit").stdout
    assert (live.root / "a/studies/plain/predictions.csv").exists()
    for name in (
        "report.html",
        "model/model.json",
        "model/model.safetensors",
        "model/model-card.md",
    ):
        assert (live.root / "b/studies/plain" / name).read_bytes() == (
            live.root / "plain-out" / name
        ).read_bytes()
    live.study("start", "retest", "--model", live.root / "plain-out/model", "--with-training-sites")
    live.approve("retest")
    assert live.results("retest")["models"]["oncofusion"]["meta"]["auroc"]["value"] > 0.8
    assert rounds_done(live, "retest") == 0
    sockets = psutil.Process(live.processes["a"].pid).net_connections()
    assert {item.raddr and item.raddr.port for item in sockets} == {live.port}


@pytest.mark.thorough
def test_kills_and_a_cut_connection_give_the_uninterrupted_result(live, simulated):
    with proxy_to(live.port) as proxy:
        health = free_port()
        live.kill("c")
        live.launch("c", "--health-port", health, HTTPS_PROXY=proxy.url)
        live.propose("rough", PLAN)
        live.approve("rough")
        command("health", "--health-port", health)
        for who, after in (("b", 2), ("coordinator", 5)):
            wait_until(lambda after=after: rounds_done(live, "rough") >= after)
            live.kill(who)
            assert rounds_done(live, "rough") < 12
            live.launch(who)
        wait_until(lambda: rounds_done(live, "rough") >= 8)
        proxy.cut.set()
        wait_until(lambda: live.status("rough")["awaited"] == ["c"] and "proxy" in live.log("c"))
        assert command("health", "--health-port", health, check=False).returncode
        live.study("stop", "rough")
        assert "stopped" in live.study("list").stdout
        proxy.cut.clear()
        live.study("resume", "rough")
        assert live.results("rough") == simulated
        assert proxy.carried > 10**6
    live.kill("c")
    live.launch("c")
    for site in live.sites:
        live.site(site, "audit")


@pytest.mark.thorough
def test_faults_and_changes_pause_a_study_and_leak_nothing(live):
    protein = live.data / "b/protein.csv"
    original = protein.read_bytes()
    live.propose("changed", SHORT_PLAN)
    live.approve("changed", ["a", "b"])
    wait_until(lambda: live.status("changed")["awaited"] == ["c"])
    edit(protein, lambda rows: rows.assign(**{rows.columns[1]: MARKER}))
    live.approve("changed", ["c"])
    assert "cannot be used" in paused(live, "changed")["reason"]
    assert MARKER in live.log("b")

    protein.write_bytes(original)
    assert live.site("b", "exclude", "nobody", check=False).returncode
    excluded = original.decode().splitlines()[1].split(",")[0]
    live.site("b", "exclude", excluded)
    live.study("resume", "changed")
    wait_until(lambda: live.status("changed")["data_changed"])
    settings = live.root / "b/settings.toml"
    plain = settings.read_text()
    settings.write_text('pseudonym = "zeta"\n' + plain)
    assert "Restarted" in live.study("resume", "changed").stdout
    live.approve("changed", attempt=1)
    results = live.results("changed")
    assert list(results["sites"]) == ["a", "c", "zeta"]
    assert '"b"' not in json.dumps(results)
    assert f"{excluded}," not in (live.root / "b/studies/changed/predictions.csv").read_text()
    settings.write_text(plain)
    live.site("b", "exclude", excluded, "--undo")

    for path in [live.root / "coordinator.log", *(live.root / "coordinator").rglob("*")]:
        assert path.is_dir() or MARKER.encode() not in path.read_bytes(), path


@pytest.mark.thorough
def test_a_declining_site_is_dropped_and_the_study_is_purged(live):
    live.propose("fewer", SHORT_PLAN)
    live.await_proposal("fewer", "c")
    live.site("c", "decline", "fewer")
    assert "declined" in paused(live, "fewer")["reason"]
    live.study("drop", "fewer", "c", "--yes")
    live.await_proposal("fewer", "a", attempt=1)
    assert "NOT MASKED" in live.site("a", "approve", "fewer", check=False).stdout
    assert "waiting" in live.site("a", "studies").stdout.partition("fewer")[2].splitlines()[0]
    live.approve("fewer", ["a", "b"], attempt=1)
    assert list(live.results("fewer")["sites"]) == ["a", "b"]

    live.study("purge", "fewer", "--yes")
    live.site("a", "purge", "fewer", "--yes")
    assert not (live.root / "a/studies/fewer").exists()
    assert [path.name for path in live.root.glob("coordinator/studies/fewer/[!.]*")] == [
        "order.json"
    ]
    assert "fewer" in live.site("a", "audit").stdout
    assert "purged" in live.coordinator("audit").stdout
