"""From noised counts on the public grid to the summary that preprocessing is agreed from."""

import numpy as np
from scipy.ndimage import binary_propagation, label, uniform_filter1d

from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.privacy.tables import VALUE_CELLS, VALUE_EDGES
from oncofusion.protocol.exchanges.describe import AssaySummary, Sketch
from oncofusion.record import Array

SIGNIFICANT = 3.8  # deviations; a stray cell far from the data would wreck a marker's scale
_NEAR = 2.0  # enough, for a stretch that continues a significant one
_MIN_RUN_SHARE = 0.3  # of the heaviest stretch. A lighter one is taken for noise
_POINTS_PER_CELL = 3
_PLACES = VALUE_EDGES[:-1, None] + np.diff(VALUE_EDGES)[:, None] * np.array([1, 3, 5]) / 6
_PLACES[VALUE_CELLS // 2] = 0
_MIN_FOUND = 0.3  # of a marker's patients. With fewer in its significant cells, it is faint


def summarise(markers: list[str], counts: Array, noise: Array, observed: Array) -> AssaySummary:
    """`observed` counts the patients who have a value of each marker."""
    measured, below, above = np.split(counts[:, : 3 * VALUE_CELLS], 3, axis=1)
    together = measured + below + above
    weights = _denoise(measured, noise)
    below, above = (
        np.where(part > SIGNIFICANT * noise[:, None], part, 0) for part in (below, above)
    )
    # A limit lies somewhere in its cell: take the strict end.
    lower = np.where(below > 0, VALUE_EDGES[1:], -NO_LIMIT).max(axis=1)
    upper = np.where(above > 0, VALUE_EDGES[:-1], NO_LIMIT).min(axis=1)
    clash = lower >= upper
    lower[clash] = -NO_LIMIT
    upper[clash] = NO_LIMIT
    weights += below + above
    # In a wide table no marker stands out alone, but all together do, if they share a scale.
    faint = np.flatnonzero(weights.sum(axis=1) < _MIN_FOUND * observed)
    if len(faint):
        shared = together[faint].sum(axis=0, keepdims=True)
        weights[faint] = _denoise(shared, np.linalg.norm(noise[None, faint], axis=1))
    weights *= (observed / weights.sum(axis=1).clip(1e-9))[:, None]
    used = weights.any(axis=0) | (np.arange(VALUE_CELLS) == 0)
    sizes = np.rint(np.repeat(weights[:, used], _POINTS_PER_CELL, axis=1) / _POINTS_PER_CELL)
    return AssaySummary(
        markers=markers,
        notations=["fraction", "percent"],  # a site does not say which, as no noise would cover it
        lower=lower,
        upper=upper,
        flagged=(below + above).sum(axis=1),
        sketches=[Sketch(means=np.broadcast_to(_PLACES[used].ravel(), sizes.shape), sizes=sizes)],
        quality={},
    )


def _denoise(counts: Array, noise: Array) -> Array:
    """Keep the stretches of each row that noise alone would not give."""

    def deviations(width: int) -> Array:
        return uniform_filter1d(counts, width, mode="constant") * width**0.5 / noise[:, None]

    near = np.maximum(deviations(1), deviations(3)) > _NEAR
    kept = near & (np.max([deviations(width) for width in (1, 3, 7)], axis=0) > SIGNIFICANT)
    kept = binary_propagation(kept, [[0, 0, 0], [1, 1, 1], [0, 0, 0]], near)
    weights = counts.clip(0) * kept
    runs, found = label(kept, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    mass = np.bincount(runs.ravel(), weights.ravel(), found + 1)[runs]
    return weights * (mass >= _MIN_RUN_SHARE * mass.max(axis=1, keepdims=True))
