"""Per-sample predictions, which stay at the site."""

from collections.abc import Iterator

import numpy as np

from oncofusion.models.predictor import Predictions
from oncofusion_client.data.cohort import Cohort

COLUMNS = ("sample_id", "model", "probability", "call", "origin_1", "origin_2")


def prediction_rows(cohort: Cohort, model: str, predictions: Predictions) -> Iterator[list[object]]:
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
