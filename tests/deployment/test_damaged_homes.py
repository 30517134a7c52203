"""One damaged file costs at most its own study, and the remedy that is named works."""

import re

import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.protocol.exchanges.consent import Propose
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import encode_request, read_reply
from oncofusion_client.home.home import SiteHome
from support.disks import make_read_only, small_disk
from support.federation import Federation, kind_of
from support.hospitals import ask, propose
from support.plans import BRIEF, BRIEF_PRIVATE


def follow_advice(federation, who, message):
    """Run the first command that `message` names."""
    printed = federation.command(who, *re.search("`oncofusion (.*?)`", message)[1].split())
    assert not printed.startswith("Error"), printed
    return printed


def halt_in_training(federation, plan=BRIEF):
    study = federation.start(plan)

    def tap(site, content):
        if kind_of(content) == "train":
            return b"malformed"
        return federation.answer(site, content)

    federation.tap = tap
    assert federation.conduct(study).state == "paused"
    federation.tap = federation.answer
    return study


@pytest.mark.parametrize("files", ["a/studies/s/journal", "a/studies/s/[!j]*", "coordinator/**/*"])
def test_the_advice_for_a_damaged_checkpoint_works(federation, caplog, files):
    study = halt_in_training(federation)
    for path in federation.root.glob(f"{files}.bin"):
        path.write_bytes(path.read_bytes()[:-1])
    federation.gates.clear()
    assert federation.conduct(study).state == "paused"
    follow_advice(federation, "coordinator", study.status().reason + caplog.text)
    federation.approve(study)
    assert federation.conduct(study).state == "finished"


@pytest.mark.parametrize("verdict", ["declined", "begun"])
def test_a_damaged_decision_stops_one_study_and_is_never_forgotten(federation, verdict):
    home = federation.homes["a"]
    spec = federation.start(BRIEF).order().spec
    if verdict == "declined":
        federation.command("a", "site", "decline", "s")
    propose(home, spec)
    (home.folder / "decisions/s.json").write_text("")
    assert federation.conduct(federation.start(BRIEF, "other")).state == "finished"
    assert re.search(r"other +approved.*\n *s +damaged", federation.command("a", "site", "studies"))
    assert propose(home, spec).kind == "refusal"
    assert "site purge s" in federation.command("a", "site", "approve", "s", "--yes")
    assert "Error" not in federation.command("a", "site", "budget", "--rebuild")

    for _ in range(2):
        assert federation.command("a", "site", "purge", "s", "--yes") == "Purged s.\n"
    assert not home.study_folder("s").exists()
    assert propose(home, spec).reason is Reason.WITHDRAWN
    assert "new name" in federation.command("a", "site", "approve", "s", "--yes")


def test_a_damaged_status_costs_nothing(federation):
    study = halt_in_training(federation, BRIEF_PRIVATE)
    study.status_file.write_text("")
    assert "queued" in federation.command("coordinator", "study", "list")
    assert "spent" in federation.command("coordinator", "study", "resume", "s", "--restart")
    assert federation.conduct(study).state == "finished"
    study.status_file.write_text("{")
    assert "finished" in federation.command("coordinator", "study", "status", "s")


def test_a_damaged_order_stops_one_study_and_keeps_its_name(federation, tmp_path):
    def command(*words):
        return federation.command("coordinator", "study", *words)

    federation.conduct(done := federation.start(BRIEF, "done"))
    study = federation.start(BRIEF)
    backup = study.order_file.read_bytes()
    for damaged in (done, study):
        damaged.order_file.write_text("")
    assert re.search(r"done +finished.*\n *s +damaged.*study purge s", command("list"))
    assert "Report" in command("fetch", "done", "--out", tmp_path / "out")
    assert "Proposed" in command("start", "other")
    assert command("purge", "s", "--yes") == "Purged s.\n"
    assert "taken" in command("start", "s")
    study.order_file.write_bytes(backup)
    assert federation.conduct(study).state == "purged"


def test_a_damaged_presence_file_hides_only_who_is_online(federation, monkeypatch):
    federation.start(BRIEF, approving="")
    monkeypatch.setattr(type(federation.coordinator), "is_serving", lambda _: True)
    federation.coordinator.presence_file.write_text("")
    assert "unknown" in federation.command("coordinator", "study", "status", "s")


def cut_short(log):
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])


def edit_in_place(log):
    with log.open("r+b") as file:
        file.seek(file.read().index(b'"pin"'))
        file.write(b'"PIN"')


def empty_head(log):
    log.with_suffix(".head").write_text("")


def delete_both(log):
    log.unlink()
    log.with_suffix(".head").unlink()


def spent(federation):
    return epsilon_of(SiteHome(federation.root / "a").ledger.spent()["s"], 1e-5)


@pytest.mark.parametrize("damage", [cut_short, edit_in_place, empty_head, delete_both])
def test_nothing_leaves_past_a_broken_log_and_no_charge_is_forgotten(federation, damage):
    home = federation.homes["a"]
    spec = federation.start(BRIEF_PRIVATE).order().spec
    keys = {site: propose(own, spec).mask_key for site, own in federation.homes.items()}
    request = encode_request(spec, Describe(mask_keys=keys))
    reply = federation.answer("a", request)
    before = spent(federation)

    damage(home.audit.path)
    evidence = {path.name: path.read_bytes() for path in home.folder.glob("audit.*")}
    assert read_reply(federation.answer("a", request)).kind == "refusal"
    with pytest.raises(OncoFusionError, match="--set-aside"):
        ask(SiteHome(home.folder), spec, Propose(spec=spec))
    follow_advice(federation, "a", federation.command("a", "site", "audit"))
    assert {path.name: path.read_bytes() for path in home.folder.glob("damaged-*/*")} == evidence
    assert "damaged" in federation.command("a", "site", "audit")
    assert "intact, so it stays" in federation.command("a", "site", "audit", "--set-aside")

    home.ledger.path.unlink()
    federation.command("a", "site", "budget", "--rebuild")
    assert federation.answer("a", request) == reply
    assert spent(federation) == before > 0


def test_with_the_ledger_lost_too_a_study_counts_in_full(federation):
    home = federation.homes["a"]
    halt_in_training(federation, BRIEF_PRIVATE)
    assert spent(federation) < 9
    cut_short(home.audit.path)
    home.ledger.path.write_text("damaged")
    advice = federation.command("a", "site", "budget", "--rebuild")
    assert "whole budget: s" in follow_advice(federation, "a", advice)
    assert spent(federation) == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize("damage", [cut_short, empty_head])
def test_a_broken_log_at_the_coordinator_strands_no_study(federation, damage):
    study = federation.start(BRIEF)
    damage(federation.coordinator.audit.path)
    assert federation.conduct(study).state == "finished"
    advice = federation.command("coordinator", "coordinator", "audit")
    assert "set aside" in follow_advice(federation, "coordinator", advice)


def test_read_only_homes_can_be_inspected(marked_data, tmp_path, plain_reports):
    with small_disk(tmp_path / "homes", 4096) as disk:
        federation = Federation(marked_data, disk)
        federation.conduct(federation.start(BRIEF_PRIVATE))
        make_read_only(disk)
        for who, line in (
            ("a", "site audit"),
            ("a", "site budget"),
            ("a", "site studies"),
            ("a", "site exclude"),
            ("coordinator", "coordinator audit"),
            ("coordinator", "coordinator sites"),
            ("coordinator", "study list"),
            ("coordinator", "study status s --wait"),
            ("coordinator", f"study fetch s --out {tmp_path / 'out'}"),
        ):
            assert not federation.command(who, *line.split()).startswith("Error"), line
