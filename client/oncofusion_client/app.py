"""The hospital's Flower ClientApp."""

import logging
from collections.abc import Callable
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from oncofusion.messages.wire import unwrap, wrap
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.hospital import Hospital
from oncofusion_client.release.gate import Gate
from oncofusion_client.work.cores import core_pool


def client_app(gate_of: Callable[[Context], Gate]) -> ClientApp:
    """Nothing but the site's gate writes a reply."""
    app = ClientApp()

    @app.query()
    def _query(message: Message, context: Context) -> Message:
        return Message(wrap(gate_of(context).answer(unwrap(message))), reply_to=message)

    return app


def _gate_of_supernode(context: Context) -> Gate:
    """A stock SuperNode starts a process for each message, so all state comes from the home."""
    try:
        return Gate(Hospital(SiteHome(Path(str(context.node_config["home"])))), core_pool())
    except Exception:
        logging.getLogger("oncofusion.site").exception("The site's home could not be opened.")
    # Outside the handler, since Flower sends an exception's text to the coordinator.
    raise RuntimeError("The site's home could not be opened.")


supernode_app = client_app(_gate_of_supernode)
