"""Dealing one cohort into site folders. All samples of a patient stay together."""

import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.study.spec import MAX_SITES
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.discovery import SYNTHETIC_MARK
from oncofusion_client.data.export import sample_columns, write_site
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.data.words import column_key
from oncofusion_client.local.repeats import with_repeats_merged

_MIN_PATIENTS = 20
_DIRICHLET_TRIES = 200


def split_cohort(
    folder: Path, out: Path, column: str | None, sites: int, skew: float | None, seed: int
) -> Counter[str]:
    """Write the site folders, and return the number of samples in each."""
    cohort, _ = with_repeats_merged(read_cohort(folder))
    site_of = (
        _by_column(cohort, column)
        if column
        else _at_random(cohort, sites, skew, stream(seed, "split"))
    )
    for site in set(site_of):
        (out / site).mkdir()
        if (folder / SYNTHETIC_MARK).exists():
            shutil.copy(folder / SYNTHETIC_MARK, out / site)
        write_site(cohort.where(site_of == site), out / site)
    return Counter(site_of)


def _by_column(cohort: Cohort, column: str) -> Array:
    columns = sample_columns(cohort)
    if not (found := [name for name in columns if column_key(name) == column_key(column)]):
        raise OncoFusionError(
            f"No column of the samples is named {column!r}, only {some(columns, 12)}."
        )
    levels = [str(level) for level in columns[found[0]]]
    folders = {
        level: re.sub(r"[^\w+-]+", "-", level.casefold()).strip("-")[:64] for level in levels
    }
    site_of = np.array([folders[level] for level in levels], object)
    if not all(site_of):
        raise OncoFusionError(
            f"{column!r} names no site for {some(cohort.sample_ids[site_of == ''])}."
        )
    if len(folders) > MAX_SITES or len(set(folders.values())) < len(folders):
        raise OncoFusionError(
            f"{column!r} has over {MAX_SITES} levels, or two that give one folder name."
        )
    homes = Counter(patient for patient, _ in set(zip(cohort.patient_ids, site_of, strict=True)))
    if torn := sorted(patient for patient, count in homes.items() if count > 1):
        raise OncoFusionError(f"By {column!r}, these patients are at two sites: {some(torn)}.")
    return site_of


def _at_random(cohort: Cohort, sites: int, skew: float | None, rng: np.random.Generator) -> Array:
    _, first, patient = np.unique(cohort.patient_ids, return_index=True, return_inverse=True)
    if len(first) < sites * _MIN_PATIENTS:
        raise OncoFusionError(
            f"{len(first)} patients are too few for {sites} sites of {_MIN_PATIENTS} or more."
        )
    diagnosis = np.unique(cohort.cancer_type[first], return_inverse=True)[1] + cohort.cancer[first]
    if skew is None:
        dealt = np.argsort(np.lexsort((rng.random(len(first)), diagnosis))) % sites
    else:
        dealt = _dirichlet(diagnosis, sites, skew, rng)
    names = [f"site-{index + 1:0{len(str(sites))}}" for index in dealt[patient]]
    return np.array(names, object)


def _dirichlet(diagnosis: Array, sites: int, skew: float, rng: np.random.Generator) -> Array:
    """Controls and each cancer type get their own shares of the sites."""
    dealt = np.empty(len(diagnosis), np.intp)
    for _ in range(_DIRICHLET_TRIES):
        for level in np.unique(diagnosis):
            rows = diagnosis == level
            dealt[rows] = rng.choice(sites, rows.sum(), p=rng.dirichlet(np.full(sites, skew)))
        if np.bincount(dealt, minlength=sites).min() >= _MIN_PATIENTS:
            return dealt
    raise OncoFusionError(
        f"--dirichlet {skew} keeps leaving a site with fewer than {_MIN_PATIENTS} patients. "
        "Raise it, or ask for fewer sites."
    )
