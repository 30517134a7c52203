"""How far age, sex and batch go with the label at this site."""

import numpy as np

from oncofusion.disclosure.tallies import with_rounded_variance
from oncofusion.protocol.exchanges.describe import Confounders
from oncofusion.record import Array
from oncofusion.stats.estimates import Figure, Tally
from oncofusion.stats.roc import exact_auroc
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.patients import PatientGroups

_OLDEST = 130  # years. A tally takes values from 0 to 1


def confounders(cohort: Cohort, patients: PatientGroups) -> Confounders:
    counted = patients.first_sample & patients.reported
    sex = cohort.measurements.sex
    classes = [counted & (cohort.cancer == label) for label in (0, 1)]
    male = np.where(np.isin(sex, ["male", "female"]), sex == "male", np.nan)

    def tally(values: Array, rows: Array) -> Tally | None:
        """Unknown values count as the mean, so that their number stays hidden."""
        known = values[rows & ~np.isnan(values)]
        if len(known) < patients.minimum:
            return None
        filled = np.nan_to_num(values[rows], nan=known.mean())
        return with_rounded_variance(Tally.of(filled, patients.index[rows]))

    def men(rows: Array) -> Tally | None:
        """To the nearest multiple of the minimum group size."""
        if not (found := tally(male, rows)):
            return None
        rounded = round(found.y / patients.minimum) * patients.minimum
        return Tally.of(np.arange(found.patients) < rounded, np.arange(found.patients))

    return Confounders(
        age=[tally(cohort.measurements.age / _OLDEST, rows) for rows in classes],
        sex=[men(rows) for rows in classes],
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
