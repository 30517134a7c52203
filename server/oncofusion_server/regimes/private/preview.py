"""A private plan's budget, and the precision that it will give, before anything is spent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from oncofusion.privacy.accounting import epsilon_of
from oncofusion.privacy.budget import Budget, Purpose, site_budget
from oncofusion.privacy.words import guarantee
from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution
from oncofusion.stats.estimates import Z95
from oncofusion.study.folds import Fold
from oncofusion.study.plan import Plan, Privacy
from oncofusion.study.spec import StudySpec
from oncofusion_server.regimes.private import tails
from oncofusion_server.regimes.private.agree import training_share
from oncofusion_server.regimes.private.describe import CLEAR_OF_NOISE
from oncofusion_server.regimes.private.evaluate import Noised, figures, score_grid, total_of

METRICS = ("auroc", "sensitivity_99", "specificity_99")
_NOISE_UNITS = {
    Purpose.COUNTS: "patients per count",
    Purpose.DISTRIBUTIONS: "patients per sum, times about the root of the number of markers",
    Purpose.TRAINING: "clipped gradients, per weight and step",
}
_NORMAL = ndtri(tails.SHARES)
_TRIALS = 20

Sizes = list[tuple[int, int]]  # each site's controls and cancers


@dataclass(frozen=True)
class Share:
    purpose: str
    releases: int
    epsilon_alone: float
    noise: float  # its standard deviation
    noise_unit: str


@dataclass(frozen=True)
class Precision:
    """For a model of this AUROC, whose scores are normal in each class."""

    auroc: float
    # By site, and then pooled: half the width of each metric's 95% interval, or None if withheld.
    margins: dict[str, list[float | None]]
    is_feasible: bool  # every fold's classes are expected to show through the noise
    specificity: float  # the true one, at the 99% threshold
    sensitivity: float  # likewise
    sensitivity_without_noise: float


@dataclass(frozen=True)
class BudgetPreview:
    """Of each training site."""

    sites: int
    shares: list[Share]
    epsilon: float
    guarantee: str
    precision: Precision | None


def preview(plan: Plan, sites: int | Sizes, auroc: float) -> BudgetPreview:
    """`sites` is the number of training sites, or their sizes."""
    privacy = plan.required_privacy
    count = sites if isinstance(sites, int) else len(sites)
    names = [f"site {number + 1}" for number in range(count)]
    spec = StudySpec(id="preview", plan=plan, sites=dict.fromkeys(names + plan.external_sites, ""))
    budget = site_budget(spec, names[0] if names else "")
    shares = [
        Share(
            purpose.value,
            charge.count,
            epsilon_of([charge], privacy.delta),
            charge.noise_multiplier,
            _NOISE_UNITS.get(purpose, "patients per cell"),
        )
        for purpose, charge in budget.items()
        if charge.count
    ]
    sizes = {} if isinstance(sites, int) else dict(zip(names, np.array(sites, float), strict=True))
    return BudgetPreview(
        count,
        shares,
        epsilon_of(budget.values(), privacy.delta),
        guarantee(privacy.epsilon, privacy.delta),
        _precision(spec, budget, sizes, auroc) if sizes else None,
    )


def _precision(spec: StudySpec, budget: Budget, sizes: dict[str, Array], auroc: float) -> Precision:
    gap = math.sqrt(2) * ndtri(auroc)
    centres = np.array([[0], [gap]])
    rng = np.random.default_rng(0)
    folds = list(spec.folds.values())
    patients = [sum((sizes[site] for site in own.training_sites), np.zeros(2)) for own in folds]
    noises = [
        budget[Purpose.COUNTS].noise_multiplier * len(own.training_sites) ** 0.5 for own in folds
    ]
    is_feasible = all(
        own.min() >= max(spec.plan.minimum_group_size, CLEAR_OF_NOISE * noise)
        for own, noise in zip(patients, noises, strict=True)
    )
    thresholds = np.array(
        [
            _thresholds(
                budget, folds[at], max(1, patients[at][0] * training_share(spec, folds[at])), rng
            )
            for at in np.arange(_TRIALS) % (len(folds) - 1)
        ]
    )
    calls = np.diff(ndtr(thresholds[:, None] - centres), prepend=0, append=1).mean(axis=0)
    grid = score_grid(*(Distribution.of(centre + _NORMAL) for centre in (gap, 0)))
    shares = {"scores": np.diff(ndtr(grid - centres), prepend=0, append=1), "calls": calls}
    variances = {key: budget[Purpose(key)].noise_multiplier ** 2 for key in shares}
    tables = {
        site: Noised({key: part * own[:, None] for key, part in shares.items()}, variances)
        for site, own in sizes.items()
    }
    margins = {}
    for name, table in (tables | {"pooled": total_of(list(tables.values()))}).items():
        found = figures(table, Privacy(), rng)
        margins[name] = [Z95 * found[key][1] ** 0.5 if key in found else None for key in METRICS]
    return Precision(
        auroc, margins, is_feasible, 1 - calls[0, 2], calls[1, 2], ndtr(gap - ndtri(0.99))
    )


def _thresholds(budget: Budget, fold: Fold, controls: float, rng: np.random.Generator) -> Array:
    """At 95% and 99%, from one draw of standard normal controls and of the noise."""
    noise, counts_noise = (
        budget[purpose].noise_multiplier * len(fold.training_sites) ** 0.5
        for purpose in (Purpose.CALIBRATION, Purpose.COUNTS)
    )
    edges = tails.edges_for(controls, noise)
    counts = rng.normal(rng.poisson(controls * np.diff(ndtr(edges), prepend=0, append=1)), noise)
    draws = tails.drawn_quantiles(
        tails.Counts(counts, noise, controls, counts_noise),
        edges,
        tails.Prior.of_controls(dominance=0),
    )
    return tails.thresholds(draws)
