"""The coordinator's Flower ServerApp."""

from collections.abc import Callable

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp


def server_app(conduct: Callable[[Grid], None]) -> ServerApp:
    app = ServerApp()

    @app.main()
    def _main(grid: Grid, _: Context) -> None:
        conduct(grid)

    return app
