"""Sums that no single patient can be read from.

A sum over 50 patients, 49 of them at zero or at a detection limit, is one patient's value. So the
minimum group size counts a marker's carriers: those whose value is not the commonest. And exact
sums can be subtracted until one patient is left, so each sum weighs its patients in its own way.
"""

from typing import NamedTuple

import numpy as np

from oncofusion.record import Array

# Every other patient in two sums then adds noise to their difference. An ensemble's variance grows
# by only 2%.
_SECRET_WEIGHTS = (0.5, 1.5)
WEIGHT_VARIANCE = (_SECRET_WEIGHTS[1] - _SECRET_WEIGHTS[0]) ** 2 / 12
_ROUNDING = 1e-6  # of a count of patients, to which each of their samples adds a share


class Ties(NamedTuple):
    """Each marker's longest run of equal values."""

    value: Array
    start: Array  # its place among the sorted values
    length: Array


def longest_ties(ordered: Array) -> Ties:
    """`ordered` is [markers, patients], sorted, with NaN last."""
    places = np.arange(ordered.shape[1], dtype=np.int32)
    begins = np.ones(ordered.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=begins[:, 1:])
    starts = np.maximum.accumulate(places * begins, axis=1)
    ends = np.argmax(places - starts, axis=1)
    markers = np.arange(len(ordered))
    start = starts[markers, ends]
    return Ties(ordered[markers, ends], start, ends - start + 1)


def carriers_of(values: Array) -> tuple[Array, Ties]:
    """[samples, markers]: where a value is known, and is not its marker's commonest."""
    ties = longest_ties(np.sort(values.T, axis=1))
    return ~np.isnan(values) & ((values != ties.value) | (ties.length == 1)), ties


def secret_weights(shape: tuple[int, ...], secret: np.random.Generator) -> Array:
    return secret.uniform(*_SECRET_WEIGHTS, shape)


def without_lone_values(
    values: Array,
    classes: Array,
    minimum: int,
    secret: np.random.Generator,
    shares: Array | float = 1.0,
) -> Array:
    """[samples, markers], made fit to be summed, as a whole and within each of the `classes`.

    Where a marker has too few carriers, they take its commonest value. Where only a class has too
    few, they stay carriers, but take the mean of other carriers. The `shares` of each patient's
    samples add up to 1.
    """
    if not values.size:
        return values
    carries, ties = carriers_of(values)
    counted = np.broadcast_to(shares, len(values))

    def is_lone(rows: Array) -> Array:
        carriers = (counted * rows) @ carries
        return (carriers > 0) & (carriers < minimum - _ROUNDING)

    shown = values.copy()
    flattened = is_lone(np.ones(len(values)))
    is_shared = counted @ (values[:, flattened] == ties.value[flattened]) >= minimum - _ROUNDING
    is_known = ~np.isnan(values[:, flattened])
    shown[:, flattened] = np.where(is_shared & is_known, ties.value[flattened], np.nan)

    labels, index = np.unique(classes, return_inverse=True)
    lone_in_class = np.array([is_lone(classes == label) for label in labels]) & ~flattened
    markers = np.flatnonzero(lone_in_class.any(axis=0))
    own = carries[:, markers]
    lone = own & lone_in_class[:, markers][index]
    # The mean leaves the lone carriers out, unless all are.
    averaged = own & (~lone | (lone == own).all(axis=0))
    weights = averaged * secret_weights((len(values), 1), secret)
    means = np.nansum(weights * values[:, markers], axis=0) / weights.sum(axis=0)
    shown[:, markers] = np.where(lone, means, values[:, markers])

    # A class can have a commonest value of its own, such as an upper limit.
    for rows in (classes == label for label in labels):
        own_carries, own_ties = carriers_of(shown[rows])
        is_other_tie = (own_ties.length >= minimum) & (own_ties.value != ties.value)
        joins = is_other_tie & (counted[rows] @ own_carries < minimum - _ROUNDING)
        shown[rows] = np.where(own_carries & joins, own_ties.value, shown[rows])
    return shown


def with_few_rounded(
    counts: Array, patients: Array | int, minimum: int, secret: np.random.Generator
) -> Array:
    """Counts among so many patients. If under a group is in or out, it becomes a group or nobody.

    The choice is random, and right on average, since many small sites' counts must still add up.
    """
    fewer = np.minimum(counts, patients - counts)
    group = np.where(np.less(patients, 2 * minimum), patients, minimum)
    rounded = np.where(fewer < minimum, group * (secret.random(fewer.shape) * group < fewer), fewer)
    return np.where(fewer == counts, rounded, patients - rounded)


def moments_by_class(
    values: Array, classes: Array, class_count: int, minimum: int, secret: np.random.Generator
) -> Array:
    """[3, classes, markers]: counts, sums and sums of squares, from [patients, markers]."""
    shown = without_lone_values(values, classes, minimum, secret)
    known = ~np.isnan(shown)
    shown = np.where(known, shown, 0).astype(np.float64)
    in_class = 1.0 * (classes == np.arange(class_count)[:, None])
    weights = in_class * secret_weights((len(values),), secret)
    counts = with_few_rounded(in_class @ known, in_class.sum(axis=1)[:, None], minimum, secret)
    # Scaled to the count, so that no count shows a patient's weight.
    scale = counts / (weights @ known).clip(_ROUNDING)
    return np.stack([counts, weights @ shown * scale, weights @ np.square(shown) * scale])


def products_of_pairs(values: Array, minimum: int, secret: np.random.Generator) -> Array:
    """X'X of [patients, features] that have no lone values, without what few pairs add to it."""
    if not len(values):
        return np.zeros((values.shape[1],) * 2)
    weights = secret_weights((len(values), 1), secret)
    carries, ties = carriers_of(values)
    excess = (values - ties.value * (ties.length > 1)) * carries
    is_lone = carries.T @ (1.0 * carries) < minimum
    return values.T @ (weights * values) - is_lone * (excess.T @ (weights * excess))


def most_features_in_pairs(patients: int) -> int:
    """X'X over fewer patients than features gives back the span of their rows."""
    return max(1, patients // 3)


def as_if_weighted(counts: Array, secret: np.random.Generator) -> Array:
    """[..., cells] of counts, as secret weights would leave them. Their total stays."""
    noised = secret.normal(counts, np.sqrt(WEIGHT_VARIANCE * counts)).clip(0)
    totals = noised.sum(axis=-1, keepdims=True).clip(_ROUNDING)
    return noised * counts.sum(axis=-1, keepdims=True) / totals
