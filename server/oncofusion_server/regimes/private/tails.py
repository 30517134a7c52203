"""A distribution of scores from a noised histogram, and thresholds that allow for the noise.

The few controls beyond a 99% threshold can drown in noise, while the rest still show how wide and
skewed the scores are. So curves of many shapes are weighed by their fit, and each cell may depart
from its curve as far as its count is clear. With little noise, the counts alone decide.

Scores are in deviations of the model's scores on independent markers.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr, ndtri, softmax

from oncofusion.record import Array

SHARES = (np.arange(1000) + 0.5) / 1000  # at which quantiles are given
CONFIDENCE = 0.8  # that a threshold gives its specificity or more

_BEND = 3  # beyond which cells widen
_FARTHEST = 25
_CELLS_PER_SIGNAL = 4.5
_WIDTHS = (0.3, 1.1)
_CENTRES = _BEND * np.sinh(np.arange(-6, 6.01, 0.15) / _BEND)
_SPREADS = np.geomspace(0.1, 12, 30)
# The skew and the lightness of the tails (Jones and Pewsey, 2009), and the prior odds of each.
_SHAPES = {
    (0, 1): 8,
    (0.25, 1): 3,
    (0.5, 1): 1,
    (-0.3, 1): 1.5,
    (0, 1.3): 2,
    (0.2, 0.75): 1,
    (0.5, 0.8): 0.7,
}
# A normal curve may have a second hump, as where one marker is raised in a benign condition.
_HUMPS = np.array([*product(np.arange(-1.5, 5, 0.75), (0.5, 1.5, 3.5))])  # centres and spreads
_HUMP_SHARES = np.array([0.02, 0.05, 0.1, 0.2, 0.4])
_HUMP_CHANCES = (0.1, 0.9)  # for a sum of many markers, and for one marker
_SPIKE = 0.4  # a narrower curve holds those with no finding in a sparse panel, and not everyone
_WIDER_IN_CANCERS = 1.4
_DEPARTURE = 0.1  # of a cell from its curve
_STRETCH = 5  # cells
_CLEAR = 2.8  # deviations of the noise
_DRAWS = 400


class Counts(NamedTuple):
    """One class's histogram, and another count of all its patients."""

    cells: Array
    noise: float
    patients: float
    patients_noise: float


@dataclass(frozen=True)
class Prior:
    hump_chance: float
    usual_spread: float = 1
    lowest_centre: float = -np.inf

    @classmethod
    def of_controls(cls, dominance: float) -> Self:
        """`dominance` is the share of the scores' variance that the strongest marker explains."""
        return cls(float(np.interp(dominance**2, (0, 1), _HUMP_CHANCES)))

    def of_cancers(self, controls: Array) -> Prior:
        """From the controls' quantiles. The model was trained to score cancers higher."""
        low, middle, high = np.interp(ndtr([-1, 0, 1]), SHARES, controls)
        spread = _WIDER_IN_CANCERS * np.sqrt(max((high - low) / 2, _SPREADS[0]))
        return Prior(self.hump_chance, spread, min(middle, _CENTRES[-1]))


def edges_for(patients: float, noise: float) -> Array:
    """Cells are wide where counts are noisy, since each has noise of its own."""
    width = float(np.clip(_CELLS_PER_SIGNAL * (noise / patients) ** 0.5, *_WIDTHS))
    reach = np.arcsinh(_FARTHEST / _BEND)
    return _BEND * np.sinh(np.linspace(-reach, reach, 2 * round(_BEND * reach / width) + 1))


def drawn_quantiles(counts: Counts, edges: Array, prior: Prior) -> Array:
    """[draws, shares] from the posterior."""
    rng = np.random.default_rng(0)
    expected = _drawn_curves(counts, edges, prior, rng)
    # A stretch of cells can stand out where no one of them does, and where no curve reaches.
    excess = uniform_filter1d(counts.cells - expected, _STRETCH, axis=1)
    clear = (excess - _CLEAR * counts.noise / _STRETCH**0.5).clip(0)
    departures = _departures(expected + clear) + clear**2
    trust = departures / (departures + counts.noise**2)
    means = (expected + trust * (counts.cells - expected)).clip(1e-9)
    # Gamma draws have that mean and variance, and are never negative.
    scale = (trust * counts.noise**2).clip(1e-12) / means
    cumulative = rng.gamma(means / scale, scale).clip(1e-9).cumsum(axis=1)
    finest = min(SHARES[0], 0.5 / counts.patients) / 2
    probits = ndtri((cumulative[:, :-1] / cumulative[:, -1:]).clip(finest, 1 - finest))
    return np.array([np.interp(ndtri(SHARES), own, edges) for own in probits])


def thresholds(controls: Array) -> Array:
    """For 95% and 99% specificity, from the controls' drawn quantiles. Each is an upper bound."""
    return np.interp([0.95, 0.99], SHARES, np.quantile(controls, CONFIDENCE, axis=0))


def _departures(expected: Array) -> Array:
    """The variance of a cell's true count about its curve."""
    return expected + (_DEPARTURE * expected) ** 2


class _Candidates(NamedTuple):
    """Every curve, alone or with some share of a hump. The last six have an entry for each."""

    curves: Array  # [curves, cells] of shares
    humps: Array  # likewise
    curve: Array
    hump: Array
    share: Array
    centre: Array
    spread: Array
    chance: Array  # among those with a hump, or among those with none


def _drawn_curves(counts: Counts, edges: Array, prior: Prior, rng: np.random.Generator) -> Array:
    """[draws, cells] of expected counts. Each candidate takes the size that fits it best."""
    curves, humps, curve, hump, share, centre, spread, chance = _candidates(tuple(edges))
    precision = 1 / (_departures((counts.cells - 2 * counts.noise).clip(0)) + counts.noise**2)
    weighted = counts.cells * precision
    rest = 1 - share
    match = rest * (curves @ weighted)[curve] + share * (humps @ weighted)[hump]
    match += counts.patients / counts.patients_noise**2
    sizes = match / (
        rest**2 * (curves**2 @ precision)[curve]
        + 2 * rest * share * (curves @ (humps * precision).T)[curve, hump]
        + share**2 * (humps**2 @ precision)[hump]
        + 1 / counts.patients_noise**2
    )
    hump_chance = np.where(spread < _SPIKE, _HUMP_CHANCES[1], prior.hump_chance)
    log_prior = (
        np.log(chance * np.where(share, hump_chance, 1 - hump_chance))
        - np.log(spread / prior.usual_spread) ** 2
        - np.where(centre < prior.lowest_centre, np.inf, np.log1p((centre / _BEND) ** 2))
    )
    drawn = rng.choice(len(sizes), _DRAWS, p=softmax(log_prior + match * sizes / 2))
    mixed = rest[drawn, None] * curves[curve[drawn]] + share[drawn, None] * humps[hump[drawn]]
    return sizes[drawn, None].clip(1) * mixed


@lru_cache(maxsize=2)
def _candidates(edges: tuple[float, ...]) -> _Candidates:
    def shares(places: Array, skew: float = 0, lightness: float = 1) -> Array:
        stretched = np.arcsinh((np.array(edges) - places[:, :1]) / places[:, 1:])
        return np.diff(ndtr(np.sinh(lightness * stretched - skew)), prepend=0, append=1)

    places = np.array([*product(_CENTRES, _SPREADS)])
    curves = np.vstack([shares(places, *shape) for shape in _SHAPES])
    plain = [np.arange(len(curves)), np.zeros(len(curves), int), np.zeros(len(curves))]
    humped = np.meshgrid(np.arange(len(places)), np.arange(len(_HUMPS)), _HUMP_SHARES)
    curve, hump, share = (np.append(*parts) for parts in zip(plain, humped, strict=True))
    by_shape = np.array([*_SHAPES.values()]) / sum(_SHAPES.values())
    chance = np.where(share, 1 / len(_HUMPS) / len(_HUMP_SHARES), by_shape[curve // len(places)])
    centre, spread = places[curve % len(places)].T
    return _Candidates(curves, shares(_HUMPS), curve, hump, share, centre, spread, chance)
