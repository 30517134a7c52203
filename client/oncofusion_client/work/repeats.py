"""One patient under several ids, which would put them on both sides of a split."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from oncofusion.errors import some
from oncofusion.features.names import evenly_chosen
from oncofusion.record import Array
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.work.rows import comparable_rows, identities, is_informative

_MOST_MARKERS = 1000  # of a modality; more would add time, and no certainty


def with_repeats_merged(cohort: Cohort) -> tuple[Cohort, list[str]]:
    """Samples with one label and identical, informative rows become one patient's.

    Also returns the ids of the samples that this gave to another patient.
    """
    measurements = cohort.measurements
    tables = [
        comparable_rows(measurements, {name: evenly_chosen(sorted(assay.markers), _MOST_MARKERS)})
        for name, assay in measurements.assays.items()
        if assay.markers
    ]
    if not (tables and len(cohort)):
        return cohort, []
    # [samples, modalities]: which row each sample has, or -1 for none.
    held = np.column_stack(
        [np.where(np.isnan(rows).all(axis=1), -1, identities(rows)) for rows in tables]
    )
    names, patient = np.unique(cohort.patient_ids, return_inverse=True)
    # One copy may lack a modality, and short panels may be informative only together.
    views = [*tables, np.hstack(tables)] if len(tables) > 1 else tables
    links = np.hstack([_links(rows, held, cohort.cancer, patient) for rows in views])
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (len(names), len(names)))
    person = connected_components(graph, directed=False)[1]
    merged = names[np.unique(person, return_index=True)[1]][person][patient]
    moved = cohort.sample_ids[merged != cohort.patient_ids].tolist()
    return replace(cohort, patient_ids=merged), moved


def repeats_note(moved: list[str]) -> str:
    return f"the values of {some(moved)} repeat another id's, so each counts as that patient."


def _links(rows: Array, held: Array, cancer: Array, patient: Array) -> Array:
    """[2, links]: pairs of patients who match in `rows`, and differ in no other modality."""
    _, first, group = np.unique(
        2 * identities(rows) + cancer, return_index=True, return_inverse=True
    )
    original = first[group]
    agree = ((held == held[original]) | (held < 0) | (held[original] < 0)).all(axis=1)
    copies = agree & (patient != patient[original]) & ~np.isnan(rows).all(axis=1)
    if copies.any():
        copies &= is_informative(rows, len(rows))
    return np.stack([patient[copies], patient[original[copies]]])
