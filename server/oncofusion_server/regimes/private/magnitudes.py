"""Each marker's level and spread, from its noised waves.

The magnitudes are taken as log-normal. Every level and spread on a grid is weighed by how well its
waves match, and by how common it is among the modality's other markers. So a marker that drowns in
noise gets the scale of its table.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from oncofusion.privacy.waves import FREQUENCIES, waves_at
from oncofusion.record import Array

# In decades. The grid is summed into cells: a spread, and half a decade of levels.
_SPREADS = np.geomspace(0.005, 1.4, 13)
_BIN_WIDTH = 0.5
_BINS = np.arange(-7, 9, _BIN_WIDTH) + _BIN_WIDTH / 2
_STEP = 0.6  # between levels, in spreads
_NEGATIVE_SHARES = np.array([0, 0.5, 1], np.float32)
_PRIORS = (  # of the share of negative values, the spread and the level
    np.array([0.96, 0.03, 0.01]),
    np.exp(-(np.log(_SPREADS / 0.25) ** 2) / 2) + 0.05,
    np.exp(-(((_BINS - 1) / 3) ** 2) / 2),
)
_PRIOR_MARKERS = (10, 3, 10)  # what each prior is worth. One table holds many levels
_ITERATIONS = 10
_MISFIT = 0.03  # of the patients: no marker is exactly log-normal
_MARKERS_AT_ONCE = 16  # so that their likelihoods stay in the cache
_MEDIAN_SQUARE = 0.455  # of a standard normal
_CLEAR_OF_NOISE = 5  # deviations


@dataclass(frozen=True)
class Magnitudes:
    """Arrays have an entry per marker."""

    level: Array  # the mean of log10 |value|
    spread: Array  # its deviation between patients
    error: Array  # of the level
    negative: Array  # the share of the values that are
    is_clear: Array  # the marker's own waves stand out from the noise


def fit_magnitudes(positive: Array, negative: Array, patients: Array, noise: Array) -> Magnitudes:
    """From [markers, waves] of each sign, and for each marker, the patients who added to them."""
    variance = noise**2 + (_MISFIT * patients) ** 2
    spans = [slice(at, at + _MARKERS_AT_ONCE) for at in range(0, len(noise), _MARKERS_AT_ONCE)]
    parts = [_by_cell(positive[own], negative[own], patients[own], variance[own]) for own in spans]
    likelihoods, offsets, variances, evidence = map(np.concatenate, zip(*parts, strict=True))
    chances = _with_shared_prior(likelihoods)

    def flat(cells: Array) -> Array:
        return np.broadcast_to(cells, chances.shape).reshape(len(chances), -1)

    weights, levels, variances = flat(chances), flat(offsets + _BINS), flat(variances)
    # Medians first, so that a slight chance of a far level moves nothing.
    squares = (levels - _median(levels, weights)[:, None]) ** 2 + variances
    error = np.sqrt(_median(squares, weights) / _MEDIAN_SQUARE)
    weights = weights * (squares <= 9 * error[:, None] ** 2)
    spread = np.exp(np.average(flat(np.log(_SPREADS)[:, None]), axis=1, weights=weights))
    return Magnitudes(
        level=np.average(levels, axis=1, weights=weights),
        spread=spread,
        error=error,
        negative=_NEGATIVE_SHARES[chances.sum(axis=(2, 3)).argmax(axis=1)],
        is_clear=(evidence > _CLEAR_OF_NOISE**2 / 2) & (error < spread),
    )


@cache
def _grid() -> tuple[Array, Array, Array, Array]:
    """Each point's expected waves, their squared length, and its offset. Then each cell's size."""
    sizes = np.ceil(_BIN_WIDTH / (_STEP * _SPREADS)).astype(int).clip(3)
    within = [((np.arange(size) + 0.5) / size - 0.5) * _BIN_WIDTH for size in sizes]
    waves = [
        waves_at((_BINS[:, None] + own).ravel())
        * np.tile(np.exp(-((spread * FREQUENCIES) ** 2) / 2), 2)
        for spread, own in zip(_SPREADS, within, strict=True)
    ]
    stacked = np.vstack(waves, dtype="f4")
    offsets = np.hstack([np.tile(own, len(_BINS)) for own in within], dtype="f4")
    return stacked, (stacked**2).sum(axis=1), offsets, sizes.repeat(len(_BINS))


def _by_cell(positive: Array, negative: Array, patients: Array, variance: Array) -> list[Array]:
    """[markers, signs, spreads, bins]: the likelihood, and the mean and variance of the offset.

    Last comes each marker's best log likelihood, over that of noise alone.
    """
    waves, squares, offsets, sizes = _grid()
    share = _NEGATIVE_SHARES[:, None]
    mixed = ((1 - share) * positive[:, None] + share * negative[:, None]).astype("f4")
    energy = squares * ((1 - share) ** 2 + share**2) / 2
    match = (mixed.reshape(-1, waves.shape[1]) @ waves.T).reshape(len(mixed), len(share), -1)
    match -= patients.astype("f4")[:, None, None] * energy
    match *= (patients / variance).astype("f4")[:, None, None]
    # The floor keeps every cell possible, and every number clear of the slow subnormal range.
    best = match.max(axis=(1, 2))
    match -= best[:, None, None]
    likelihood = np.exp(np.maximum(match, -50, out=match), out=match)
    starts = sizes.cumsum() - sizes
    total = np.add.reduceat(likelihood, starts, axis=2)
    first = np.add.reduceat(np.multiply(likelihood, offsets, out=likelihood), starts, axis=2)
    second = np.add.reduceat(np.multiply(likelihood, offsets, out=likelihood), starts, axis=2)
    mean = first / total
    shape = (*mixed.shape[:2], len(_SPREADS), len(_BINS))
    parts = (total / sizes.astype("f4"), mean, (second / total - mean**2).clip(1e-8))
    return [*(part.reshape(shape) for part in parts), best]


def _with_shared_prior(likelihoods: Array) -> Array:
    """Posteriors, under priors of sign, spread and level that are fitted to all the markers."""
    initial = [own / own.sum() * worth for own, worth in zip(_PRIORS, _PRIOR_MARKERS, strict=True)]
    priors = initial
    for _ in range(_ITERATIONS):
        chances = likelihoods * np.einsum("i,j,k->ijk", *priors).astype("f4")
        chances /= chances.sum(axis=(1, 2, 3), keepdims=True)
        found = chances.sum(axis=0)
        smoothed = [
            np.convolve(found.sum(axis=(0, other)), [0.25, 0.5, 0.25], "same") for other in (2, 1)
        ]
        counts = [found.sum(axis=(1, 2)), *smoothed]
        priors = [own + more for own, more in zip(initial, counts, strict=True)]
    return chances


def _median(values: Array, weights: Array) -> Array:
    """Of each row, whose weights add up to 1."""
    order = np.argsort(values, axis=1)
    middle = (np.take_along_axis(weights, order, axis=1).cumsum(axis=1) < 0.5).sum(axis=1)
    rows = np.arange(len(values))
    return values[rows, order[rows, middle]]
