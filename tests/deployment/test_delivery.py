"""Results exist before any site has them, and each site gets them whenever it can."""

import pytest

from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.record import to_bytes
from support.federation import Away, has_results, kind_of, require_end
from support.loopback import wait_until
from support.plans import BRIEF, BRIEF_PRIVATE


def finish_without_a(federation, plan, stock=False):
    """Site a vanishes after its last answer. Returns the study, and its conductor's thread."""

    def tap(site, content):
        if site == "a" and kind_of(content) == "deliver":
            raise Away
        return federation.answer(site, content)

    federation.tap = tap
    study = federation.start(plan)
    thread = federation.launch(study, stock)
    wait_until(lambda: study.status().state == "finished")
    wait_until(lambda: federation.command("coordinator", "study", "status", "s").count("yes") == 2)
    federation.tap = federation.answer
    return study, thread


def stop(study, thread):
    """The request that is on its way to site a is lost, as when the coordinator is killed."""
    study.stop()
    require_end(thread)
    study.resume()


@pytest.mark.parametrize(("plan", "stock"), [(BRIEF_PRIVATE, False), (BRIEF, True)])
def test_a_site_that_vanishes_after_evaluation_strands_nothing(federation, tmp_path, plan, stock):
    study, thread = finish_without_a(federation, plan, stock)
    assert [has_results(home, study) for home in federation.homes.values()] == [False, True, True]
    rows = federation.command("coordinator", "study", "status", "s", "--wait").splitlines()
    assert ["a", "offline", "not", "yet"] in [row.split() for row in rows]
    for words in (("drop", "s", "a", "--yes"), ("resume", "s", "--restart")):
        assert federation.command("coordinator", "study", *words) == "Error: s is finished."
    federation.command("coordinator", "study", "fetch", "s", "--out", tmp_path / "out")
    assert (tmp_path / "out/results.json").exists()
    stop(study, thread)

    # Meanwhile its patients have changed, and the coordinator's note of who is owed is damaged.
    home = federation.homes["a"]
    predictions = (home.study_folder("s") / "predictions.csv").read_text()
    federation.command("a", "site", "exclude", predictions.splitlines()[1].split(",")[0])
    study.deliveries_file.write_text("")
    federation.conduct(study, stock)
    assert has_results(home, study)
    assert not study.has_work()


@pytest.mark.parametrize("changes", [{"external_sites": ["c"]}, {"describe_only": True}])
def test_a_site_that_trains_nothing_gets_the_results_too(federation, changes):
    federation.conduct(study := federation.start(BRIEF.model_copy(update=changes)))
    assert has_results(federation.homes["c"], study)


def test_only_a_site_that_has_left_is_given_up(federation):
    passing = sorted(set(Reason) - {Reason.WITHDRAWN, Reason.DECLINED})
    replies = [b"malformed", *(to_bytes(Refusal(reason=reason)) for reason in passing)]

    def tap(site, content):
        if kind_of(content) == "deliver" and site == "a" and replies:
            return replies.pop()
        if kind_of(content) == "deliver" and site == "b":
            federation.command("b", "site", "purge", "s", "--yes")
        return federation.answer(site, content)

    federation.tap = tap
    federation.conduct(study := federation.start(BRIEF))
    assert has_results(federation.homes["a"], study)
    assert not federation.homes["b"].study_folder("s").exists()
    assert "it has left" in federation.command("coordinator", "study", "status", "s")


def test_a_later_stock_run_ends_if_the_site_has_withdrawn_since(federation):
    study, thread = finish_without_a(federation, BRIEF, stock=True)
    stop(study, thread)
    federation.command("a", "site", "withdraw", "s")
    federation.conduct(study, stock=True)
    assert study.deliveries().left == ["a"]


def test_a_damaged_journal_does_not_cost_a_site_its_results(federation):
    study, thread = finish_without_a(federation, BRIEF)
    stop(study, thread)
    (federation.homes["a"].study_folder("s") / "journal.bin").write_bytes(b"")
    federation.conduct(study)
    assert has_results(federation.homes["a"], study)


def test_a_purge_ends_the_delivery(federation):
    study, thread = finish_without_a(federation, BRIEF)
    study.purge()
    require_end(thread)
    assert [path.name for path in study.folder.glob("[!.]*")] == ["order.json"]
