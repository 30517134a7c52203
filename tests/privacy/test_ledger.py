"""A hospital's budget across crashes, restores and studies."""

import shutil
from contextlib import suppress

import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.privacy.accounting import epsilon_of
from oncofusion.privacy.budget import site_budget
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import read_reply
from oncofusion.security.audit import AuditLog
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client import operations
from oncofusion_client.home.allowance import rebuild_ledger
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import LiveData
from oncofusion_client.release.ledger import Ledger
from support.accountant import recomputed
from support.hospitals import answer, approve_all, ask, conduct, make_homes, propose, spec_of

PLAN = Plan.model_validate(
    {"models": ["logistic"], "training": {"rounds": 3}, "privacy": {"epsilon": 10.0}}
)


@pytest.fixture
def homes(marked_data, tmp_path):
    return make_homes(marked_data, tmp_path)


def spent(home, study="s"):
    return epsilon_of(home.ledger.spent()[study], 1e-5)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("validation", ["leave-one-site-out", "cross-validation"])
def test_crashes_at_every_release_never_undercharge(validation, homes, monkeypatch):
    def die(*_, **__):
        raise Killed

    def crash_twice(home, content):
        for owner, method in ((Ledger, "charge"), (AuditLog, "record")):
            with monkeypatch.context() as patch, suppress(Killed):
                patch.setattr(owner, method, die)
                answer(SiteHome(home.folder), content)
        reply = answer(home, content)
        assert read_reply(reply).kind == "consent" or answer(home, content) == reply
        return reply

    spec = spec_of(homes, PLAN.model_copy(update={"validation": validation, "folds": 2}))
    approve_all(homes, spec)
    results = conduct(homes, spec, crash_twice)
    for name, home in homes.items():
        assert spent(home) == pytest.approx(results.privacy[name]["epsilon"], abs=1e-3)
        assert recomputed(home.audit.entries()) == pytest.approx(spent(home), abs=0.01)
        assert 9.99 < spent(home) <= 10
        for entry in home.audit.entries():
            if entry.get("kind") not in (None, "consent", "ready", "refusal"):
                assert entry["charges"]

    again = spec_of(homes, PLAN, "again")
    approve_all(homes, again)
    assert conduct(homes, again).models != results.models  # with the same seed
    operations.purge(homes["a"], "s")
    assert min(spent(homes["a"]), spent(homes["a"], "again")) > 9.9


def test_a_restored_journal_buys_no_second_answer_and_a_restart_is_refused(homes, tmp_path):
    spec, home = spec_of(homes, PLAN), homes["a"]
    request = Describe(mask_keys=approve_all(homes, spec))
    backup = shutil.copytree(home.study_folder("s"), tmp_path / "backup")
    assert ask(home, spec, request).kind == "noised description"
    cost = spent(home)
    shutil.copytree(backup, home.study_folder("s"), dirs_exist_ok=True)
    assert ask(home, spec, request).reason is Reason.BUDGET
    assert spent(home) == cost > 0
    restarted = StudySpec(id="s", attempt=1, plan=PLAN, sites=spec.sites)
    assert propose(home, restarted).reason is Reason.BUDGET


def test_a_cap_holds_for_two_studies_at_once(homes):
    home = homes["a"]
    with (home.folder / "settings.toml").open("a") as settings:
        settings.write("[privacy]\nlifetime_epsilon = 12.0\n")
    assert propose(home, spec_of(homes, Plan(), "exact")).reason is Reason.POLICY
    second = spec_of(homes, PLAN, "second")
    assert propose(home, second).reason is Reason.WAITING
    approve_all(homes, spec_of(homes, PLAN))
    loaded = LiveData(home).current()
    with pytest.raises(OncoFusionError, match=r"asks for epsilon 10.* 2\.0\d is left"):
        operations.approve(home, second, loaded)
    operations.leave(home, "s")
    operations.approve(home, second, loaded)


@pytest.mark.parametrize("cause", ["missing", "behind"])
def test_a_missing_or_stale_ledger_stops_the_site(cause, homes):
    spec, home = spec_of(homes, PLAN), homes["a"]
    request = Describe(mask_keys=approve_all(homes, spec))
    stale = home.ledger.path.read_bytes()
    ask(home, spec, request)
    before = spent(home)
    home.ledger.path.unlink()
    if cause == "behind":
        home.ledger.path.write_bytes(stale)
    with pytest.raises(OncoFusionError, match=cause):
        ask(SiteHome(home.folder), spec, request)
    rebuild_ledger(home := SiteHome(home.folder))
    assert spent(home) == before > 0


@pytest.mark.parametrize("sample_rate", [1, 0.2])
def test_a_budget_spends_its_epsilon_by_an_independent_accountant(sample_rate):
    plan = Plan.model_validate({"privacy": {"epsilon": 1.0, "sample_rate": sample_rate}})
    budget = site_budget(StudySpec(id="s", plan=plan, sites=dict.fromkeys("abc", "")), "a")
    charges = [charge.model_dump() for charge in budget.values() if charge.count]
    assert 0.97 < recomputed([{"charges": charges}]) < 1.001
