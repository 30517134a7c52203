"""Dealing one cohort into site folders. All samples of a patient stay together."""

import csv
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.spec import MOST_SITES
from oncofusion_client.data.cohort import Cohort, read_cohort, site_tables
from oncofusion_client.data.table import column_key, open_table
from oncofusion_sim.synthetic import SYNTHETIC_MARK

_LEAST_PATIENTS = 20
_DIRICHLET_TRIES = 200


def split_cohort(
    folder: Path, out: Path, column: str | None, sites: int, skew: float | None, seed: int
) -> Counter[str]:
    """Write the site folders, and return the number of samples in each."""
    cohort = read_cohort(folder)
    tables = site_tables(folder)
    if column:
        site_of = _by_column(tables["samples"], cohort, column)
    else:
        site_of = _at_random(cohort, sites, skew, stream(seed, "split"))
    for site in set(site_of.values()):
        (out / site).mkdir()
        if (folder / SYNTHETIC_MARK).exists():
            shutil.copy(folder / SYNTHETIC_MARK, out / site)
    for name, path in tables.items():
        _deal_table(path, {site: out / site / f"{name}.csv" for site in site_of.values()}, site_of)
    return Counter(site_of.values())


def _by_column(path: Path, cohort: Cohort, column: str) -> dict[str, str]:
    patient_of = dict(zip(cohort.sample_ids, cohort.patient_ids, strict=True))
    site_of: dict[str, str] = {}
    homes: dict[str, str] = {}
    levels: dict[str, str] = {}
    with open_table(path) as table:
        keys = [column_key(name) for name in table.columns]
        if column_key(column) not in keys:
            raise table.fault(f"no column is named {column!r}, only {some(table.columns, 12)}.")
        index = keys.index(column_key(column))
        for sample, cells in table:
            level = cells[index].strip()
            site = re.sub(r"[^\w+-]+", "-", level.casefold()).strip("-")[:64]
            if not site:
                raise table.fault("the cell names no site.", column)
            if levels.setdefault(site, level).casefold() != level.casefold():
                raise table.fault(f"{level!r} and {levels[site]!r} give one folder name.", column)
            if len(levels) > MOST_SITES:
                raise table.fault(f"more than the limit of {MOST_SITES} sites.", column)
            if homes.setdefault(patient_of[sample], site) != site:
                raise table.fault(f"the patient {patient_of[sample]!r} is at two sites.", column)
            site_of[sample] = site
    return site_of


def _at_random(
    cohort: Cohort, sites: int, skew: float | None, rng: np.random.Generator
) -> dict[str, str]:
    _, first, patient = np.unique(cohort.patient_ids, return_index=True, return_inverse=True)
    if len(first) < sites * _LEAST_PATIENTS:
        raise OncoFusionError(
            f"{len(first)} patients are too few for {sites} sites of {_LEAST_PATIENTS} or more."
        )
    diagnosis = np.unique(cohort.cancer_type[first], return_inverse=True)[1] + cohort.cancer[first]
    if skew is None:
        dealt = np.argsort(np.lexsort((rng.random(len(first)), diagnosis))) % sites
    else:
        dealt = _dirichlet(diagnosis, sites, skew, rng)
    names = [f"site-{index + 1:0{len(str(sites))}}" for index in dealt[patient]]
    return dict(zip(cohort.sample_ids, names, strict=True))


def _dirichlet(diagnosis: Array, sites: int, skew: float, rng: np.random.Generator) -> Array:
    """Controls and each cancer type get their own shares of the sites."""
    dealt = np.empty(len(diagnosis), np.intp)
    for _ in range(_DIRICHLET_TRIES):
        for level in np.unique(diagnosis):
            rows = diagnosis == level
            dealt[rows] = rng.choice(sites, rows.sum(), p=rng.dirichlet(np.full(sites, skew)))
        if np.bincount(dealt, minlength=sites).min() >= _LEAST_PATIENTS:
            return dealt
    raise OncoFusionError(
        f"--dirichlet {skew} keeps leaving a site with fewer than {_LEAST_PATIENTS} patients. "
        "Raise it, or ask for fewer sites."
    )


def _deal_table(path: Path, targets: dict[str, Path], site_of: dict[str, str]) -> None:
    """Cells are copied as they are: the copies are data to be read again, like their source."""
    rows: dict[str, list[list[str]]] = {site: [] for site in targets}
    with open_table(path) as table:
        for sample, cells in table:
            rows[site_of[sample]].append([sample, *cells])
    for site, target in targets.items():
        with target.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=table.delimiter, lineterminator="\n")
            writer.writerows([["sample_id", *table.columns], *rows[site]])
