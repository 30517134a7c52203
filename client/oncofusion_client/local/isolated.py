"""Scoring with a model that someone else made, so that no row can touch another's score."""

from contextlib import suppress

import numpy as np

from oncofusion.models.protocol import Model, Scores
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Nested


def scored_apart(model: Model, weights: Nested, inputs: Inputs) -> Scores:
    """As one member. A row that the model fails on scores 0, since a refusal would describe it."""
    logit = np.zeros((1, len(inputs)), np.float32)
    origin = np.zeros((*logit.shape, inputs.possible.shape[1]), np.float32)
    for row in range(len(inputs)):
        with suppress(Exception):
            scores = model.score(weights, inputs[row : row + 1])
            logit[:, row] = np.nan_to_num(scores.logit.mean(axis=0))
            origin[:, row] = np.nan_to_num(scores.origin.mean(axis=0))
    return Scores(logit, origin)
