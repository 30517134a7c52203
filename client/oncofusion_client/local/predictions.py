"""Per-sample predictions, which stay at the site."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from oncofusion.models.predictor import Predictions
from oncofusion.storage.files import write_table
from oncofusion_client.data.cohort import Cohort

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
    write_table(folder / "predictions.csv", COLUMNS, rows)
