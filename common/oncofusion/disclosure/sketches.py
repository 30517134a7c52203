"""A marker's distribution, as the means of groups of neighbouring values.

A sketch is not masked, and someone who holds a patient's measurements can test whether the means
lean towards them. The evidence grows with the markers, so each marker is sketched from its own
secret sample of the patients, and the samples shrink as the markers grow more.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from oncofusion.disclosure.sums import Ties, longest_ties, secret_weights
from oncofusion.protocol.exchanges.describe import Sketch
from oncofusion.record import Array

# Markers x groups x the share of patients sampled, for each patient that the site has.
_BUDGET = 0.1
_MAX_GROUPS = 8
_LEAST_GROUPS = 2
_MAX_MARGIN = 2  # groups
_LEAST_SAMPLE = 3  # times the minimum group size. A smaller one would not show a marker's scale


@dataclass(frozen=True)
class Detail:
    groups: int  # at most, beside a tie
    sample: int  # at most so many patients' values make them
    share: float  # of the patients

    @classmethod
    def allowed(cls, patients: int, markers: int, minimum: int) -> Self:
        """For a site that has so many markers, over all its modalities."""
        values = _BUDGET * patients**2 / max(1, markers)  # groups x sample
        groups = int(np.clip(math.sqrt(values / (2 * minimum)), _LEAST_GROUPS, _MAX_GROUPS))
        sample = min(patients, max(_LEAST_SAMPLE * minimum, int(values / groups)))
        return cls(groups, sample, sample / patients if patients else 1)


def sketched_patients(everyone: Array, reported: Array, minimum: int) -> Array:
    """Sketches have no split by class, so a withheld class joins where they would be too small."""
    usual = everyone & reported
    return usual if usual.sum() >= 2 * minimum else everyone


def sketch(values: Array, detail: Detail, minimum: int, secret: np.random.Generator) -> Sketch:
    """Of each column of [patients, markers]. One with too few values for two groups gets none.

    A value that a group shares, such as zero, is a group of its own. Too few other values join it.
    """
    if len(values) < 2 * minimum:
        nothing = np.zeros((values.shape[1], detail.groups + 1))
        return Sketch(means=nothing, sizes=nothing)
    ordered = np.sort(values.T, axis=1)
    observed = np.count_nonzero(~np.isnan(ordered), axis=1)
    is_sketched = observed >= 2 * minimum
    ties = longest_ties(ordered)
    has_tie = is_sketched & (ties.length >= minimum)
    ties = ties._replace(length=ties.length * has_tie)
    carriers = (observed - ties.length) * is_sketched
    sampled = np.minimum(carriers, detail.sample)
    # Were it sharp, the line below which carriers join the tie would show that one more took part.
    margin = secret.random(len(ordered)) * math.sqrt(minimum * (1 / detail.share - 1))
    is_shown = ~has_tie | (carriers >= minimum + margin.clip(max=_MAX_MARGIN * minimum))
    groups = np.minimum(sampled // minimum, detail.groups) * is_shown

    sample = _sample(ordered, ties, carriers, detail.sample, secret)
    sample = _pulled_in(sample, ordered, observed, minimum)
    means = _group_means(sample, _edges(sampled, groups, detail.groups), minimum, secret)

    least = (groups + has_tie) * minimum
    total = (
        np.maximum(blurred_counts(observed, int(observed.max()), detail, secret), least)
        * is_sketched
    )
    untied = blurred_counts(carriers, observed, detail, secret) * total // observed.clip(1)
    untied = np.where(has_tie, untied.clip(groups * minimum, total - minimum) * (groups > 0), total)
    return Sketch(
        means=np.column_stack([means, np.where(has_tie, ties.value, 0)]),
        sizes=np.column_stack([np.diff(_edges(untied, groups, detail.groups)), total - untied]),
    )


def blurred_counts(
    counts: Array, patients: Array | int, detail: Detail, secret: np.random.Generator
) -> Array:
    """Each marker's count among so many patients, with the error that its sample would give."""
    variance = counts * (1 - counts / np.maximum(patients, 1)) * (1 / detail.share - 1)
    return np.rint(secret.normal(counts, np.sqrt(variance))).clip(0, patients).astype(int)


def _sample(
    ordered: Array, ties: Ties, carriers: Array, size: int, secret: np.random.Generator
) -> Array:
    """[markers, size]: sorted values from outside the tie, none drawn twice, and then NaN."""
    places = np.arange(size)
    is_drawn = places < carriers[:, None]
    spare = (carriers - size).clip(0)[:, None]
    skipped = np.where(is_drawn, secret.random(is_drawn.shape) * (spare + 1), spare).astype(np.intp)
    ranks = np.sort(skipped, axis=1) + places
    ranks += (ranks >= ties.start[:, None]) * ties.length[:, None]
    return np.where(is_drawn, np.take_along_axis(ordered, ranks * is_drawn, axis=1), np.nan)


def _pulled_in(sample: Array, ordered: Array, observed: Array, minimum: int) -> Array:
    """One outlier would show through a mean, so the site's few most extreme values move in."""
    ends = np.column_stack([np.full(len(observed), minimum // 2), observed - 1 - minimum // 2])
    low, high = np.take_along_axis(ordered, ends.clip(0), axis=1).T
    return sample.clip(low[:, None], high[:, None])


def _edges(values: Array, groups: Array, most_groups: int) -> Array:
    """[markers, most_groups + 1]: where each of the groups begins, if they share the values."""
    numbers = np.minimum(np.arange(most_groups + 1), groups[:, None])
    return numbers * values[:, None] // groups[:, None].clip(1)


def _group_means(sample: Array, edges: Array, minimum: int, secret: np.random.Generator) -> Array:
    """[markers, groups]. A few values that share a group with a further tie take its value."""

    def by_group(addends: Array) -> Array:
        running = np.pad(np.nancumsum(addends, axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        return np.diff(np.take_along_axis(running, edges, axis=1))

    weights = secret_weights(sample.shape, secret)
    means = by_group(weights * sample) / by_group(weights).clip(1e-9)
    if (tied := in_ties(sample, minimum)).any():
        ties = by_group(tied)
        exposed = (ties > 0) & (np.diff(edges) - ties < minimum)
        means[exposed] = by_group(sample * tied)[exposed] / ties[exposed]
    return means


def in_ties(ordered: Array, length: int) -> Array:
    """Where each sorted row has a run of at least `length` equal values."""
    starts = ordered[:, : 1 - length] == ordered[:, length - 1 :]
    tied = np.zeros(ordered.shape, bool)
    for offset in range(length):
        tied[:, offset : offset + starts.shape[1]] |= starts
    return tied
