"""What was read from a site folder, and what a study would make of it."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import Assay
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.study.plan import Plan
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.suspects import looks_like
from oncofusion_client.home.live_data import Loaded
from oncofusion_client.local.leaks import (
    restating_markers,
    unflagged_limits,
    without_constant_markers,
)
from oncofusion_client.local.repeats import repeats_note, with_repeats_merged

_MOST_SUSPECTS = 5000  # the first markers of a table
_MINIMUM = Plan().minimum_group_size


@dataclass(frozen=True)
class ModalityCheck:
    name: str
    samples: int
    markers: int
    missing: float  # the share of those samples' cells
    censored: float


@dataclass(frozen=True)
class DataCheck:
    reading: ReadingLog  # as far as it got
    stops: list[str]  # faults that would stop a study
    loaded: Loaded | None = None  # None if the folder cannot be read
    cancers: int = 0  # patients
    controls: int = 0
    modalities: list[ModalityCheck] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # what a study would mend


def check_folder(folder: Path, excluded: Set[str] = frozenset()) -> DataCheck:
    reading = ReadingLog()
    try:
        cohort = read_study_cohort(folder, excluded, reading)
    except OncoFusionError as error:
        return DataCheck(reading, stops=[str(error)])
    controls, cancers = (len(set(cohort.patient_ids[cohort.cancer == label])) for label in (0, 1))
    stops = [*reading.doubts]
    if max(controls, cancers) < _MINIMUM:
        stops.append(f"A study needs {_MINIMUM} patients with cancer, or {_MINIMUM} controls.")
    return DataCheck(
        reading,
        stops=[*stops, *_leaks(cohort)],
        loaded=Loaded(cohort, ""),
        cancers=cancers,
        controls=controls,
        modalities=[_modality(name, assay) for name, assay in cohort.measurements.assays.items()],
        remarks=list(_remarks(cohort)),
    )


def _modality(name: str, assay: Assay) -> ModalityCheck:
    samples = int(assay.present.sum())
    cells = max(1, samples * len(assay.markers))
    missing = np.isnan(assay.values).sum(axis=1)[assay.present].sum()
    censored = np.count_nonzero(assay.censoring)
    return ModalityCheck(name, samples, len(assay.markers), missing / cells, censored / cells)


def _leaks(cohort: Cohort) -> Iterator[str]:
    if both := cohort.with_both_labels():
        yield f"Patients with both labels: {some(both)}. A plan must acknowledge two_labels."
    everyone = np.ones(len(cohort), bool)
    for name, assay in cohort.measurements.assays.items():
        if found := restating_markers(assay, everyone, cohort.cancer, _MINIMUM):
            yield (
                f"{name} {some(found)} restates the label. Drop it, or a plan must acknowledge "
                "restated_label."
            )


def _remarks(cohort: Cohort) -> Iterator[str]:
    _, merged = with_repeats_merged(cohort)
    if merged:
        yield repeats_note(merged)
    everyone = np.ones(len(cohort), bool)
    for name, assay in cohort.measurements.assays.items():
        columns = zip(assay.markers[:_MOST_SUSPECTS], assay.values.T, strict=False)
        seeming = {marker: looks_like(marker, values) for marker, values in columns}
        for what in ("an id", "a date"):
            if found := [marker for marker, own in seeming.items() if own == what]:
                yield f"{name} {some(found)} looks like {what}. If it is no marker, drop it."
        _, constant = without_constant_markers(name, assay)
        if constant:
            yield f"{name} {some(constant)} has one value, and will count as missing."
        limits = unflagged_limits(name, assay, everyone, cohort.cancer, _MINIMUM)
        limited = (np.abs(limits) < NO_LIMIT).any(axis=0)
        if limited.any():
            yield f"{name} {some(np.array(assay.markers)[limited])} has limits without flags."
