"""A cohort as a site folder that needs no configuration."""

from pathlib import Path

import numpy as np
import tomli_w

from oncofusion.preprocessing.measurements import UNKNOWN_LIMIT
from oncofusion.record import Array
from oncofusion.storage.files import write_atomically, write_table
from oncofusion_client.data.cohort import Cohort

_SIGNS = ("", ">", "<")  # by censoring
_UNKNOWN = ("", "ULOQ", "LOD")


def sample_columns(cohort: Cohort) -> dict[str, Array]:
    age = cohort.measurements.age
    columns = {
        "sample_id": cohort.sample_ids,
        "patient_id": cohort.patient_ids,
        "cancer": cohort.cancer,
        "cancer_type": cohort.cancer_type,
        "stage": cohort.stage,
        "sex": cohort.measurements.sex,
        "age": np.array(_cells(age, np.zeros(len(age), np.int8)), object),
    }
    return columns | cohort.columns


def write_site(cohort: Cohort, folder: Path) -> None:
    order = np.argsort(cohort.file_position)
    columns = sample_columns(cohort)
    write_table(
        folder / "samples.csv",
        [*columns],
        zip(*(part[order] for part in columns.values()), strict=True),
    )
    quality: dict[str, Array] = {}
    for name, assay in cohort.measurements.assays.items():
        if assay.present.any():
            rows = (
                [cohort.sample_ids[row], *_cells(assay.values[row], assay.censoring[row])]
                for row in order
                if assay.present[row]
            )
            write_table(folder / f"{name}.csv", ["sample_id", *assay.markers], rows)
            quality |= {f"{name}.{measure}": values for measure, values in assay.quality.items()}
    _write_scales(cohort, folder)
    if quality:
        values = np.column_stack([*quality.values()])
        plain = np.zeros(len(quality), np.int8)
        rows = ([cohort.sample_ids[row], *_cells(values[row], plain)] for row in order)
        write_table(folder / "quality.csv", ["sample_id", *quality], rows)


def _write_scales(cohort: Cohort, folder: Path) -> None:
    """The one thing that a table cannot say for itself."""
    assays = {name: own for name, own in cohort.measurements.assays.items() if own.present.any()}
    if any(assay.is_logged for assay in assays.values()):
        sources = {
            name: {"file": f"{name}.csv"} | ({"scale": "as written"} if assay.is_logged else {})
            for name, assay in assays.items()
        }
        write_atomically(folder / "site.toml", tomli_w.dumps({"modalities": sources}).encode())


def _cells(values: Array, censoring: Array) -> list[object]:
    return [
        "" if np.isnan(value) else _censored(value, side) if side else value
        for value, side in zip(values, censoring.tolist(), strict=True)
    ]


def _censored(value: np.floating, side: int) -> str:
    return f"{_SIGNS[side]}{_UNKNOWN[side] if value == UNKNOWN_LIMIT else value!s}"
