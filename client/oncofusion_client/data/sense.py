"""Slips that leave every cell readable, and the cohort wrong."""

from collections import Counter

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.opening import SiteData
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.samples import Samples

_STAGES = frozenset({"I", "II", "III", "IV"})
_PLACEHOLDERS = (-99, -999, -9999)
_MAX_CHECKED_MARKERS = 2000


def require_sense(folder: SiteData, cohort: Cohort, samples: Samples, report: ReadingLog) -> None:
    problems = []
    labels = samples.fields.get("cancer", {})
    stages = samples.fields.get("stage", {})
    staged = Counter(labels.get(row) for row, stage in stages.items() if stage in _STAGES)
    if staged[0] >= 5 and not staged[1]:
        report.doubts.append(
            f"{folder}: {staged[0]} controls have a stage, and no cancer has one. Are the labels "
            f"reversed?"
        )
    for patient, count in Counter(cohort.patient_ids.tolist()).most_common(1):
        if count > max(50, len(cohort) / 10):
            problems.append(
                f"{count} samples have the patient_id {patient!r}. Leave an unknown id empty."
            )
    for name, assay in cohort.measurements.assays.items():
        values = assay.values[:, :_MAX_CHECKED_MARKERS]
        coded = np.isin(values, _PLACEHOLDERS)
        if (
            suspect := np.flatnonzero(coded.any(axis=0) & ~((values < 0) & ~coded).any(axis=0))
        ).size:
            problems.append(
                f"{name} {some(assay.markers[at] for at in suspect)} has {values[coded][0]:g} "
                f"among values that are never negative. If it means missing, list it under "
                f"`missing` in site.toml."
            )
    if problems:
        raise OncoFusionError("\n".join(f"{folder}: {problem}" for problem in problems))
