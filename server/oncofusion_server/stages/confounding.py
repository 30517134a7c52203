"""The AUROC that site, batch, age or sex would reach alone, with no blood test at all."""

import numpy as np
from scipy.special import ndtr

from oncofusion.messages.replies import Census, Description
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.roc import area_under_roc


def measure_confounding(sites: list[Description]) -> dict[str, float]:
    found = by_site([site.census for site in sites])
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


def by_site(censuses: list[Census]) -> dict[str, float]:
    cancers, controls = np.array([(site.cancers or 0, site.controls or 0) for site in censuses]).T
    if len(censuses) < 2 or not (cancers.any() and controls.any()):
        return {}
    shares = cancers / (cancers + controls).clip(1)
    parts = (
        Distribution.of(shares[counts > 0], counts[counts > 0]) for counts in (cancers, controls)
    )
    return {"site": area_under_roc(*parts)}
