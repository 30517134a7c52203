"""A site folder in memory. Rows are sorted by sample id, so a file's order changes nothing."""

import hashlib
import json
from collections.abc import Set
from dataclasses import dataclass, replace

import numpy as np

from oncofusion.preprocessing.measurements import Measurements
from oncofusion.record import Array
from oncofusion_client.data.dictionary import Dictionary, in_agreed_names

_CELLS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Cohort:
    """Arrays have an entry per sample."""

    sample_ids: Array
    patient_ids: Array
    file_position: Array  # the order of samples.csv
    cancer: Array
    cancer_type: Array  # "" where unknown, and for controls
    stage: Array
    columns: dict[str, Array]  # the batch, and any other text that describes the samples
    measurements: Measurements
    inferred: tuple[str, ...] = ()  # what the rows decided about how all of them are read

    def __len__(self) -> int:
        return len(self.sample_ids)

    def digest(self) -> str:
        """Changes with anything that a study uses, and not with how the files were saved."""
        measured = self.measurements
        texts: tuple[Array, ...] = (
            self.sample_ids,
            self.patient_ids,
            self.cancer_type,
            self.stage,
            measured.sex,
        )
        texts += tuple(self.columns[name] for name in sorted(self.columns))
        digest = hashlib.sha256(json.dumps([column.tolist() for column in texts]).encode())
        arrays = [self.cancer, measured.age]
        for name, assay in measured.assays.items():
            digest.update(json.dumps([name, assay.markers, list(assay.quality)]).encode())
            digest.update(b"logged" * assay.is_logged)
            arrays += [assay.values, assay.censoring, *assay.quality.values()]
        for array in arrays:
            step = 1 + _CELLS_AT_ONCE // max(1, array[:1].size)
            for start in range(0, len(array), step):
                digest.update(np.ascontiguousarray(array[start : start + step]).data)
        return digest.hexdigest()

    def in_agreed_names(self, dictionary: Dictionary) -> Cohort:
        return replace(self, measurements=in_agreed_names(self.measurements, dictionary))

    def where(self, kept: Array) -> Cohort:
        if kept.all():
            return self
        whole = ("columns", "inferred")
        arrays = {name: value[kept] for name, value in vars(self).items() if name not in whole}
        return replace(
            self, **arrays, columns={name: value[kept] for name, value in self.columns.items()}
        )

    def samples_of(self, ids: Set[str]) -> set[str]:
        """All the samples of the patients that these ids of samples or patients name."""
        pairs = list(zip(self.sample_ids, self.patient_ids, strict=True))
        named = {patient for sample, patient in pairs if sample in ids or patient in ids}
        return {sample for sample, patient in pairs if patient in named}

    def with_both_labels(self) -> list[str]:
        """Patients, as with tumour and normal tissue."""
        return sorted(
            set(self.patient_ids[self.cancer == 0]) & set(self.patient_ids[self.cancer == 1])
        )
