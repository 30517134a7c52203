"""One patient under several ids, which would put them on both sides of a split."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from oncofusion.errors import some
from oncofusion.preprocessing.names import evenly_chosen
from oncofusion.record import Array
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.rows import comparable_rows, identities, is_informative

_MAX_MARKERS = 1000  # of a modality; more would add time, and no certainty
_MAX_BLOCKS = 8  # a copy with a few changed cells still matches in one block
_MIN_BLOCK_MARKERS = 12  # fewer would seldom tell patients apart
_MIN_EQUAL_SHARE = 0.9  # of the cells that both rows have


def with_repeats_merged(cohort: Cohort) -> tuple[Cohort, list[str]]:
    """Samples with one label and identical, informative rows become one patient's.

    Also returns the ids of the samples that this gave to another patient.
    """
    measurements = cohort.measurements
    tables = [
        comparable_rows(measurements, {name: evenly_chosen(sorted(assay.markers), _MAX_MARKERS)})
        for name, assay in measurements.assays.items()
        if assay.markers
    ]
    if not (tables and len(cohort)):
        return cohort, []
    names, patient = np.unique(cohort.patient_ids, return_inverse=True)
    # A copy may lack a modality or differ in a few cells, and short panels say more together.
    whole = np.hstack(tables)
    views = [whole, *tables] if len(tables) > 1 else [whole]
    for rows in tables:
        blocks = min(_MAX_BLOCKS, rows.shape[1] // _MIN_BLOCK_MARKERS)
        views += [rows[:, start::blocks] for start in range(blocks) if blocks > 1]
    links = np.hstack([_links(rows, whole, cohort.cancer, patient) for rows in views])
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (len(names), len(names)))
    person = connected_components(graph, directed=False)[1]
    merged = names[np.unique(person, return_index=True)[1]][person][patient]
    moved = cohort.sample_ids[merged != cohort.patient_ids].tolist()
    return replace(cohort, patient_ids=merged), moved


def repeats_note(moved: list[str]) -> str:
    return f"the values of {some(moved)} repeat another id's, so each counts as that patient."


def _links(rows: Array, whole: Array, cancer: Array, patient: Array) -> Array:
    """[2, links]: pairs of patients who match in `rows`, and in nearly all of the `whole`."""
    keys = 2 * identities(rows) + cancer
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    original = first[group]
    copies = np.flatnonzero((patient != patient[original]) & ~np.isnan(rows).all(axis=1))
    if len(copies):
        copies = copies[is_informative(rows, len(rows))[copies]]
    own = whole[copies]
    other = whole[original[copies]]
    comparable = np.count_nonzero(~np.isnan(own) & ~np.isnan(other), axis=1)
    copies = copies[np.count_nonzero(own == other, axis=1) >= _MIN_EQUAL_SHARE * comparable]
    return np.stack([patient[copies], patient[original[copies]]])
