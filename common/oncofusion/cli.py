"""The `oncofusion` command. Each package adds its own commands through an entry point."""

import logging
import sys
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Annotated

import typer

from oncofusion import __version__
from oncofusion.errors import OncoFusionError
from oncofusion.storage.scratch import tidy_on_signals
from oncofusion.terminal import HealthPort
lazy from oncofusion.health import is_healthy


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a multi-cancer blood test across hospitals, and validate it at each in turn.

    Research software, not a diagnostic device.
    """


def _health(port: HealthPort = None) -> None:
    """Ask a running site or coordinator whether it is healthy."""

    if port is None or not is_healthy(port):
        sys.exit("Not healthy." if port else "Give --health-port.")
    typer.echo("Healthy.")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A progress bar swaps sys.stderr while it is shown. A log on a full disk stops no work.
        with suppress(OSError):
            print(self.format(record), file=sys.stderr, flush=True)


def main() -> None:
    typer.core.HAS_RICH = False  # or Typer 0.20 prints a backslash before each `[default: ...]`
    # Typer's own tracebacks can print local variables, which may hold patients' rows.
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for entry in entry_points(group="oncofusion.commands"):
        app.add_typer(entry.load())
    app.command("health")(_health)
    notices = logging.getLogger("oncofusion")
    notices.addHandler(_Notices())
    notices.setLevel(logging.INFO)
    notices.propagate = False
    try:
        with tidy_on_signals():
            app()
    except OncoFusionError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
