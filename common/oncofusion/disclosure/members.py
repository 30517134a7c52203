"""Ensemble members differ by an inner fold, so subtracting their sums describes that fold.

Arrays have an entry per patient, unless they are said to be per sample.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from oncofusion.disclosure.groups import merged_runs
from oncofusion.record import Array
from oncofusion.study.folds import cv_fold_count
from oncofusion.study.plan import Plan

_GROUPS_OF_A_SMALL_SITE = 4  # with fewer, what a member keeps gives a tree hardly two leaves
_SECRET_WEIGHTS = (0.5, 1.5)


def gathered(inner_fold: Array, cv_fold: Array, cancer: Array, plan: Plan, place: int) -> Array:
    """Deal a small site, or a small fold of it, into fewer inner folds that each hold a group.

    Members' gradients can be compared to give the span of one inner fold's rows. Sites start at
    different members, by their `place`, so that all members still leave someone out.
    """
    members = plan.training.members
    cv_folds = cv_fold_count(plan)
    dealt = inner_fold.copy()
    for number in range(cv_folds):
        own = np.flatnonzero(cv_fold == number)
        groups = max(1, len(own) // plan.minimum_group_size)
        if groups < members:
            by_class = own[np.lexsort((dealt[own], cancer[own]))]
            start = (place * cv_folds + number) * groups
            dealt[by_class] = (start + np.arange(len(own)) % groups) % members
    return dealt


def gathered_by_class(
    inner_fold: Array, cancer: Array, plan: Plan, place: int, vital: Sequence[bool]
) -> Array:
    """Likewise, so that each class has a whole group in an inner fold, or nobody.

    A class of one group stays as it is if it is `vital`: no other site has any, so no member could
    spare it.
    """
    members = plan.training.members
    dealt = inner_fold.copy()
    for label in (0, 1):
        own = np.flatnonzero(cancer == label)
        groups = len(own) // plan.minimum_group_size
        if vital[label] < groups < members:
            rank = np.argsort(np.argsort(dealt[own], kind="stable"))
            dealt[own] = (place * groups + rank * groups // len(own)) % members
    return dealt


def is_too_small_to_split(patients: int, plan: Plan) -> bool:
    """For trees, whose leaves each need a group."""
    return patients < _GROUPS_OF_A_SMALL_SITE * plan.minimum_group_size


def summed_by_class(inner_fold: Array, classes: Array, plan: Plan) -> Array:
    """[members, patients]: whom each member's sums by class may hold.

    A class too small to split is given whole to every member, and a smaller one to none.
    """
    minimum = plan.minimum_group_size
    included = inner_fold != np.arange(plan.training.members)[:, None]
    for label in np.unique(classes):
        own = classes == label
        if label < 0 or own.sum() < minimum * max(1, cv_fold_count(plan) - 1):
            included[:, own] = False
        elif np.unique(inner_fold[own], return_counts=True)[1].min() < minimum:
            included[:, own] = True
    return included


def cells(counted: Array, cv_fold: Array, inner_fold: Array, minimum: int) -> Iterator[Array]:
    """The rows of each set of `counted` patients that subtracting folds and members could isolate.

    Neighbouring inner folds merge until a cell holds a group.
    """
    for number in np.unique(cv_fold[counted]):
        rows = np.flatnonzero(counted & (cv_fold == number))
        if len(rows) < minimum:
            continue
        rows = rows[np.argsort(inner_fold[rows], kind="stable")]
        _, fold, sizes = np.unique(inner_fold[rows], return_inverse=True, return_counts=True)
        run = merged_runs(sizes, minimum)[fold]
        yield from (rows[run == cell] for cell in range(run.max() + 1))


def where_a_group_has_values(values: Array, minimum: int) -> Array:
    """[patients, markers], without the markers that too few of these patients have."""
    enough = np.count_nonzero(~np.isnan(values), axis=0) >= minimum
    return np.where(enough, values, np.nan)


def origins_of_groups(origin: Array, first_samples: Array, minimum: int) -> Array:
    """Per sample: `origin`, but -1 for a type of which the site has too few patients to sum."""
    sizes = np.bincount(origin[first_samples] + 1, minlength=origin.max(initial=0) + 2)
    return np.where(sizes[origin + 1] >= minimum, origin, -1)


def secret_weights(patient: Array, members: int, secret: np.random.Generator) -> Array:
    """[members, samples]: for each patient, a random weight around 1.

    Exact sums can be subtracted until one patient is left. Weighted so, every other patient in a
    sum adds noise to the difference, and an ensemble's variance grows by only 2%.
    """
    names, index = np.unique(patient, return_inverse=True)
    return secret.uniform(*_SECRET_WEIGHTS, (members, len(names)))[:, index]
