"""A site's share of the sums by class."""

import numpy as np

from oncofusion.disclosure.members import cells
from oncofusion.preprocessing.class_sums import ClassSums
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.recipe import precision
from oncofusion.protocol.exchanges.class_sums import DraftRecipe
from oncofusion.record import Array
from oncofusion.study.folds import Fold
from oncofusion.study.plan import Plan
from oncofusion_client.local.patients import PatientGroups


def class_sums(
    measurements: Measurements, patients: PatientGroups, plan: Plan, fold: Fold, draft: DraftRecipe
) -> Array:
    """Divided by the fold's patients, so that the total over sites stays small."""
    sums = ClassSums(plan, draft.scalings)
    counted = patients.first_sample & patients.reported
    for name, scaling in draft.scalings.items():
        scores = scaling.standardise(measurements, name)
        observed = ~np.isnan(scores)
        modality = sums.modalities[name]
        present = observed.any(axis=1)
        factors = precision(draft.quality.get(name, []), measurements.assays.get(name), len(scores))
        for label in (0, 1):
            # Over the whole class, since its cross-validation parts may be too small to count.
            own = counted & (patients.cancer == label)
            modality.patients[label] = patients.count(patients.cancer == label)
            # A withheld class is counted, but with the gaps of the other, which hides its own.
            described = own if own.any() else counted
            scale = modality.patients[label] / np.count_nonzero(described)
            having = described & present
            enough_present = np.count_nonzero(having) >= patients.minimum
            modality.present[label] = scale * np.count_nonzero(having)
            modality.precision[label] = scale * np.where(enough_present, factors, 1)[having].sum()
            modality.observed[label] = scale * observed[described].sum(axis=0)
            summed = own & present & patients.training(fold)
            for rows in cells(summed, patients.cv_fold, patients.inner_fold, patients.minimum):
                members = np.setdiff1d(range(len(modality.count)), patients.inner_fold[rows])
                count = observed[rows].sum(axis=0)
                enough = count >= patients.minimum
                values = np.nan_to_num(scores[rows]).astype(np.float64) * enough
                modality.count[members, label] += count * enough
                modality.total[members, label] += values.sum(axis=0)
                modality.squares[members, label] += np.square(values).sum(axis=0)
    return sums.vector / draft.patients
