"""Replies under differential privacy: counts in public tables, with noise."""

import numpy as np

from oncofusion.models.predictor import Predictions
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.origins import origin_key
from oncofusion.privacy import tables, waves
from oncofusion.privacy.budget import Purpose
from oncofusion.protocol.exchanges.describe import NoisedAssay, NoisedDescription
from oncofusion.record import Array
from oncofusion.study.plan import Privacy
from oncofusion_client.local.patients import PatientSplit
from oncofusion_client.release.private.noise import Curator


def describe(
    measurements: Measurements,
    patients: PatientSplit,
    privacy: Privacy,
    trains: bool,
    curator: Curator,
) -> NoisedDescription:
    first = patients.first_sample
    cancer = patients.cancer[first]
    assays = measurements.assays
    rows = dict.fromkeys(assays, np.zeros((0, waves.ROW_LENGTH)))
    if trains:
        gains = waves.gains({name: own.markers for name, own in assays.items()}, privacy.ranges)
        gain = np.concatenate([*gains.values()])[:, None]
        exact = [
            waves.marker_rows(own.values[first], own.censoring[first], cancer, own.present[first])
            for own in assays.values()
        ]
        noised = curator.noised(Purpose.DISTRIBUTIONS, np.concatenate(exact) * gain) / gain
        ends = np.cumsum([len(own) for own in exact])
        rows = dict(zip(assays, np.split(noised, ends[:-1]), strict=True))
    return NoisedDescription(
        patients=curator.noised(Purpose.COUNTS, np.bincount(cancer, minlength=2)),
        assays={
            name: NoisedAssay(markers=assay.markers, build=assay.build, rows=rows[name])
            for name, assay in assays.items()
        },
    )


def raw_scores(
    scores: Array, grid: Array, patients: PatientSplit, rows: Array, curator: Curator
) -> dict[str, Array]:
    """`scores` has an entry for each true entry of `rows`."""
    exact = np.zeros((2, len(grid) + 1))
    np.add.at(exact, (patients.cancer[rows], _cells(scores, grid)), patients.weight[rows])
    return {Purpose.CALIBRATION: curator.noised(Purpose.CALIBRATION, exact)}


def _cells(scores: Array, grid: Array) -> Array:
    """On edges out of order, a search for one patient's cell would start from another's."""
    return np.searchsorted(np.sort(grid), scores)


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
        "scores": (patients.cancer, _cells(predictions.logit, grid)),
        "calls": (patients.cancer, predictions.call_95 + call),
        "stages": (index_in(patients.stage, privacy.stages), call),
        "types": (kind, call),
        "origins": (np.minimum(kind, 0), np.where(first, 2, second)),
    }
    noised = {}
    for purpose, shape in tables.evaluation_shapes(privacy, len(grid)).items():
        exact = np.zeros(shape)
        (row, column) = cells[purpose]
        np.add.at(exact, (row[row >= 0], column[row >= 0]), patients.weight[row >= 0])
        noised[purpose] = curator.noised(Purpose(purpose), exact)
    return noised
