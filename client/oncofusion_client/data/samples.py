"""`samples.csv`: who each sample came from, and their diagnosis."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.table import MISSING_WORDS, Table, column_key, open_table

_LABELS = {"1": 1, "yes": 1, "true": 1, "0": 0, "no": 0, "false": 0}
_SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "other": "", "": ""}
_UNKNOWN_WORDS = MISSING_WORDS | {"unknown"}
_STAGE = re.compile(r"(?:stage\s*)?(iv|i{1,3}|[0-4])(?:[.,]0|[a-c]\d?)?", re.IGNORECASE)
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_KNOWN_COLUMNS = ("patient_id", "cancer", "cancer_type", "stage", "sex", "age")
_ZERO_DECIMALS = re.compile(r"([.,]0+)?(e\+0+)?$")
_OLDEST = 130


@dataclass(frozen=True)
class Sample:
    id: str
    patient: str
    cancer: int
    cancer_type: str
    stage: str
    sex: str
    age: float


def read_samples(path: Path, labelled: bool) -> list[Sample]:
    """In the file's order. Unless `labelled`, the diagnosis is not read."""
    samples = []
    first_of_patient: dict[str, tuple[Sample, int]] = {}
    with open_table(path) as table:
        keys = [column_key(name) for name in table.columns]
        if repeated := [key for key in _KNOWN_COLUMNS if keys.count(key) > 1]:
            raise table.fault(f"more than one column is named {repeated[0]!r}.")
        if labelled and "cancer" not in keys:
            raise table.fault("no column is named cancer. It holds 1 for cancer, 0 for a control.")
        numbers = NumberReader(table)
        for sample_id, cells in table:
            row = {key: " ".join(cell.split()) for key, cell in zip(keys, cells, strict=True)}
            sample = _sample(sample_id, row, labelled, table, numbers)
            earlier, line = first_of_patient.setdefault(sample.patient, (sample, table.line))
            if earlier.cancer != sample.cancer:
                raise table.fault(
                    f"the patient {sample.patient!r} has the other label on line {line}.", "cancer"
                )
            samples.append(sample)
    if not samples:
        raise OncoFusionError(f"{path}: no rows below the header.")
    return samples


def _sample(
    sample_id: str, row: dict[str, str], labelled: bool, table: Table, numbers: NumberReader
) -> Sample:
    def known(key: str) -> str:
        text = row.get(key, "")
        return "" if text.casefold() in _UNKNOWN_WORDS else text

    cancer = _LABELS.get(_ZERO_DECIMALS.sub("", row["cancer"].casefold())) if labelled else 0
    if cancer is None:
        raise table.fault(f"{row['cancer'][:40]!r} is neither 1 nor 0.", "cancer")
    sex = _SEXES.get(known("sex").casefold())
    if sex is None:
        raise table.fault(f"{row['sex'][:40]!r} is not female, male, F, M or empty.", "sex")
    age = numbers.cell(known("age"), "age")[0]
    if not np.isnan(age) and not 0 <= age <= _OLDEST:
        raise table.fault(f"{row['age']!r} is not an age in years.", "age")
    return Sample(
        id=sample_id,
        patient=known("patient_id") or sample_id,
        cancer=cancer,
        cancer_type=known("cancer_type") if cancer else "",
        stage=_stage(known("stage")) if cancer else "",
        sex=sex,
        age=age,
    )


def _stage(text: str) -> str:
    found = _STAGE.fullmatch(text)
    return _ROMAN.get(found[1], found[1].upper()) if found else text
