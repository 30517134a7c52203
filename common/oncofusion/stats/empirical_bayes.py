"""Let many noisy estimates inform each other, through a prior that is fitted to them all."""

import numpy as np
from scipy.special import softmax

from oncofusion.record import Array

_ITERATIONS = 30  # of expectation maximisation
_VARIANCES = np.array([0.01, 0.3, 1, 4, 16, 64, 256])  # of true effects, in units of the noise's
_SHARES = np.linspace(0, 1, 101)
_LIKELY_NONE = 0.3  # the prior chance that a share is zero


def posteriors(log_likelihoods: Array, pseudo_counts: Array) -> Array:
    """[items, options]. The prior is as sure beforehand as if it had seen `pseudo_counts`."""
    likelihoods = softmax(log_likelihoods, axis=1)
    prior = pseudo_counts
    for _ in range(_ITERATIONS):
        prior = prior * (1 / (likelihoods @ prior) @ likelihoods) + pseudo_counts
    return likelihoods * prior / (likelihoods @ prior)[:, None]


def shrinkage(effects: Array) -> Array:
    """Factors that give the posterior means of effects whose noise is 1.

    If a few stand out, they are kept while the rest go to zero.
    """
    squares = effects[:, None] ** 2
    log_likelihoods = -(squares / (1 + _VARIANCES) + np.log1p(_VARIANCES)) / 2
    chances = posteriors(log_likelihoods, np.full(len(_VARIANCES), 0.3))
    return chances @ (_VARIANCES / (1 + _VARIANCES))


def likely_shares(noised: Array, noise: Array) -> Array:
    """Posterior medians of shares that are often zero."""
    pseudo_counts = np.where(_SHARES, (1 - _LIKELY_NONE) / len(_SHARES), _LIKELY_NONE) * 10
    chances = posteriors(-(((noised[:, None] - _SHARES) / noise[:, None]) ** 2) / 2, pseudo_counts)
    return _SHARES[(chances.cumsum(axis=1) < 0.5).sum(axis=1)]
