"""The gate holds each reply to what was declared, whatever the code behind it does."""

from concurrent.futures import Future
from threading import Timer

import numpy as np
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.models.neural.convex import Convex
from oncofusion.models.protocol import Update
from oncofusion.models.trees import table
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import read_reply
from oncofusion.security.enrolment import Address
from oncofusion.study.plan import Plan
from oncofusion_client import operations
from oncofusion_client.cli.render import notice_text
from oncofusion_client.release.exact import describe
from oncofusion_server.home.home import CoordinatorHome
from support.helpers import quick_plan, run
from support.hospitals import answer, approve_all, conduct, make_homes, propose, spec_of

PLAN = quick_plan(models=["logistic"], training={"rounds": 3})


@pytest.fixture
def homes(marked_data, tmp_path):
    return make_homes(marked_data, tmp_path)


def last_reply_of_a_failed_study(homes, plan=PLAN):
    spec = spec_of(homes, plan)
    approve_all(homes, spec)
    sent = []

    def watched(home, content):
        sent.append(answer(home, content))
        return sent[-1]

    with pytest.raises(OncoFusionError):
        conduct(homes, spec, watched)
    return read_reply(sent[-1])


def with_updates_changed(monkeypatch, change):
    original = Convex.learner

    class Changed:
        def __init__(self, model, rows):
            self.learner = original(model, rows)

        def update(self, *arguments):
            return change(self.learner.update(*arguments))

    monkeypatch.setattr(Convex, "learner", lambda model, rows: Changed(model, rows))


def test_a_count_of_a_small_group_is_held_back(homes, monkeypatch):
    monkeypatch.setattr(describe, "withheld", lambda count, minimum: 3)
    assert last_reply_of_a_failed_study(homes).reason is Reason.SMALL_GROUP


def test_an_update_too_large_for_the_secure_sum_is_refused(homes, monkeypatch):
    with_updates_changed(monkeypatch, lambda update: Update(update.summed + 1e12, update.memory))
    assert last_reply_of_a_failed_study(homes).reason is Reason.DIVERGED


def test_a_model_that_declares_no_trees_can_send_nothing_unmasked(homes, monkeypatch):
    with_updates_changed(monkeypatch, lambda update: update._replace(trees=np.ones(5, np.float32)))
    assert last_reply_of_a_failed_study(homes).reason is Reason.UNDECLARED


def test_a_tree_with_a_small_leaf_is_held_back(homes, monkeypatch):
    monkeypatch.setattr(table, "permitted_cut", lambda bins, wanted, minimum: wanted)
    plan = quick_plan(models=["xgboost"])
    assert last_reply_of_a_failed_study(homes, plan).reason is Reason.SMALL_GROUP


def test_a_site_that_requires_privacy_refuses_a_plan_without_it(homes):
    home = homes["a"]
    with (home.folder / "settings.toml").open("a") as settings:
        settings.write("[privacy]\nmax_study_epsilon = 3.0\n")
    for name, privacy, reason in (
        ("exact", None, Reason.POLICY),
        ("loose", {"epsilon": 4.0}, Reason.POLICY),
        ("strict", {"epsilon": 3.0}, Reason.WAITING),
    ):
        plan = Plan.model_validate({"models": ["logistic"], "privacy": privacy})
        assert propose(home, spec_of(homes, plan, name)).reason is reason


@pytest.mark.parametrize(
    ("settings", "updates", "unmasked"),
    [
        ({"describe_only": True}, False, False),
        ({"models": ["logistic"]}, True, False),
        ({"models": ["logistic", "xgboost:only=protein"]}, True, True),
    ],
)
def test_the_notice_lists_what_this_plan_releases(homes, settings, updates, unmasked, tmp_path):
    coordinator = CoordinatorHome.create(tmp_path / "coordinator", Address.parse("127.0.0.1:8443"))
    operations.join(homes["a"], coordinator.invitation())
    propose(homes["a"], spec_of(homes, Plan.model_validate(settings)))
    text = " ".join(notice_text(operations.proposal(homes["a"], "s").notice).split())
    assert ("weight updates" in text.lower()) == updates
    assert ("NOT MASKED" in text) == unmasked


def test_the_order_of_replies_changes_nothing(consortium, tmp_path):
    plan = quick_plan(models=["oncofusion", "random_forest"], training={"rounds": 2}, site_groups=2)

    def study(order, name):
        def delayed(site, carrier):
            def carry(content):
                late = Future()
                delay = 0.1 * order.index(site)
                carrier(content).add_done_callback(
                    lambda reply: Timer(delay, late.set_result, [reply.result()]).start()
                )
                return late

            return carry

        return run(consortium, tmp_path / name, plan, tap=delayed).results

    sites = sorted(site.name for site in consortium.iterdir())
    assert study(sites, "forwards") == study(sites[::-1], "backwards")
