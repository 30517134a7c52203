"""Two releases can be subtracted, so the patients that they cover must differ by groups.

A release's patients are an array of `PATIENT`, in which one with both labels stands twice.
"""

from collections.abc import Sequence

import numpy as np

from oncofusion.record import Array

# All but `cancer` are digests. A new export may change every id, or every row of values, so a
# patient is recognised in both ways.
PATIENT = np.dtype(
    [("by_id", "<u8"), ("by_values", "<u8"), ("cancer", "u1"), ("type", "<u4"), ("stage", "<u4")]
)
_MAX_DECOY_SHARE = 0.25  # of a class, left out only to hide that the other class lost someone


def permitted_patients(now: Array, earlier: Sequence[Array], minimum: int) -> Array:
    """Which of the patients a new release may cover. `earlier` begins with the oldest."""
    kept = np.ones(len(now), bool)
    views = [_Overlap(now, earlier, key, minimum) for key in ("by_id", "by_values") if earlier]
    rules = (_Overlap.of_small_parts, _Overlap.of_small_differences, _Overlap.as_decoys)
    while True:
        found = (rule(view, kept) for rule in rules for view in views)
        if (left_out := next((own for own in found if len(own)), None)) is None:
            return kept
        kept[left_out] = False


class _Overlap:
    """Everyone who is in any release. Each rule returns some patients of `now` to leave out."""

    def __init__(self, now: Array, earlier: Sequence[Array], key: str, minimum: int) -> None:
        listed = np.concatenate([now, *earlier])
        keys, first = np.unique(listed[key], return_index=True)
        self._minimum = minimum
        self._everyone = listed[first]
        self._now = np.searchsorted(keys, now[key])
        self._released = np.array([np.isin(keys, own[key]) for own in earlier])
        self._is_known = self._released.any(axis=0)
        # The finest sets that adding and subtracting the earlier releases can isolate.
        signatures = np.vstack([self._released, self._everyone["cancer"]])
        self._part = np.unique(signatures, axis=1, return_inverse=True)[1].ravel()

    def of_small_parts(self, kept: Array) -> Array:
        """The new release cuts each part in two, and either piece must be a group or nobody."""
        covered = self._covered(kept)
        if not (covered & self._is_known).any():
            return np.zeros(0, np.intp)
        sizes = np.bincount(self._part)
        inside = np.bincount(self._part, covered).astype(int)
        is_new = np.bincount(self._part, self._is_known) == 0
        is_cut = (inside > 0) & ((inside < sizes) | is_new)
        lacking = np.where(is_new, 0, self._minimum - (sizes - inside))
        for part in np.flatnonzero(is_cut & ((inside < self._minimum) | (lacking > 0))):
            own = self._part == part
            count = inside[part] if inside[part] < self._minimum else lacking[part]
            return self._choose(own & covered, count, like=own & ~covered)
        return np.zeros(0, np.intp)

    def of_small_differences(self, kept: Array) -> Array:
        """A part may have been small from the start, as a withheld class is."""
        covered = self._covered(kept)
        for released in self._released:
            for label in (0, 1):
                own = released & (self._everyone["cancer"] == label)
                gone = np.count_nonzero(own & ~covered)
                if 0 < gone < self._minimum and (own & covered).any():
                    return self._choose(
                        own & covered, self._minimum - int(gone), like=own & ~covered
                    )
        return np.zeros(0, np.intp)

    def as_decoys(self, kept: Array) -> Array:
        """If only one class shrank, its count would give the diagnosis of someone who withdrew."""
        covered = self._covered(kept) & self._is_known
        cancer = self._everyone["cancer"]
        sizes = np.bincount(cancer, covered, 2).astype(int)
        for released in self._released:
            lost = np.bincount(cancer, released, 2).astype(int) - sizes
            for label in (0, 1):
                count = self._minimum - lost[label]
                is_telling = 0 < lost[1 - label] < 2 * self._minimum and count > 0
                is_vital = 0 < np.count_nonzero(released != covered) < self._minimum
                if (
                    is_telling
                    and sizes[label]
                    and (is_vital or count <= _MAX_DECOY_SHARE * sizes[label])
                ):
                    return self._choose(covered & (cancer == label), count, like=covered & False)
        return np.zeros(0, np.intp)

    def _covered(self, kept: Array) -> Array:
        covered = np.zeros(len(self._part), bool)
        covered[self._now[kept]] = True
        return covered

    def _choose(self, among: Array, count: int, like: Array) -> Array:
        """First those who were left out last time, then those of the largest part.

        Within a part, those of the same type and stage as any in `like`, since these have counts.
        """
        everyone = self._everyone
        kind = everyone["type"].astype(np.uint64) << 32 | everyone["stage"]
        unlike = [~np.isin(level, level[like]) for level in (kind, everyone["type"])]
        size = np.bincount(self._part)[self._part]
        order = np.lexsort((*unlike, self._part, -size, self._released[-1]))
        chosen = order[among[order]][:count]
        return np.flatnonzero(np.isin(self._now, chosen))
