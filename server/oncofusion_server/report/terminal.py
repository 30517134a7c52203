"""Progress and the closing summary, in the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from oncofusion_server.home.studies import APPROVAL
from oncofusion_server.report.text import SYNTHETIC, headline, interval
from oncofusion_server.results import METRICS, Results

if TYPE_CHECKING:
    from oncofusion_server.study import Watcher

_SHOWN = ("auroc", "sensitivity_99", "specificity_99", "origin_top1")


@contextmanager
def progress_bar() -> Iterator["Watcher"]:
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
    console = Console(markup=False, highlight=False, emoji=False)
    models = results.models.values()
    table = Table("", *results.models, box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_row("Random-effects AUROC", *(interval(model.meta["auroc"]) for model in models))
    for metric in _SHOWN:
        if any(model.pooled[metric] for model in models):
            label = METRICS[metric].replace("at the 99% threshold", "at 99%")
            label = label if metric == "auroc" else label.lower()
            table.add_row(f"Pooled {label}", *(interval(model.pooled[metric]) for model in models))
    table.add_section()
    for site in results.sites:
        external = site in results.plan.external_sites
        scopes = (model.external if external else model for model in models)
        figures = (interval(scope.sites[site]["auroc"]) for scope in scopes if scope)
        table.add_row(f"AUROC at {site}" + (" (external)" if external else ""), *figures)
    console.print(table)
    for finding in results.findings:
        where = f"{', '.join(finding.sites)}: " if finding.sites else ""
        console.print(f"Note: {where}{finding.message}")
    console.print(f"\n{headline(results)}", style="bold")
    if results.synthetic:
        console.print(SYNTHETIC)
