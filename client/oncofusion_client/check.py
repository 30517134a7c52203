"""`oncofusion site check`: what was read from a site folder."""

from pathlib import Path

import numpy as np
import typer

from oncofusion.terminal import print_table
from oncofusion_client.data.cohort import read_study_cohort
from oncofusion_client.home.home import SeenNames, SiteHome
from oncofusion_client.home.live_data import LiveData, Loaded
from oncofusion_client.home.notice import name_lines


def check_folder(folder: Path, all_names: bool) -> None:
    _show(Loaded(read_study_cohort(folder), ""), all_names)


def check_home(home: SiteHome, all_names: bool) -> None:
    loaded = LiveData(home).current()
    _show(loaded, all_names)
    SeenNames(digest=loaded.names_digest()).save(home.seen_names_file)


def _show(loaded: Loaded, all_names: bool) -> None:
    cohort = loaded.cohort
    controls, cancers = (len(set(cohort.patient_ids[cohort.cancer == label])) for label in (0, 1))
    typer.echo(
        f"{len(cohort):,} samples, of {cancers:,} cancer patients and {controls:,} controls."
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
