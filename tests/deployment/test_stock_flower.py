"""The same two apps, under `flwr run`."""

import threading
from pathlib import Path

import pytest

from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.record import to_bytes
from support.federation import require_end
from support.hospitals import propose
from support.loopback import LoopbackConsortium, wait_until
from support.plans import BRIEF, SHORT_PLAN
from support.stock import stock_flower

APP = Path(__file__).parents[2] / "deploy/flower"


@pytest.mark.thorough
def test_a_short_study_on_stock_supernodes(marked_data, tmp_path):
    consortium = LoopbackConsortium(tmp_path, {name: marked_data / name for name in "ab"})
    consortium.propose("short", SHORT_PLAN)
    threading.Thread(target=consortium.approve, args=["short"], daemon=True).start()
    with stock_flower(tmp_path / "flower", [f'home="{tmp_path / name}"' for name in "ab"]) as run:
        printed = run(APP, f'home="{tmp_path / "coordinator"}" study="short"')
    assert consortium.status("short").get("state") == "finished", printed
    assert consortium.results("short")["models"]["logistic"]["pooled"]["auroc"]["value"] > 0.6


def test_a_site_that_declines_pauses_the_study_and_ends_the_run(federation):
    study = federation.start(BRIEF, approving="ab")
    propose(federation.homes["c"], study.order().spec)
    federation.command("c", "site", "decline", "s")
    status = federation.conduct(study, stock=True)
    assert status.state == "paused"
    assert status.reason == f"Site 'c' did not answer: {Reason.DECLINED}."

    # Its node stays in the federation, and now refuses a study that it is no part of.
    federation.command("coordinator", "study", "drop", "s", "c", "--yes")
    federation.approve(study, "ab")
    assert federation.conduct(study, stock=True).state == "finished"


@pytest.mark.parametrize("reason", [Reason.POLICY, Reason.DATA_CHANGED, Reason.INTERNAL])
def test_any_other_refusal_pauses_it_while_another_site_is_still_deciding(federation, reason):
    refusal = to_bytes(Refusal(reason=reason))
    federation.tap = lambda site, sent: refusal if site == "c" else federation.answer(site, sent)
    status = federation.conduct(federation.start(BRIEF, approving="a"), stock=True)
    assert status.state == "paused"
    assert f"one of 'b', 'c', did not answer: {reason}" in status.reason
    assert status.data_changed == (reason is Reason.DATA_CHANGED)


def test_a_stop_is_seen_while_sites_are_awaited_and_by_a_later_run(federation):
    study = federation.start(BRIEF, approving="a")
    run = federation.launch(study, stock=True)
    wait_until(lambda: federation.homes["b"].decision("s"))
    study.stop()
    require_end(run)
    federation.approve(study, "b")
    assert federation.conduct(study, stock=True).state == "stopped"
    assert not study.results.exists()
