"""How far age, sex and batch go with the label at this site."""

import numpy as np

from oncofusion.disclosure.tallies import (
    tally_in_whole_groups,
    tally_of_known,
)
from oncofusion.protocol.exchanges.describe import Confounders
from oncofusion.record import Array
from oncofusion.stats.estimates import Figure
from oncofusion.stats.roc import exact_auroc
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.patients import PatientGroups

_OLDEST = 130  # years. A tally takes values from 0 to 1


def confounders(cohort: Cohort, patients: PatientGroups) -> Confounders:
    counted = patients.first_sample & patients.reported
    age = cohort.measurements.age / _OLDEST
    sex = cohort.measurements.sex
    classes = [counted & (cohort.cancer == label) for label in (0, 1)]
    male = np.where(np.isin(sex, ["male", "female"]), sex == "male", np.nan)

    return Confounders(
        age=[tally_of_known(age[rows], patients.minimum) for rows in classes],
        sex=[tally_in_whole_groups(male[rows], patients.minimum) for rows in classes],
        batch=_batch_auroc(cohort, counted) if all(map(np.any, classes)) else None,
    )


def _batch_auroc(cohort: Cohort, rows: Array) -> Figure | None:
    """Each patient is scored by the share of cancers in the other half of their batch."""
    batch = np.unique(cohort.columns.get("batch", cohort.cancer * 0)[rows], return_inverse=True)[1]
    if not batch.any():
        return None
    cancer = cohort.cancer[rows]
    half = np.argsort(np.lexsort((batch, cancer))) % 2
    sizes, cancers = (
        np.bincount(2 * batch + half, weights, 2 * batch.max() + 2) for weights in (None, cancer)
    )
    scores = ((cancers + cancer.mean()) / (sizes + 1))[2 * batch + 1 - half]
    return exact_auroc(scores, cancer, np.arange(len(cancer)))
