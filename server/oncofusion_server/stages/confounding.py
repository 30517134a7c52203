"""The AUROC that site, batch, age or sex would reach alone, with no blood test at all."""

import numpy as np
from scipy.special import ndtr

from oncofusion.protocol.exchanges.describe import CohortCounts, Description
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.roc import area_under_roc

_FITTING_STEPS = 200


def measure_confounding(sites: list[Description], minimum: int) -> dict[str, float]:
    found = by_site([site.cohort_counts for site in sites], (1, minimum - 1))
    if batches := [site.confounders.batch for site in sites if site.confounders.batch]:
        area = np.average(
            [part.value for part in batches], weights=[part.patients for part in batches]
        )
        found["batch"] = max(0.5, float(area))
    for name in ("age", "sex"):
        classes = [
            [part for site in sites if (part := getattr(site.confounders, name)[label])]
            for label in (0, 1)
        ]
        if all(classes):
            controls, cancers = (sum(parts[1:], parts[0]) for parts in classes)
            gap = abs(cancers.mean - controls.mean)
            spread = (cancers.variance * cancers.n + controls.variance * controls.n) ** 0.5
            found[name] = 0.5 + gap / 2 if name == "sex" else float(ndtr(gap / max(spread, 1e-9)))
    return found


def by_site(counts_by_site: list[CohortCounts], withheld: tuple[int, int]) -> dict[str, float]:
    """A withheld count lies in the range `withheld`. It is taken as the one that is most like the
    other sites', so that hiding it never makes sites look different.
    """
    counts = np.array([site.classes for site in counts_by_site], float)  # NaN where withheld
    hidden = np.isnan(counts)
    counts[hidden] = np.mean(withheld)
    for _ in range(_FITTING_STEPS):
        totals = counts.sum(axis=0).clip(1e-9)
        alike = counts[:, ::-1] * totals / totals[::-1]
        counts[hidden] = alike[hidden].clip(*withheld)
    controls, cancers = counts.T
    if len(counts_by_site) < 2 or not (cancers.any() and controls.any()):
        return {}
    shares = cancers / (cancers + controls).clip(1e-9)
    parts = (Distribution.of(shares[own > 0], own[own > 0]) for own in (cancers, controls))
    return {"site": area_under_roc(*parts)}
