"""Progress and the closing summary, in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from oncofusion.stats.estimates import Estimate
from oncofusion.terminal import print_table
from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.report.tables import Cell, coverage_table, model_table, site_table
from oncofusion_server.report.text import SYNTHETIC, headline, verdict
from oncofusion_server.results import Results
lazy from oncofusion_server.study import Watcher


@contextmanager
def progress_bar() -> Iterator[Watcher]:
    columns = (TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn(), "left")
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def watch(stage: str, done: int = 0, rounds: int = 0) -> None:
            if stage == APPROVAL:  # simulated sites need none
                return
            text = f"Round {done + 1} of {rounds}" if stage == "training" else stage.capitalize()
            bar.update(task, description=text)
            if rounds:
                bar.update(task, completed=done, total=rounds)
            if not console.is_terminal and (stage != "training" or done % 10 == 0):
                console.print(text)

        yield watch


def print_summary(results: Results) -> None:
    models = {name: model for name, model in results.models.items() if name in results.plan.models}
    for table in (
        model_table(models),
        site_table(results),
        *([] if models else [coverage_table(results)]),
    ):
        if table.rows:
            typer.echo()
            print_table(table.header, ([_short(cell) for cell in row] for row in table.rows))
    typer.echo()
    console = Console(markup=False, highlight=False, emoji=False)
    for finding in results.findings:
        where = f"{', '.join(finding.sites)}: " if finding.sites else ""
        console.print(f"Note: {where}{finding.message}")
    console.print(f"\n{headline(results)} {verdict(results)}".rstrip(), style="bold")
    if results.synthetic:
        console.print(SYNTHETIC)


def _short(cell: Cell) -> object:
    number = cell.value if isinstance(cell, Estimate) else cell
    return "-" if number is None else f"{number:.3f}" if isinstance(number, float) else number
