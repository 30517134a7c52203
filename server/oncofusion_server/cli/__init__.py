"""The coordinator's commands. They render `operations`, and import it only when one runs."""

import typer

from oncofusion_server.cli.coordinator import coordinator
from oncofusion_server.cli.study import study

commands = typer.Typer()
commands.add_typer(coordinator, name="coordinator")
commands.add_typer(study, name="study")
