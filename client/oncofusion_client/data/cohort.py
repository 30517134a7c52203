"""A site folder in memory. Rows are sorted by sample id, so a file's order changes nothing."""

import hashlib
import json
import logging
from collections.abc import Collection, Set
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.features.measurements import COVARIATES, Assay, Measurements
from oncofusion.record import Array
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.samples import read_samples
from oncofusion_client.data.table import column_key, open_table

log = logging.getLogger("oncofusion.site")
_LABEL_COLUMNS = frozenset({"cancer", "cancer_type", "stage", "patient_id"})


@dataclass(frozen=True)
class Cohort:
    """Arrays have an entry per sample."""

    sample_ids: Array
    patient_ids: Array
    file_position: Array  # the order of samples.csv
    cancer: Array
    cancer_type: Array  # "" where unknown, and for controls
    stage: Array
    measurements: Measurements

    def __len__(self) -> int:
        return len(self.sample_ids)

    def digest(self) -> str:
        """Changes with anything that a study uses, and not with how the files were saved."""
        measured = self.measurements
        texts = (self.sample_ids, self.patient_ids, self.cancer_type, self.stage, measured.sex)
        digest = hashlib.sha256(json.dumps([column.tolist() for column in texts]).encode())
        arrays = [self.cancer, measured.age]
        for name, assay in measured.assays.items():
            digest.update(json.dumps([name, assay.markers, list(assay.quality)]).encode())
            arrays += [assay.values, assay.censoring, *assay.quality.values()]
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def where(self, kept: Array) -> "Cohort":
        if kept.all():
            return self
        return Cohort(**{name: value[kept] for name, value in vars(self).items()})


def site_tables(folder: Path) -> dict[str, Path]:
    """The folder's CSV files, by lower-case name."""
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    tables: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.suffix.lower() == ".csv":
            name = path.stem.strip().lower()
            if name == COVARIATES or tables.setdefault(name, path) != path:
                raise OncoFusionError(f"{path}: the name {name!r} is taken. Rename the file.")
    if "samples" not in tables:
        raise OncoFusionError(f"{folder}: samples.csv is missing.")
    return tables


def read_study_cohort(folder: Path, excluded: Set[str] = frozenset()) -> Cohort:
    """The labelled samples that have a value. An excluded id takes its whole patient out."""
    cohort = read_cohort(folder)
    if excluded:
        pairs = zip(cohort.sample_ids, cohort.patient_ids, strict=True)
        gone = {patient for sample, patient in pairs if sample in excluded or patient in excluded}
        cohort = cohort.where(np.array([patient not in gone for patient in cohort.patient_ids]))
    for path in sorted(folder.iterdir()):
        is_table = path.suffix.lower() in (".tsv", ".xlsx", ".xls", ".parquet", ".gz")
        if is_table and not path.with_suffix(".csv").exists():
            log.warning("%s is not used: only .csv files are read.", path)
    measured = np.any([assay.present for assay in cohort.measurements.assays.values()], axis=0)
    if not measured.any():
        raise OncoFusionError(f"{folder}: no sample has a measurement.")
    if not measured.all():
        names = some(cohort.sample_ids[~measured])
        log.warning("%s: left out for having no measurement at all: %s.", folder, names)
    return cohort.where(measured)


def read_cohort(
    folder: Path, labelled: bool = True, modalities: Collection[str] | None = None
) -> Cohort:
    """Read every modality of a site folder, or only those named."""
    tables = site_tables(folder)
    listed = read_samples(tables.pop("samples"), labelled)
    order = sorted(range(len(listed)), key=lambda index: listed[index].id)
    samples = [listed[index] for index in order]
    rows = {sample.id: row for row, sample in enumerate(samples)}
    quality = tables.pop("quality", None)
    assays = {
        name: _read_assay(path, rows)
        for name, path in sorted(tables.items())
        if modalities is None or name in modalities
    }
    if not assays:
        wanted = some(f"{name}.csv" for name in modalities or ["protein"])
        raise OncoFusionError(f"{folder}: no file of measurements, such as {wanted}.")
    if quality:
        _attach_quality(quality, _read_assay(quality, rows), assays)

    def column(name: str) -> Array:
        return np.array([getattr(sample, name) for sample in samples], object)

    return Cohort(
        sample_ids=column("id"),
        patient_ids=column("patient"),
        file_position=np.array(order),
        cancer=column("cancer").astype(np.int64),
        cancer_type=_one_spelling(column("cancer_type")),
        stage=_one_spelling(column("stage")),
        measurements=Measurements(assays, column("sex"), column("age").astype(np.float32)),
    )


def _read_assay(path: Path, rows: dict[str, int]) -> Assay:
    with open_table(path) as table:
        if not table.columns:
            raise table.fault("no column besides sample_id.")
        if labels := [name for name in table.columns if column_key(name) in _LABEL_COLUMNS]:
            raise table.fault("belongs in samples.csv, or the model would learn it.", labels[0])
        if ids := [name for name in table.columns if name in rows]:
            raise table.fault("named like a sample. Samples belong in rows.", ids[0])
        values = np.full((len(rows), len(table.columns)), np.nan, np.float32)
        censoring = np.zeros(values.shape, np.int8)
        numbers = NumberReader(table)
        for sample, cells in table:
            if sample not in rows:
                raise table.fault(f"the sample {sample!r} is not in samples.csv.")
            values[rows[sample]], censoring[rows[sample]] = numbers.row(cells)
    return Assay(table.columns, values, censoring)


def _attach_quality(path: Path, quality: Assay, assays: dict[str, Assay]) -> None:
    for name, values in zip(quality.markers, quality.values.T, strict=True):
        modality, _, measure = name.lower().partition(".")
        if not measure:
            raise OncoFusionError(
                f"{path}, line 1: the column {name!r} is not named <modality>.<measure>, such as "
                "mutation.depth."
            )
        if (values < 0).any():
            raise OncoFusionError(f"{path}, column {name!r}: a quality measure is negative.")
        if assay := assays.get(modality):
            assays[modality] = replace(assay, quality={**assay.quality, measure: values})
        else:
            log.warning("%s: %r is not used, as no %s.csv is.", path, name, modality)


def _one_spelling(names: Array) -> Array:
    """`lung` and `Lung` are one level, spelt the commonest way."""
    spellings, counts = np.unique(names, return_counts=True)
    commonest = {name.casefold(): name for name in spellings[np.argsort(counts, kind="stable")]}
    return np.array([commonest[name.casefold()] for name in names], object)
