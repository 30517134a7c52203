"""A full disk at any stage, at either role, pauses a study, which then ends as it would have."""

import errno
import itertools
import os
import signal
import traceback
from collections import Counter
from contextlib import ExitStack

import pytest

from oncofusion.privacy.accounting import epsilon_of
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import read_reply
from oncofusion_client.home.home import SiteHome
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.standing import summary
from oncofusion_server.home.studies import Study
from support.disks import fill, leftovers, make_room, small_disk
from support.federation import Federation, has_results, results_of
from support.loopback import LoopbackConsortium, wait_until
from support.plans import BRIEF, BRIEF_PRIVATE, PLAN

MEGABYTE = 1024


@pytest.fixture
def on_retry(monkeypatch):
    """The coordinator tries again at once, after calling each function in this list."""
    hooks = []

    def is_due(_):
        for hook in hooks:
            hook()
        return True

    monkeypatch.setattr("oncofusion_server.network.backoff.Backoff.is_due", is_due)
    return hooks


def more_and_more():
    return itertools.accumulate(itertools.count(1))


def refusal(reply):
    return getattr(read_reply(reply), "reason", None)


@pytest.mark.parametrize("role", ["coordinator", "a"])
def test_every_write_fails_once_in_every_exchange(federation, monkeypatch, on_retry, role):
    federation.conduct(calm := federation.start(BRIEF, "calm"))
    study = federation.start(BRIEF)
    working = ["coordinator"]
    exchanges = []
    failed = set()
    shown = set()
    fsync = os.fsync

    def tap(site, content):
        if site == "a" and content not in exchanges:
            exchanges.append(content)
        working.append(site)
        try:
            return federation.answer(site, content)
        finally:
            working.pop()

    def failing_once(descriptor):
        stack = tuple((frame.f_code, line) for frame, line in traceback.walk_stack(None))
        if working[-1] == role and (len(exchanges), stack) not in failed:
            failed.add((len(exchanges), stack))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    federation.tap = tap
    on_retry.append(lambda: shown.add(summary(study.status())))
    monkeypatch.setattr(os, "fsync", failing_once)
    assert federation.conduct(study).state == "finished"
    assert {exchange for exchange, _ in failed} >= set(range(1, len(exchanges) + 1))
    assert results_of(study) == results_of(calm)
    assert all(has_results(home, study) for home in federation.homes.values())
    who = "The coordinator" if role == "coordinator" else "Site 'a' did not answer: it"
    assert shown > {"finished"}
    assert all(text.startswith(f"paused. {who} cannot write") for text in shown - {"finished"})
    for home in (federation.coordinator, *federation.homes.values()):
        assert home.audit.fault() is None
    assert not leftovers(federation.root)


@pytest.mark.thorough
def test_a_private_site_pays_once_however_little_room_it_has(
    marked_data, tmp_path, plain_reports, on_retry
):
    """Each request meets a really full disk, which then has one more page for each try."""
    with small_disk(tmp_path / "a", 4 * MEGABYTE) as disk:
        federation = Federation(marked_data, tmp_path)
        home = federation.homes["a"]
        study = federation.start(BRIEF_PRIVATE)
        tries = Counter()
        reasons = set()

        def tap(site, content):
            if site != "a":
                return federation.answer(site, content)
            fill(disk, pages_left=tries[content])
            tries[content] += 1
            reply = federation.answer(site, content)
            make_room(disk)
            reasons.add(refusal(reply))
            released = read_reply(reply).kind not in ("refusal", "consent")  # signatures vary
            if released and federation.answer(site, content) != reply:
                reasons.add("another reply to the same request")
            return reply

        federation.tap = tap
        assert federation.conduct(study).state == "finished"
        assert reasons == {None, Reason.STORAGE}
        assert min(tries.values()) > 1
        assert has_results(home, study)
        spent = [epsilon_of(own.ledger.spent()["s"], 1e-5) for own in federation.homes.values()]
        assert spent == pytest.approx([spent[1]] * 3)
        SiteHome(disk).check_ledger()
        assert not leftovers(disk)


@pytest.mark.thorough
def test_a_coordinator_goes_on_however_little_room_it_has(
    marked_data, tmp_path, plain_reports, on_retry
):
    """Its disk is full after each reply, and then has a few more pages for each try."""
    with small_disk(tmp_path / "coordinator", 4 * MEGABYTE) as disk:
        federation = Federation(marked_data, tmp_path)
        federation.conduct(calm := federation.start(BRIEF, "calm"))
        study = federation.start(BRIEF)
        pages = more_and_more()
        shown = set()

        def tap(site, content):
            nonlocal pages
            pages = more_and_more()
            fill(disk)
            return federation.answer(site, content)

        def free_a_page():
            shown.add(study.status().state)
            fill(disk, pages_left=next(pages))

        federation.tap = tap
        on_retry.append(free_a_page)
        assert federation.conduct(study).state == "finished"
        assert shown == {"paused", "finished"}
        assert results_of(study) == results_of(calm)
        assert all(has_results(home, study) for home in federation.homes.values())
        assert not leftovers(disk)


def test_a_purge_makes_room_on_a_full_disk(marked_data, tmp_path, plain_reports):
    with (
        small_disk(tmp_path / "coordinator", MEGABYTE) as coordinator,
        small_disk(tmp_path / "a", MEGABYTE) as site,
    ):
        federation = Federation(marked_data, tmp_path)
        federation.conduct(federation.start(BRIEF))
        for disk, role in ((coordinator, "study"), (site, "site")):
            fill(disk)
            assert federation.command(disk.name, role, "purge", "s", "--yes") == "Purged s.\n"


@pytest.mark.thorough
def test_services_outlast_full_disks_and_deliver_after_a_restart(marked_data, tmp_path, simulated):
    with ExitStack() as stack:
        coordinator, site = (
            stack.enter_context(small_disk(tmp_path / who, 64 * MEGABYTE))
            for who in ("coordinator", "a")
        )
        for who in ("coordinator", "a"):
            (tmp_path / f"{who}.log").symlink_to("/dev/full")
        live = LoopbackConsortium(tmp_path, {name: marked_data / name for name in "abc"})
        stack.enter_context(live)
        live.launch_all()
        live.propose("s", PLAN)
        study = Study(CoordinatorHome(coordinator), "s")
        # A file where site c needs a folder: it will not be able to keep the results.
        (blocked := tmp_path / "c/studies/s/model").parent.mkdir(parents=True)
        blocked.touch()
        live.approve("s")

        wait_until(lambda: study.status().rounds_done >= 2)
        live.processes["b"].send_signal(signal.SIGSTOP)
        fill(coordinator)
        live.processes["b"].send_signal(signal.SIGCONT)
        wait_until(lambda: study.status().state == "paused")
        wait_until(lambda: "unknown" in study.home.connections(study.order().spec.sites).values())
        printed = live.study("status", "s").stdout
        assert "paused. The coordinator cannot write" in printed and "by itself" in printed
        assert "left" not in printed and "offline" not in printed

        fill(site)
        make_room(coordinator)
        wait_until(lambda: summary(study.status()).startswith("paused. Site 'a'"))
        make_room(site)
        assert live.results("s") == simulated
        assert all(process.poll() is None for process in live.processes.values())
        assert [has_results(SiteHome(tmp_path / name), study) for name in "abc"] == [
            True,
            True,
            False,
        ]
        assert "not yet: it cannot write" in live.study("status", "s").stdout

        live.kill("coordinator")
        blocked.unlink()
        live.launch("coordinator")
        wait_until(lambda: not study.has_work())
        assert has_results(SiteHome(tmp_path / "c"), study)
        for path in (study.status_file, study.deliveries_file):  # the service mends them
            path.write_text("")
            wait_until(lambda: not study.has_work())
        wait_until(lambda: not leftovers(tmp_path))  # the service may be in the middle of a write
