"""A site's share of the sums by class."""

import numpy as np

from oncofusion.disclosure.members import cells, where_a_group_has_values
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
            own_factors = where_a_group_has_values(factors[having], patients.minimum)
            modality.present[label] = scale * np.count_nonzero(having)
            modality.precision[label] = scale * np.nan_to_num(own_factors, nan=1).sum()
            modality.observed[label] = scale * observed[described].sum(axis=0)
            summed = own & present & patients.training(fold)
            for rows in cells(summed, patients.cv_fold, patients.inner_fold, patients.minimum):
                members = np.setdiff1d(range(len(modality.count)), patients.inner_fold[rows])
                shown = where_a_group_has_values(scores[rows], patients.minimum)
                values = np.nan_to_num(shown).astype(np.float64)
                modality.count[members, label] += np.count_nonzero(~np.isnan(shown), axis=0)
                modality.total[members, label] += values.sum(axis=0)
                modality.squares[members, label] += np.square(values).sum(axis=0)
    return sums.vector / draft.patients
