"""Ensemble members differ by an inner fold, so subtracting their sums describes that fold.

Arrays have an entry per patient, unless they are said to be per sample.
"""

from collections.abc import Sequence

import numpy as np

from oncofusion.record import Array
from oncofusion.study.folds import cv_fold_count
from oncofusion.study.plan import Plan

_GROUPS_OF_A_SMALL_SITE = 4  # with fewer, what a member keeps gives a tree hardly two leaves
GROUPS_OF_AN_ORIGIN = 3  # in a fold. With fewer, an origin's weights point at its patients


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
        elif _smallest_fold(inner_fold[own]) < minimum:
            included[:, own] = True
    return included


def gathered_by_origin(inner_fold: Array, origin: Array, plan: Plan, place: int) -> Array:
    """Likewise for each origin that is trained, unless that would leave an inner fold too small."""
    members = plan.training.members
    minimum = plan.minimum_group_size
    dealt = inner_fold.copy()
    for label in np.unique(origin[origin >= 0]):
        own = np.flatnonzero(origin == label)
        groups = min(members, len(own) // minimum)
        if groups and _smallest_fold(dealt[own]) < minimum:
            others = np.bincount(dealt[(origin >= 0) & (origin != label)], minlength=members)
            emptiest = np.lexsort(((np.arange(members) - place - label) % members, others))
            rank = np.argsort(np.argsort(dealt[own], kind="stable"))
            moved = dealt.copy()
            moved[own] = emptiest[rank * groups // len(own)]
            if _smallest_fold(moved) >= minimum:
                dealt = moved
    return dealt


def origins_of_groups(origin: Array, inner_fold: Array, shares: Array, minimum: int) -> Array:
    """Per sample: `origin`, but -1 where an inner fold has too few patients of it.

    The `shares` of each patient's samples add up to 1.
    """
    cell = np.unique([origin, inner_fold], axis=1, return_inverse=True)[1].ravel()
    return np.where(np.bincount(cell, shares).round(6)[cell] >= minimum, origin, -1)


def as_their_mean(weights: Array, used: Array | float = 1.0) -> Array:
    """[members, ...]. Where only some members have `used` a weight, they share the whole mean."""
    used = np.broadcast_to(used, weights.shape)
    return used * (used * weights).sum(axis=0) / used.sum(axis=0).clip(1)


def _smallest_fold(inner_fold: Array) -> int:
    return int(np.unique(inner_fold, return_counts=True)[1].min())
