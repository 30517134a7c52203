"""A coordinator's home and three hospitals in this process, with a wire that tests can tap."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from types import SimpleNamespace

import typer
from flwr.app import Context, RecordDict
from typer.testing import CliRunner

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.wire import read_envelope
from oncofusion.security.enrolment import Address, SiteCard
from oncofusion_client import cli as client_cli
from oncofusion_client import operations
from oncofusion_client.app import client_app
from oncofusion_client.home.hospital import Hospital
from oncofusion_client.home.live_data import LiveData
from oncofusion_client.release.gate import Gate
from oncofusion_server import cli as server_cli
from oncofusion_server.app import superlink_app
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.studies import Study
from oncofusion_server.runner import StudyRunner
from oncofusion_sim.grid import InProcessGrid, deliver, set_identity
from support.hospitals import CORES, make_homes, propose

SECONDS_UNTIL_STUCK = 120
COMMANDS = typer.Typer()
COMMANDS.add_typer(client_cli.commands)
COMMANDS.add_typer(server_cli.commands)


class Away(BaseException):
    """Raised by a tap: the site never answers this request."""


class _Grid(InProcessGrid):
    def pull_messages(self, message_ids):
        """Does not wait for a site that is away."""
        return super().pull_messages([key for key in message_ids if self._pending[key].done()])


class Federation:
    """`tap(site, content)` answers each request. `answer` is the sites' own way."""

    def __init__(self, data, root):
        self.root = root
        self.homes = make_homes(data, root)
        self.coordinator = CoordinatorHome.create(
            root / "coordinator", Address.parse("127.0.0.1:8443")
        )
        for home in self.homes.values():
            self.coordinator.enrol(SiteCard.load(home.card_file))
        self.nodes = {site: node for node, site in enumerate(self.homes, start=2)}
        self.gates = {}
        self.tap = self.answer

    def answer(self, site, content):
        if site not in self.gates:
            self.gates[site] = Gate(Hospital(self.homes[site]), CORES)
        return self.gates[site].answer(content)

    def start(self, plan, name="s", approving="abc"):
        study = Study(self.coordinator, name)
        study.start(plan, list(self.homes))
        self.approve(study, approving)
        return study

    def approve(self, study, sites="abc"):
        spec = study.order().spec
        for site in sites:
            home = self.homes[site]
            propose(home, spec)
            operations.pin_peers(home, spec, {}, lambda *_: True)
            operations.approve(home, spec, LiveData(home).current())

    def launch(self, study, stock=False):
        """Conduct the study in a thread, as the service or `flwr run` would."""
        grid = _Grid({node: self._carrier(site) for site, node in self.nodes.items()})
        settings = {"home": str(self.coordinator.folder), "study": study.name}

        def conduct():
            if stock:
                superlink_app(grid, Context(1, 1, {}, RecordDict(), settings))
            else:
                StudyRunner(study, study.order()).conduct(grid, self.nodes)

        thread = threading.Thread(target=conduct, daemon=True)
        thread.start()
        return thread

    def conduct(self, study, stock=False):
        require_end(self.launch(study, stock))
        return study.status()

    def command(self, who, *words):
        """What the command prints, or else its error."""
        done = CliRunner().invoke(COMMANDS, [*map(str, words), "--home", str(self.root / who)])
        if isinstance(done.exception, OncoFusionError):
            return f"Error: {done.exception}"
        if done.exception and not isinstance(done.exception, SystemExit):
            raise done.exception
        return done.output

    def _carrier(self, site):
        app = client_app(lambda _: SimpleNamespace(answer=lambda sent: self.tap(site, sent)))

        def carry(content):
            reply = Future()
            with suppress(Away):
                reply.set_result(deliver(app, content))
            set_identity(1, 1)
            return reply

        return carry


def require_end(thread):
    thread.join(SECONDS_UNTIL_STUCK)
    assert not thread.is_alive()


def kind_of(content):
    return read_envelope(content).request.kind


def results_of(study):
    return (study.results / "results.json").read_text()


def has_results(home, study):
    """Exactly the coordinator's report and model."""
    names = ["report.html", *(f"model/{path.name}" for path in study.results.glob("model/*"))]
    own = home.study_folder(study.name)
    return all(
        (own / name).is_file() and (own / name).read_bytes() == (study.results / name).read_bytes()
        for name in names
    )
