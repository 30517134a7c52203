"""The longer records of a site's operations, as text."""

import textwrap

import typer

from oncofusion.terminal import print_table
from oncofusion_client.home.data_check import DataCheck
from oncofusion_client.home.notice import MAX_NAMES, Notice, name_lines
from oncofusion_client.home.withdrawal import Withdrawal

_WIDTH = 96


def notice_text(notice: Notice) -> str:
    sections = ([title, *map(_bullet, lines)] for title, lines in notice.items())
    return "\n\n".join("\n".join(lines) for lines in sections)


def _bullet(line: str) -> str:
    return textwrap.fill(
        line, _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
    )


def print_check(check: DataCheck, all_names: bool) -> None:
    for name, why_not in check.reading.files:
        typer.echo(f"Not read: {name}: {why_not}" if why_not else f"Read: {name}")
    if check.reading.files:
        typer.echo()
    for line in check.reading.mapping:
        typer.echo(line)
    _print_notes(check.reading.notes)
    if not check.loaded:
        return
    typer.echo(
        f"\n{len(check.loaded.cohort):,} samples, of {check.cancers:,} cancer patients and "
        f"{check.controls:,} controls."
    )
    rows = [
        (item.name, item.samples, item.markers, f"{item.missing:.1%}", f"{item.censored:.1%}")
        for item in check.modalities
    ]
    print_table(("Modality", "Samples", "Markers", "Missing", "Censored"), rows)
    typer.echo("\nThese names leave the site in a study. Check that none is a patient's.")
    for line in name_lines(check.loaded, None if all_names else MAX_NAMES):
        typer.echo(line)
    _print_notes(check.remarks)


def _print_notes(notes: list[str]) -> None:
    for note in notes:
        typer.echo(f"Note: {note}")


def print_withdrawal(withdrawal: Withdrawal) -> None:
    if not (withdrawal.uses or withdrawal.damaged):
        typer.echo("No study has used them.")
    if withdrawal.uses:
        rows = [
            (
                use.study,
                "yes" if use.is_finished else "no",
                use.removed_samples,
                use.model or "none here",
            )
            for use in withdrawal.uses
        ]
        print_table(
            ("Used by", "Finished", "Samples' predictions removed", "Model they trained"), rows
        )
        typer.echo(
            "What has left cannot be recalled, and a model keeps what it learned. So that no later "
            "study can be compared to find them, a few other patients will be left out too."
        )
    for path in withdrawal.damaged:
        typer.echo(f"{path} is damaged, so its study may have used them too.")
