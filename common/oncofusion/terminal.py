"""Options and output that the commands of both roles share."""

import logging
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy from filelock import FileLock, Timeout
lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table

from oncofusion.errors import OncoFusionError
from oncofusion.storage.scratch import remove_abandoned

Study = Annotated[str, typer.Argument(help="The study's name.")]
ModelFolder = Annotated[Path, typer.Argument(help="The model folder of a finished study.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output in --out.")]
SetAside = Annotated[
    bool, typer.Option("--set-aside", help="Keep a damaged log as evidence, and start a new one.")
]
Epsilon = Annotated[
    float | None,
    typer.Option(min=0.05, max=100, help="Test the model under differential privacy."),
]
Delta = Annotated[float, typer.Option(min=1e-12, max=1e-3, help="Goes with --epsilon.")]
WithTrainingSites = Annotated[
    bool,
    typer.Option("--with-training-sites", help="Test a finished model even where it was trained."),
]
Preset = Annotated[
    str | None, typer.Option(help="quick, full (the whole evaluation) or published (other tests).")
]
Manifest = Annotated[
    Path | None, typer.Option(help="A methylation array's manifest, to name the genes of probes.")
]
HealthPort = Annotated[
    int | None,
    typer.Option(
        "--health-port",
        min=1,
        max=65535,
        envvar="ONCOFUSION_HEALTH_PORT",
        help="Serve gRPC health checks on this loopback port.",
    ),
]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:

    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def confirm(question: str, yes: bool) -> None:
    if not yes:
        typer.confirm(question, abort=True)


@contextmanager
def as_service(lock_file: Path) -> Iterator[None]:
    """Run alone in a home, log with times, and end cleanly on SIGTERM."""

    for handler in logging.getLogger("oncofusion").handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        held = FileLock(lock_file).acquire(timeout=1)
    except Timeout:
        raise OncoFusionError(
            f"Another process is already running in {lock_file.parent}."
        ) from None
    with held:
        remove_abandoned(lock_file.parent.rglob(".partial-*"))  # of any release
        yield
