"""What a hospital refuses a coordinator who departs from the protocol, and the reverse."""

import numpy as np
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.exchanges.consent import Propose
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import encode_request, read_envelope, read_reply
from oncofusion.record import to_bytes
from oncofusion.security.identity import Identity, fingerprint
from oncofusion.security.secure_sum import new_secret, signed_key
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client import operations
from oncofusion_client.home.live_data import LiveData
from support.consortia import write_site
from support.helpers import quick_plan
from support.hospitals import answer, approve_all, ask, conduct, make_homes, propose, spec_of

PLAN = quick_plan(models=["logistic"], training={"rounds": 3})


@pytest.fixture
def homes(marked_data, tmp_path):
    return make_homes(marked_data, tmp_path)


@pytest.fixture
def spec(homes):
    return spec_of(homes, PLAN)


def test_an_unapproved_or_altered_plan(homes, spec):
    home = homes["a"]
    assert ask(home, spec, Describe(mask_keys={})).reason is Reason.OUTSIDE_PLAN
    assert propose(home, spec).reason is Reason.WAITING
    assert ask(home, spec, Describe(mask_keys={})).reason is Reason.OUTSIDE_PLAN
    keys = approve_all(homes, spec)
    altered = StudySpec(id="s", plan=quick_plan(), sites=spec.sites)
    assert propose(home, altered).reason is Reason.OUTSIDE_PLAN
    assert ask(home, altered, Describe(mask_keys=keys)).reason is Reason.OUTSIDE_PLAN
    lax = StudySpec(id="lax", plan=quick_plan(minimum_group_size=3), sites=spec.sites)
    assert propose(home, lax).reason is Reason.POLICY
    assert ask(home, spec, Describe(mask_keys=keys)).kind == "description"
    operations.leave(home, "s")
    assert ask(home, spec, Describe(mask_keys=keys)).reason is Reason.WITHDRAWN


def test_a_substituted_peer_key(homes, spec):
    keys, home, impostor = approve_all(homes, spec), homes["a"], Identity()
    forged = signed_key(new_secret(), "b", spec, impostor)
    for key in (forged, keys["b"].model_copy(update={"key": forged.key}), keys["c"]):
        assert ask(home, spec, Describe(mask_keys=keys | {"b": key})).reason is Reason.PEER_KEY

    swapped = spec.sites | {"b": impostor.public}
    assert propose(home, StudySpec(id="s", plan=PLAN, sites=swapped)).reason is Reason.OUTSIDE_PLAN
    another = StudySpec(id="t", plan=PLAN, sites=swapped)
    assert propose(home, another).reason is Reason.WAITING
    with pytest.raises(OncoFusionError, match="not the one that you pinned"):
        operations.pin_peers(home, another, {}, lambda *_: True)


def homes_with_standing_approval(root, markers):
    rng = np.random.default_rng(0)
    for name in "abc":
        write_site(root / "data" / name, rng.normal(size=(200, markers)), np.arange(200) % 2)
    homes = make_homes(root / "data", root)
    with (homes["a"].folder / "settings.toml").open("a") as settings:
        settings.write("[standing_approval]\nmax_rounds = 4\nmin_sites_per_sum = 2\n")
    return homes


def test_no_standing_approval_covers_a_high_risk(tmp_path):
    homes = homes_with_standing_approval(tmp_path, markers=100)
    home, spec = homes["a"], spec_of(homes, PLAN)
    operations.check_data(home)
    for peer in "bc":
        home.pin(peer, fingerprint(spec.sites[peer]))
    assert propose(home, spec).reason is Reason.WAITING
    for name, change in (
        ("glance", {"describe_only": True}),
        ("private", {"privacy": {"epsilon": 8}}),
    ):
        plan = Plan.model_validate({"models": ["logistic"], "training": {"rounds": 3}} | change)
        assert propose(home, spec_of(homes, plan, name)).kind == "consent"


def test_a_standing_approval_keeps_to_its_limits(tmp_path):
    homes = homes_with_standing_approval(tmp_path, markers=10)
    home, spec = homes["a"], spec_of(homes, PLAN)
    LiveData(home).current().seen().save(home.seen_names_file)
    home.pin("b", fingerprint(spec.sites["b"]))
    assert propose(home, spec).reason is Reason.WAITING
    home.pin("c", fingerprint(spec.sites["c"]))
    assert propose(home, spec).kind == "consent"
    for beyond in (
        StudySpec(id="long", plan=quick_plan(), sites=spec.sites),
        StudySpec(id="pair", plan=PLAN, sites={name: spec.sites[name] for name in "ab"}),
        StudySpec(id="s", attempt=1, plan=PLAN, sites=spec.sites),
    ):
        assert propose(home, beyond).reason is Reason.WAITING
    home.seen_names_file.unlink()
    assert propose(home, StudySpec(id="u", plan=PLAN, sites=spec.sites)).reason is Reason.WAITING


def test_each_step_is_answered_once_and_bad_requests_do_no_harm(homes, spec):
    keys, refused, earlier = approve_all(homes, spec), [], []
    fewer = StudySpec(id="s", plan=PLAN, sites={name: spec.sites[name] for name in "ab"})

    def meddle(home, content):
        reply, request = answer(home, content), read_envelope(content).request
        if request.kind == "propose":
            return reply
        attempts = [
            *earlier,
            content[:-5],
            encode_request(fewer, Propose(spec=fewer)),
            encode_request(fewer, request),
        ]
        attempts.append(
            encode_request(spec, Describe(mask_keys={name: keys[name] for name in "ab"}))
        )
        if isinstance(request, Train):
            for change, index in ((1, request.round), (np.nan, request.round + 1), (0, 4)):
                moved = {name: vector + change for name, vector in request.broadcasts.items()}
                envelope = read_envelope(content)
                other = request.model_copy(update={"broadcasts": moved, "round": index})
                attempts.append(to_bytes(envelope.model_copy(update={"request": other})))
        refused.extend(read_reply(answer(home, attempt)).reason for attempt in attempts)
        assert answer(home, content) == reply
        earlier[:] = [content]
        return reply

    assert conduct(homes, spec, meddle).models["logistic"].pooled["auroc"].value > 0.7
    assert set(refused) == {Reason.OUTSIDE_PLAN, Reason.MALFORMED}
    assert len(refused) > 40


def test_malformed_replies_are_asked_for_again(homes, spec):
    approve_all(homes, spec)
    spoilt = set()

    def spoil_once(home, content):
        reply = answer(home, content)
        parsed = read_reply(reply)
        if parsed.kind in spoilt or parsed.kind not in ("sums", "description", "evaluation"):
            return reply
        spoilt.add(parsed.kind)
        if parsed.kind == "sums":
            short = {name: vector[:-1] for name, vector in parsed.vectors.items()}
            return to_bytes(parsed.model_copy(update={"vectors": short}))
        if parsed.kind == "description":
            lower = parsed.assays["protein"].lower
            return reply.replace(lower.tobytes(), np.full_like(lower, np.inf).tobytes())
        return reply[:-1]

    results = conduct(homes, spec, spoil_once)
    again = StudySpec(id="again", plan=PLAN, sites=spec.sites)
    approve_all(homes, again)
    assert len(spoilt) == 3
    assert sum("repeat" in entry for entry in homes["a"].audit.entries()) == 3
    assert results == conduct(homes, again)
