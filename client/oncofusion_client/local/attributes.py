"""Who a plan includes, and the attributes that it may group them by."""

import re

import numpy as np

from oncofusion.modalities import MUTATION
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.origins import origin_key
from oncofusion.record import Array
from oncofusion.study.plan import Inclusion
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.words import column_key

_FRACTION = re.compile(r"fraction|vaf|allele", re.IGNORECASE)
_AGE_BAND = 5  # years, in a stratum. Wider ones would leave some of the confounding in
_BANDS: dict[str, tuple[list[float], list[str]]] = {
    "age": ([50, 65], ["under 50", "50 to 64", "65 and over"]),
    "allele_fraction": ([1e-12, 1e-3, 1e-2], ["none", "under 0.1%", "0.1% to 1%", "1% and over"]),
    "coverage": ([30, 100, 1000], ["under 30", "30 to 99", "100 to 999", "1,000 and over"]),
}


def included(cohort: Cohort, rules: Inclusion) -> Array:
    """A sample must be known to meet each rule. Stages and types bind only cancers."""
    kept = np.ones(len(cohort), bool)
    measured = cohort.measurements
    control = cohort.cancer == 0
    for levels, wanted in ((cohort.stage, rules.stages), (cohort.cancer_type, rules.cancer_types)):
        if keys := set(map(origin_key, wanted)):
            kept &= control | np.array([origin_key(level) in keys for level in levels], bool)
    if rules.sex:
        kept &= measured.sex == rules.sex
    if rules.min_age is not None:
        kept &= measured.age >= rules.min_age
    if rules.max_age is not None:
        kept &= np.floor(measured.age) <= rules.max_age
    return kept


def levels_of(cohort: Cohort, attribute: str) -> Array:
    """Per sample, and empty where unknown."""
    if attribute == "sex":
        return cohort.measurements.sex
    if attribute in _BANDS:
        values = _banded_values(cohort, attribute)
        (edges, names) = _BANDS[attribute]
        return np.where(np.isnan(values), "", np.array(names, object)[np.digitize(values, edges)])
    found = (
        levels
        for name, levels in cohort.columns.items()
        if column_key(name) == column_key(attribute)
    )
    return next(found, np.full(len(cohort), "", object))


def strata_of(samples: Measurements, attribute: str) -> Array:
    """Per sample, a number for its site, batch, age band or sex, and -1 where that is unknown."""
    if attribute == "age":
        return np.nan_to_num(samples.age // _AGE_BAND, nan=-1).astype(int)
    levels = (
        np.full(len(samples), samples.site) if attribute == "site" else getattr(samples, attribute)
    )
    return np.where(levels == "", -1, np.unique(levels, return_inverse=True)[1])


def _banded_values(cohort: Cohort, attribute: str) -> Array:
    assays = cohort.measurements.assays
    unknown = np.full(len(cohort), np.nan)
    if attribute == "age":
        return cohort.measurements.age
    if attribute == "coverage":
        measures = (
            assay.quality.get(name) for name in ("coverage", "depth") for assay in assays.values()
        )
        return next((values for values in measures if values is not None), unknown)
    if not (assay := assays.get(MUTATION.name)):
        return unknown
    named = [at for at, name in enumerate(assay.markers) if _FRACTION.search(name)]
    scales = np.array([100 if re.search("percent|%", name) else 1 for name in assay.markers])
    values = (assay.values / scales)[:, named or slice(None)]
    return unknown if (values > 1).any() else np.fmax.reduce(values, axis=1)
