"""Hiding values at random, so that being measured is no evidence of cancer."""

import math

import numpy as np

from oncofusion.preprocessing.recipe import ModalityRecipe
from oncofusion.record import Array

_LARGEST_WORD = 2**16 - 1


def balancing_mask(
    modality: ModalityRecipe,
    cancer: Array,
    rng: np.random.Generator,
    dropout: tuple[float, float] = (0, 0),
) -> Array:
    """[*cancer.shape, markers]: where a value is kept. Both classes end up observed equally often.

    `dropout` hides a further share of the markers, and of whole modalities.
    """
    marker_dropout, modality_dropout = dropout
    kept = np.ones((*cancer.shape, len(modality.scaling.markers)), bool)
    for chances in (
        modality.keep_marker * (1 - marker_dropout),
        modality.keep_modality[:, None] * (1 - modality_dropout),
    ):
        if chances.min() < 1:
            draws = _random_words(rng, (*cancer.shape, chances.shape[1]))
            kept &= draws <= (chances * _LARGEST_WORD).astype(np.uint16)[cancer]
    return kept


def _random_words(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Sixteen bits each: drawing floats took a quarter of a training step."""
    count = math.prod(shape)
    return rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count].reshape(shape)
