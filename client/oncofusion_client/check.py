"""`oncofusion site check`: what was read from a site folder."""

from collections.abc import Set
from pathlib import Path

import numpy as np
import typer

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.study.plan import Plan
from oncofusion.terminal import print_table
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import Loaded
from oncofusion_client.home.notice import name_lines
from oncofusion_client.local.leaks import (
    restating_markers,
    unflagged_limits,
    without_constant_markers,
)
from oncofusion_client.local.repeats import repeats_note, with_repeats_merged


def check_folder(folder: Path, all_names: bool, excluded: Set[str] = frozenset()) -> Loaded:
    report = ReadingLog()
    try:
        loaded = Loaded(read_study_cohort(folder, excluded, report), "")
    finally:
        for line in (*report.mapping, *(f"Note: {note}" for note in report.notes)):
            typer.echo(line)
    _show(loaded, all_names)
    _check_leaks(loaded.cohort, report.doubts)
    return loaded


def check_home(home: SiteHome, all_names: bool) -> None:
    loaded = check_folder(home.folder / home.settings().data, all_names, home.excluded())
    loaded.seen().save(home.seen_names_file)


def _check_leaks(cohort: Cohort, doubts: list[str]) -> None:
    stops, everyone, least = [*doubts], np.ones(len(cohort), bool), Plan().minimum_group_size
    if max(len(set(cohort.patient_ids[cohort.cancer == label])) for label in (0, 1)) < least:
        stops.append(f"A study needs {least} patients with cancer, or {least} controls.")
    if moved := with_repeats_merged(cohort)[1]:
        typer.echo(f"Note: {repeats_note(moved)}")
    if both := cohort.with_both_labels():
        stops.append(
            f"Patients with both labels: {some(both)}. A plan must acknowledge two_labels."
        )
    for name, assay in cohort.measurements.assays.items():
        if constant := without_constant_markers(name, assay)[1]:
            typer.echo(f"Note: {name} {some(constant)} has one value, and will count as missing.")
        limited = (
            np.abs(unflagged_limits(name, assay, everyone, cohort.cancer, least)) < NO_LIMIT
        ).any(axis=0)
        if limited.any():
            typer.echo(
                f"Note: {name} {some(np.array(assay.markers)[limited])} has limits without flags."
            )
        if found := restating_markers(assay, everyone, cohort.cancer, least):
            stops.append(
                f"{name} {some(found)} restates the label. Drop it, or a plan must acknowledge "
                f"restated_label."
            )
    if stops:
        raise OncoFusionError("\n".join(stops))


def _show(loaded: Loaded, all_names: bool) -> None:
    cohort = loaded.cohort
    controls, cancers = (len(set(cohort.patient_ids[cohort.cancer == label])) for label in (0, 1))
    typer.echo(
        f"\n{len(cohort):,} samples, of {cancers:,} cancer patients and {controls:,} controls."
    )
    rows = []
    for name, assay in cohort.measurements.assays.items():
        present = assay.present
        cells = max(1, present.sum() * len(assay.markers))
        missing = np.isnan(assay.values).sum(axis=1)[present].sum() / cells
        censored = np.count_nonzero(assay.censoring) / cells
        rows.append((name, present.sum(), len(assay.markers), f"{missing:.1%}", f"{censored:.1%}"))
    print_table(("Modality", "Samples", "Markers", "Missing", "Censored"), rows)
    typer.echo("\nThese names leave the site in a study. Check that none is a patient's.")
    for line in name_lines(loaded, 10**9) if all_names else name_lines(loaded):
        typer.echo(line)
