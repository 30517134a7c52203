"""Per-sample predictions, which stay at the site."""

import csv
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import numpy as np

from oncofusion.models.predictor import Predictions
from oncofusion.storage.files import as_given, write_table
from oncofusion_client.data.cohort import Cohort

_FILE = "predictions.csv"
COLUMNS = ("sample_id", "model", "probability", "call", "origin_1", "origin_2")
PredictionRow = list[object]


def prediction_rows(
    cohort: Cohort, model: str, predictions: Predictions
) -> Iterator[PredictionRow]:
    """In the order of samples.csv."""
    probability = predictions.probability
    for row in np.argsort(cohort.file_position):
        yield [
            cohort.sample_ids[row],
            model,
            float(probability[row]),
            int(predictions.call_99[row]),
            *predictions.origins[row],
        ]


def write_predictions(folder: Path, rows: Iterable[PredictionRow]) -> None:
    write_table(folder / _FILE, COLUMNS, rows)


def predicted_samples(folder: Path) -> list[str]:
    return list(dict.fromkeys(as_given(row[0]) for row in _stored_rows(folder)))


def remove_predictions(folder: Path, samples: Set[str]) -> None:
    if samples:
        rows = _stored_rows(folder)
        write_table(
            folder / _FILE, COLUMNS, [row for row in rows if as_given(row[0]) not in samples]
        )


def _stored_rows(folder: Path) -> list[list[str]]:
    if not (path := folder / _FILE).exists():
        return []
    with path.open(encoding="utf-8", errors="replace", newline="") as text:
        return [row for row in csv.reader(text) if row][1:]
