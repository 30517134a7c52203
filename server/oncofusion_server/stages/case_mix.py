"""Keep the sites' mixes of diagnoses and of types from passing for evidence."""

import numpy as np

from oncofusion.preprocessing.recipe import Intercepts
from oncofusion.preprocessing.strata import can_contrast, smoothed_share
from oncofusion.protocol.exchanges.describe import CohortCounts
from oncofusion.record import Array
from oncofusion.study.plan import Plan


def intercepts_of(plan: Plan, sites: list[CohortCounts]) -> Intercepts:
    """Sites with one class, or with one that they withhold, share an intercept."""
    sizes = _class_sizes(plan, sites)
    has_both = np.array([all(site.classes) for site in sites])
    shared = sizes[~has_both].sum(axis=0)
    if "site" in plan.training.balance and can_contrast(np.vstack([sizes[has_both], shared])):
        return Intercepts(by_site=True, shared_prevalence=smoothed_share(shared))
    return Intercepts(by_site=False, shared_prevalence=smoothed_share(sizes.sum(axis=0)))


def rarer_class(plan: Plan, sites: list[CohortCounts]) -> float:
    share = float(smoothed_share(_class_sizes(plan, sites).sum(axis=0)))
    return min(share, 1 - share)


def _class_sizes(plan: Plan, sites: list[CohortCounts]) -> Array:
    """[sites, 2], with a guess for each withheld class."""
    guess = plan.minimum_group_size / 2
    return np.array([[guess if size is None else size for size in site.classes] for site in sites])


def balancing_weights(sizes: list[int]) -> list[float]:
    """Halfway, on a log scale, to each type weighing the same. The mean patient weighs 1.

    Going all the way leaves the rare types to a handful of heavy patients.
    """
    roots = np.sqrt(sizes)
    return (sum(sizes) / roots.sum() / roots).tolist()
