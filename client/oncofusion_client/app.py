"""The hospital's Flower ClientApp."""

from collections.abc import Callable
from pathlib import Path

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from oncofusion.protocol.wire import unwrap, wrap
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.hospital import Hospital
from oncofusion_client.local.cores import core_pool
from oncofusion_client.release.gate import Gate, refusal_for
from oncofusion_client.release.refusal import require_in_plan


def client_app(gate_of: Callable[[Context], Gate]) -> ClientApp:
    """Nothing but the site's gate writes a reply."""
    app = ClientApp()

    @app.query()
    def _query(message: Message, context: Context) -> Message:
        try:
            gate = gate_of(context)
        except Exception as error:  # noqa: BLE001 - Flower would send its text to the coordinator
            return Message(wrap(refusal_for(error).content), reply_to=message)
        return Message(wrap(gate.answer(unwrap(message))), reply_to=message)

    return app


def _gate_of_supernode(context: Context) -> Gate:
    """A stock SuperNode starts a process for each message, so all state comes from the home."""
    require_in_plan("home" in context.node_config, "This SuperNode's --node-config names no home.")
    return Gate(Hospital(SiteHome(Path(str(context.node_config["home"])))), core_pool())


supernode_app = client_app(_gate_of_supernode)
