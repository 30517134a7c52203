"""A site's share of the sums by class."""

import numpy as np

from oncofusion.disclosure.members import summed_by_class
from oncofusion.disclosure.sums import moments_by_class, with_few_rounded
from oncofusion.preprocessing.class_sums import ClassSums, ModalitySums
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.recipe import precision
from oncofusion.protocol.exchanges.class_sums import DraftRecipe
from oncofusion.record import Array, digest_of
from oncofusion.study.folds import Fold
from oncofusion.study.plan import Plan
from oncofusion_client.local.patients import PatientGroups


def class_sums(
    measurements: Measurements, patients: PatientGroups, plan: Plan, fold: Fold, draft: DraftRecipe
) -> Array:
    """Divided by the fold's patients, so that the total over sites stays small."""
    sums = ClassSums(plan, draft.scalings)
    counted = patients.first_sample & patients.reported
    # Sums that could differ by a few patients must not share their secret weights.
    dealing = digest_of(np.array([patients.cv_fold, patients.inner_fold])).hex()
    setting = [repr(fold), repr(plan.features), patients.minimum, dealing]
    secret = patients.secret.stream("class sums", *map(str, setting))
    for name, scaling in draft.scalings.items():
        if scaling.needs_reference and name in measurements.assays:
            scores = patients.laboratory(measurements, fold).cross_fitted(name, scaling)
        else:
            scores = scaling.standardise(measurements, name)
        modality = sums.modalities[name]
        factors = precision(draft.quality.get(name, []), measurements.assays.get(name), len(scores))
        _count_gaps(modality, ~np.isnan(scores), factors, patients, secret)
        summed = np.flatnonzero(counted & patients.training(fold))
        cancer = patients.cancer[summed]
        if len(modality.count) > 1:
            by_member = summed_by_class(patients.inner_fold[summed], cancer, plan)
        else:
            by_member = np.ones((1, len(summed)), bool)
        for member, own in enumerate(by_member):
            count, total, squares = moments_by_class(
                scores[summed[own]], cancer[own], 2, patients.minimum, secret
            )
            modality.count[member] = count
            modality.total[member] = total
            modality.squares[member] = squares
    return sums.vector / draft.patients


def _count_gaps(
    sums: ModalitySums,
    observed: Array,
    factors: Array,
    patients: PatientGroups,
    secret: np.random.Generator,
) -> None:
    """Over each whole class, since its cross-validation parts may be too small to count."""
    counted = patients.first_sample & patients.reported
    minimum = patients.minimum
    present = counted & observed.any(axis=1)
    count, total, _ = moments_by_class(
        factors[present, None], patients.cancer[present], 2, minimum, secret
    )[..., 0]
    mean_factors = np.divide(total, count, out=np.ones(2), where=count > 0)
    for label in (0, 1):
        sums.patients[label] = patients.count(patients.cancer == label)
        # A withheld class is counted, but with the gaps of the other, which hides its own.
        shown = label if (counted & (patients.cancer == label)).any() else 1 - label
        described = counted & (patients.cancer == shown)
        scale = sums.patients[label] / np.count_nonzero(described)
        with_modality = with_few_rounded(
            np.array(np.count_nonzero(described & present)), int(described.sum()), minimum, secret
        )
        measured = observed[described & present]
        with_marker = with_few_rounded(measured.sum(axis=0), len(measured), minimum, secret)
        sums.present[label] = scale * with_modality
        sums.precision[label] = sums.present[label] * mean_factors[shown]
        sums.observed[label] = sums.present[label] * with_marker / max(1, len(measured))
