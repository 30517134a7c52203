"""What the public port, and a site's connection, refuse."""

import http.client
import ssl
import stat
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from oncofusion.protocol.wire import PROTOCOL_HEADER
from oncofusion.security.enrolment import Address
from oncofusion_client.home.home import SiteHome
from oncofusion_client.network.fleet import Fleet, LinkError
from oncofusion_server.home.home import CoordinatorHome
from support.loopback import LoopbackConsortium, wait_until

pytestmark = pytest.mark.xdist_group("port")


@pytest.fixture(scope="module")
def served(marked_data, tmp_path_factory):
    with LoopbackConsortium(
        tmp_path_factory.mktemp("homes"), {"a": marked_data / "a"}
    ) as consortium:
        consortium.launch("coordinator")
        wait_until(lambda: not consortium.site("a", "diagnose", check=False).returncode)
        yield consortium


def diagnosis(consortium, site):
    return consortium.site(site, "diagnose", check=False).stderr


def fleet_of(consortium, site="a"):
    home = SiteHome(consortium.root / site)
    return Fleet(home.invitation(), home.identity())


def signed_headers(consortium):
    fleet, sent = fleet_of(consortium), []
    fleet._http.event_hooks["request"].append(sent.append)
    fleet.activate()
    return {name: value for name, value in sent[0].headers.items() if name != "content-length"}


def status(consortium, path, headers, body=b"", method="POST"):
    authority = CoordinatorHome(consortium.root / "coordinator").invitation().authority
    context = ssl.create_default_context(cadata=authority)
    with closing(
        http.client.HTTPSConnection("127.0.0.1", consortium.port, context=context)
    ) as link:
        link.request(method, path, body, headers)
        return link.getresponse().status


def test_unknown_and_revoked_keys(served, marked_data):
    served.add_site("new", marked_data / "b")
    assert "never enrolled, or was revoked" in diagnosis(served, "new")
    card = served.root / "new/site-card.json"
    served.coordinator("enrol", card)
    assert not diagnosis(served, "new")
    served.coordinator("revoke", "new")
    assert "never enrolled, or was revoked" in diagnosis(served, "new")
    assert "revoked" in served.coordinator("enrol", card, check=False).stderr
    served.site("new", "replace-key", "--yes")
    served.coordinator("enrol", card)
    assert not diagnosis(served, "new")


def test_a_wrong_authority(served, marked_data, tmp_path):
    other = CoordinatorHome.create(tmp_path / "other", Address(host="127.0.0.1", port=served.port))
    served.site("stray", "init", "stray", "--data", marked_data / "b")
    served.site("stray", "join", other.invitation_file)
    assert "not from the consortium" in diagnosis(served, "stray")


def test_only_the_fleet_routes_are_served(served):
    headers = signed_headers(served)
    assert status(served, "/v1/fleet/send-node-heartbeat", headers) == 200
    for path in (
        "/v1/control/start-run",
        "/v1/control/register-node",
        "/v1/runtime/push-messages",
        "/v1/fleet/register-node",
        "/v1/fleet/get-fab",
        "/v1/fleet/../control/list-runs",
        "/docs",
    ):
        assert {status(served, path, headers, method=verb) for verb in ("GET", "POST")} == {404}
    sockets = psutil.Process(served.processes["coordinator"].pid).net_connections()
    assert [item.laddr for item in sockets if item.status == "LISTEN"] == [
        ("127.0.0.1", served.port)
    ]
    assert stat.S_IMODE((served.root / "coordinator").stat().st_mode) == 0o700


def test_bad_requests_leave_the_service_unharmed(served):
    headers, push = signed_headers(served), "/v1/fleet/push-messages"
    assert status(served, push, {}) == 403
    assert status(served, push, headers | {"flwr-timestamp": datetime.now(UTC).isoformat()}) == 401
    assert status(served, push, headers | {"content-length": str(2**31)}) == 413
    assert status(served, push, headers | {PROTOCOL_HEADER: "0"}) == 426
    assert status(served, push, headers, b"\xff" * 100) == 400
    assert not diagnosis(served, "a")


def test_a_fast_clock_is_named(served, monkeypatch):
    ahead = datetime.now(UTC) + timedelta(minutes=2)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: ahead)
    with pytest.raises(LinkError, match="clock"):
        fleet_of(served).activate()


def test_an_expired_certificate_is_named_and_renewed_without_a_restart(served):
    home = CoordinatorHome(served.root / "coordinator")
    home.renew(home.invitation().address, days=0)
    wait_until(lambda: "coordinator renew" in diagnosis(served, "a"))
    served.coordinator("renew")
    wait_until(lambda: not diagnosis(served, "a"))


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({PROTOCOL_HEADER: "99", "content-length": "0"}, "protocol version '99'"),
        ({"content-length": str(2**31)}, "over 512 MB"),
    ],
)
@pytest.mark.thorough
def test_a_site_refuses_a_strange_coordinator(headers, cause, marked_data, tmp_path):
    class Strange(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    consortium = LoopbackConsortium(tmp_path, {"a": marked_data / "a"})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "coordinator/server.pem")
    with HTTPServer(("127.0.0.1", consortium.port), Strange) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert cause in diagnosis(consortium, "a")
