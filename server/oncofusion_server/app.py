"""The coordinator's Flower ServerApp."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flwr.app import Context, Message
from flwr.serverapp import Grid, ServerApp

from oncofusion.messages.replies import Consent
from oncofusion.messages.requests import Propose
from oncofusion.messages.wire import read_reply, seal, unwrap, wrap
from oncofusion.spec import StudySpec
from oncofusion_server.conductor import Conductor
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.studies import Study


def server_app(conduct: Callable[[Grid, Context], None]) -> ServerApp:
    app = ServerApp()
    app.main()(conduct)
    return app


def _conduct_on_superlink(grid: Grid, context: Context) -> None:
    """Under `flwr run`, for a study that `oncofusion study start` has ordered."""
    settings = context.run_config
    study = Study(CoordinatorHome(Path(str(settings["home"]))), str(settings["study"]))
    order = study.order()
    Conductor(study, order).conduct(grid, _find_sites(grid, order.spec))


def _find_sites(grid: Grid, spec: StudySpec) -> dict[str, int]:
    """A stock Grid does not say which node is which site. A signed consent does."""
    nodes: dict[str, int] = {}
    while len(nodes) < len(spec.sites):
        unknown = set(grid.get_node_ids()) - set(nodes.values())
        proposals = [
            Message(wrap(seal(spec, Propose(spec=spec))), node, "query") for node in unknown
        ]
        for message in grid.send_and_receive(proposals) if proposals else ():
            with suppress(ValueError):
                reply = read_reply(unwrap(message))
                if (
                    isinstance(reply, Consent)
                    and reply.site in spec.sites
                    and reply.mask_key.is_from(reply.site, spec)
                ):
                    nodes[reply.site] = message.metadata.src_node_id
        time.sleep(1)
    return nodes


superlink_app = server_app(_conduct_on_superlink)
