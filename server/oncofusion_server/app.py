"""The coordinator's Flower ServerApp."""

from collections.abc import Callable
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.standing import summary
from oncofusion_server.home.studies import Study
from oncofusion_server.runner import StudyRunner


def server_app(conduct: Callable[[Grid, Context], None]) -> ServerApp:
    app = ServerApp()
    app.main()(conduct)
    return app


def _conduct_on_superlink(grid: Grid, context: Context) -> None:
    """Under `flwr run`, for a study that `oncofusion study start` has ordered."""
    settings = context.run_config
    study = Study(CoordinatorHome(Path(str(settings["home"]))), str(settings["study"]))
    order = study.order()
    StudyRunner(study, order).conduct(grid)
    print(f"{study.name}: {summary(study.status())}")  # `flwr run --stream` shows this


superlink_app = server_app(_conduct_on_superlink)
