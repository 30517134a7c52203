"""Real site homes and gates, called in this process."""

from concurrent.futures import Future
from types import SimpleNamespace

from oncofusion.protocol.exchanges.consent import Propose
from oncofusion.protocol.refusal import Reason
from oncofusion.protocol.wire import encode_request, read_reply
from oncofusion.study.spec import StudySpec
from oncofusion_client import operations
from oncofusion_client.app import client_app
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.hospital import Hospital
from oncofusion_client.home.live_data import LiveData
from oncofusion_client.local.cores import core_pool
from oncofusion_client.release.gate import Gate
from oncofusion_server.consortium import Consortium
from oncofusion_server.study import run_study
from oncofusion_sim.grid import InProcessGrid, deliver, set_identity

CORES = core_pool(1)


def make_homes(data, root):
    return {name: SiteHome.create(root / name, name, data / name) for name in "abc"}


def spec_of(homes, plan, name="s"):
    return StudySpec(
        id=name, plan=plan, sites={site: home.identity().public for site, home in homes.items()}
    )


def answer(home, content):
    """Through a new gate each time, as after a restart."""
    return Gate(Hospital(home), CORES).answer(content)


def ask(home, spec, request):
    return read_reply(answer(home, encode_request(spec, request)))


def propose(home, spec):
    return ask(home, spec, Propose(spec=spec))


def approve_all(homes, spec):
    for home in homes.values():
        assert propose(home, spec).reason is Reason.WAITING
        operations.pin_peers(home, spec, {}, lambda *_: True)
        operations.approve(home, spec, LiveData(home).current())
    return {name: propose(home, spec).mask_key for name, home in homes.items()}


def carrier_to(gate):
    """Takes each message through a site's Flower app, in this process."""
    app = client_app(lambda _: gate)

    def carry(content):
        reply = Future()
        reply.set_result(deliver(app, content))
        set_identity(1, 1)
        return reply

    return carry


def conduct(homes, spec, at_a=answer, restarting=True, given=None):
    """Run the study. `at_a` stands between the coordinator and site a."""

    def carrier(name):
        respond = at_a if name == "a" else answer
        gate = SimpleNamespace(answer=lambda sent: respond(homes[name], sent))
        if not restarting:
            gate = Gate(Hospital(homes[name]), CORES)
        return carrier_to(gate)

    nodes = {name: node for node, name in enumerate(homes, start=2)}
    grid = InProcessGrid({nodes[name]: carrier(name) for name in homes})
    return run_study(Consortium(grid, spec, nodes), lambda *_: None, given=given).results
