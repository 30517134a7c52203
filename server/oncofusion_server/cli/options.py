"""What the coordinator's commands share."""

from pathlib import Path
from typing import Annotated

import typer

lazy from oncofusion_server.home.home import CoordinatorHome

Home = Annotated[
    Path,
    typer.Option(envvar="ONCOFUSION_COORDINATOR_HOME", help="The folder of the keys and studies."),
]
Site = Annotated[str, typer.Argument(help="The site's name.")]
HOME = Path("oncofusion-coordinator")
START_THE_SERVICE = "The service is not running. Start it: oncofusion coordinator run"


def open_home(folder: Path) -> CoordinatorHome:

    return CoordinatorHome(folder)
