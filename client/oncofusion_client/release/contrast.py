"""A site's share of the sums by class."""

from collections.abc import Iterator

import numpy as np

from oncofusion.features.contrast import ClassSums
from oncofusion.features.measurements import Measurements
from oncofusion.folds import Fold
from oncofusion.messages.requests import Draft
from oncofusion.plan import Plan
from oncofusion.record import Array
from oncofusion_client.work.patients import Patients


def contrast(
    measurements: Measurements, patients: Patients, plan: Plan, fold: Fold, draft: Draft
) -> Array:
    """Divided by the fold's patients, so that the total over sites stays small."""
    sums = ClassSums(plan, draft.scalings)
    cells = list(_cells(patients, fold))
    for name, scaling in draft.scalings.items():
        scores = scaling.standardise(measurements.assays.get(name), len(measurements))
        modality = sums.modalities[name]
        for label, rows in cells:
            observed = ~np.isnan(scores[rows])
            modality.patients[label] += len(rows)
            modality.present[label] += observed.any(axis=1).sum()
            modality.observed[label] += observed.sum(axis=0)
            if len(modality.count):
                members = np.setdiff1d(range(len(modality.count)), patients.inner_fold[rows])
                values = np.nan_to_num(scores[rows]).astype(np.float64)
                modality.count[members, label] += observed.sum(axis=0)
                modality.total[members, label] += values.sum(axis=0)
                modality.squares[members, label] += np.square(values).sum(axis=0)
    return sums.vector / draft.patients


def _cells(patients: Patients, fold: Fold) -> Iterator[tuple[int, Array]]:
    """Label and rows of each set of patients that subtracting folds and members could isolate.

    Neighbouring inner folds merge until a cell reaches the minimum group size.
    """
    counted = patients.first_sample & patients.training(fold)
    for label in (0, 1):
        for part in np.unique(patients.part[counted]):
            chosen = counted & (patients.cancer == label) & (patients.part == part)
            cell, left = np.empty(0, np.intp), np.count_nonzero(chosen)
            for inner_fold in np.unique(patients.inner_fold[chosen]):
                rows = np.flatnonzero(chosen & (patients.inner_fold == inner_fold))
                cell, left = np.append(cell, rows), left - len(rows)
                if len(cell) >= patients.minimum and not 0 < left < patients.minimum:
                    yield label, cell
                    cell = cell[:0]
