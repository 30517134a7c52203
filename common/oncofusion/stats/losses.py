"""Losses of a linear fit. Each gives every sample's loss, and its slope in the sample's score."""

import numpy as np
from scipy.special import expit

from oncofusion.record import Array


def logistic_loss(scores: Array, targets: Array) -> tuple[Array, Array]:
    """`targets` lie between 0 and 1."""
    return np.logaddexp(0, scores) - targets * scores, expit(scores) - targets


def squared_hinge_loss(scores: Array, targets: Array) -> tuple[Array, Array]:
    """`targets` are 0 or 1."""
    signs = 2 * targets - 1
    short = (1 - signs * scores).clip(0)
    return short**2, -2 * signs * short
