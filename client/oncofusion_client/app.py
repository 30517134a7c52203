"""The hospital's Flower ClientApp."""

from collections.abc import Callable

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from oncofusion.messages.wire import unwrap, wrap


def client_app(answer: Callable[[bytes], bytes]) -> ClientApp:
    """`answer` is the site's gate: nothing else writes a reply."""
    app = ClientApp()

    @app.query()
    def _query(message: Message, _: Context) -> Message:
        return Message(wrap(answer(unwrap(message))), reply_to=message)

    return app
