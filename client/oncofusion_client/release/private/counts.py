"""Replies under differential privacy: counts in public tables, with noise."""

import math

import numpy as np

from oncofusion.models.predictor import Predictions
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.origins import origin_key
from oncofusion.privacy import tables
from oncofusion.protocol.exchanges.describe import NoisedAssay, NoisedDescription
from oncofusion.record import Array
from oncofusion.study.plan import Privacy
from oncofusion_client.local.patients import PatientSplit
from oncofusion_client.release.private.noise import Curator


def describe(
    measurements: Measurements, patients: PatientSplit, trains: bool, curator: Curator
) -> NoisedDescription:
    first = patients.first_sample
    assays = measurements.assays
    groups = [first, *(first & ~assay.present for assay in assays.values())]
    by_class = np.array([np.bincount(patients.cancer[rows], minlength=2) for rows in groups])
    counts = curator.noised("counts", by_class, math.sqrt(len(groups)))
    rows = [len(assay.markers) for assay in assays.values()]
    parts = [np.zeros((0, tables.MARKER_CELLS))] * len(assays)
    if trains:
        exact = np.concatenate([_marker_counts(assay, patients) for assay in assays.values()])
        noised = curator.noised("distributions", exact, math.sqrt(len(exact)))
        parts = np.split(noised, np.cumsum(rows[:-1], dtype=int))
    return NoisedDescription(
        patients=counts[0],
        absent=counts[1:],
        assays={
            name: NoisedAssay(markers=assay.markers, build=assay.build, counts=part)
            for (name, assay), part in zip(assays.items(), parts, strict=True)
        },
    )


def _marker_counts(assay: Assay, patients: PatientSplit) -> Array:
    own = patients.first_sample & assay.present
    cells = tables.marker_cells(assay.values[own], assay.censoring[own], patients.cancer[own])
    return np.array([np.bincount(column, minlength=tables.MARKER_CELLS) for column in cells.T])


def raw_scores(
    scores: Array, patients: PatientSplit, rows: Array, curator: Curator
) -> dict[str, Array]:
    """`scores` has an entry for each true entry of `rows`."""
    exact = np.zeros((2, len(tables.RAW_SCORE_EDGES) + 1))
    cells = patients.cancer[rows], np.searchsorted(tables.RAW_SCORE_EDGES, scores)
    np.add.at(exact, cells, patients.weight[rows])
    return {"calibration": curator.noised("calibration", exact)}


def evaluation(
    predictions: Predictions,
    grid: Array,
    patients: PatientSplit,
    privacy: Privacy,
    curator: Curator,
) -> dict[str, Array]:
    def index_in(levels: Array, public: list[str]) -> Array:
        known = {origin_key(name): index for index, name in enumerate(public)}
        return np.array([known.get(origin_key(level), -1) for level in levels], np.intp)

    call = predictions.call_99.astype(np.intp)
    kind = index_in(patients.cancer_type, privacy.cancer_types)
    first, second = (
        index_in(guess, privacy.cancer_types) == kind for guess in predictions.origins.T
    )
    cells = {
        "scores": (patients.cancer, np.searchsorted(grid, predictions.logit)),
        "calls": (patients.cancer, predictions.call_95 + call),
        "stages": (index_in(patients.stage, privacy.stages), call),
        "types": (kind, call),
        "origins": (np.minimum(kind, 0), np.where(first, 2, second)),
    }
    noised = {}
    for purpose, shape in tables.evaluation_shapes(privacy).items():
        exact = np.zeros(shape)
        (row, column) = cells[purpose]
        np.add.at(exact, (row[row >= 0], column[row >= 0]), patients.weight[row >= 0])
        noised[purpose] = curator.noised(purpose, exact)
    return noised
