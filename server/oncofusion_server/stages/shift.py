"""Whether some site measures a modality, as a whole, on another scale than the others."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.fitting import through, transforming
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.shift import LEAST_CONTROLS, PLAIN_SHIFT, can_be_referenced
from oncofusion.protocol.exchanges.describe import AssaySummary, Description, Sketch
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_LARGEST_EFFECT = 1.2  # deviations by which cancer could move the median marker
_MAX_MARKERS = 2000  # their median is then known well enough
_VARIANCE_WITHIN_GROUPS = 1.4  # times a sketch's resolution: the share that its means leave out


def shifted_sites(
    plan: Plan, modality: str, sites: Mapping[str, Description], parts: Sequence[int]
) -> list[str]:
    """Only sites with controls count, since cancers alone can differ in every marker."""
    assays = {
        name: site.assays[modality]
        for name, site in sites.items()
        if modality in site.assays and has_enough_controls(site)
    }
    if len(assays) < 2 or not plan.features.local_reference:
        return []
    shifts = site_shifts(modality, list(assays.values()), parts)
    sizes = np.array([[size or 0 for size in sites[name].cohort_counts.classes] for name in assays])
    others = sizes.sum(axis=0) - sizes
    case_mix = np.abs(sizes[:, 1] / sizes.sum(axis=1) - others[:, 1] / others.sum(axis=1))
    return list(compress(assays, shifts - _LARGEST_EFFECT * case_mix >= PLAIN_SHIFT))


def site_shifts(modality: str, assays: list[AssaySummary], parts: Sequence[int]) -> list[float]:
    """How many deviations each site's mean lies from the others', in the median marker."""
    markers = list(Panel.union(assay.markers for assay in assays).names)
    markers = markers[:: 1 + len(markers) // _MAX_MARKERS]
    sketches = [_sketches(assay, markers, parts) for assay in assays]
    everyone = Points.pool([part for own in sketches for part in own], len(markers))
    transform = transforming(kind_of(modality), everyone)
    moments = []
    for points in (Points.pool(own, len(markers)) for own in sketches):
        mean, deviation = points.moments(through([transform], points.values))
        deviation /= np.sqrt(1 - _VARIANCE_WITHIN_GROUPS * points.resolution)
        moments.append([points.total, mean, deviation])
    sizes, means, deviations = np.stack(moments, axis=1)
    shifts = []
    for site in range(len(assays)):
        others = sizes * (np.arange(len(assays)) != site)[:, None]
        shares = others / others.sum(axis=0).clip(1)
        mean, deviation = ((shares * own).sum(axis=0) for own in (means, deviations))
        unit = np.hypot(deviations[site], deviation) / np.sqrt(2)
        known = (sizes[site] > 0) & others.any(axis=0) & (unit > 0)
        apart = np.abs(means[site] - mean)[known] / unit[known]
        shifts.append(float(np.median(apart)) if can_be_referenced(modality, len(apart)) else 0.0)
    return shifts


def require_controls(modality: str, sites: Mapping[str, Description]) -> None:
    """Of each site that will have to make a reference."""
    for name, site in sites.items():
        if modality in site.assays and not has_enough_controls(site):
            raise OncoFusionError(
                f"The sites seem to measure {modality} on different scales, so each needs its own "
                f"controls as a reference. Site {name!r} has too few: it needs {LEAST_CONTROLS}, "
                "and at least the minimum group size. Add controls there, or leave that site out. "
                "If the scales are one after all, set features.local_reference = false."
            )


def has_enough_controls(site: Description) -> bool:
    return (site.cohort_counts.controls or 0) >= LEAST_CONTROLS


def _sketches(
    assay: AssaySummary, markers: list[str], parts: Sequence[int]
) -> list[tuple[Array, Sketch]]:
    source, factors = Panel(assay.markers).locate(markers)
    rows = np.flatnonzero(source >= 0)
    return [
        (
            rows,
            Sketch(
                means=own.means[source[rows]] * factors[rows, None], sizes=own.sizes[source[rows]]
            ),
        )
        for own in (assay.sketches[part] for part in parts)
    ]
