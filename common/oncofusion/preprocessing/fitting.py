"""Fit the steps to weighted points: a fold's pooled sketches, or one site's own controls."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from oncofusion.modalities import Kind, Transform
from oncofusion.preprocessing.measurements import MEASURED
from oncofusion.preprocessing.points import Points
from oncofusion.preprocessing.steps import (
    NO_LIMIT,
    Context,
    Limiting,
    NormalScoring,
    Standardising,
    Step,
    Transforming,
    applied,
)
from oncofusion.record import Array

_LOG_UNIT_DEVIATIONS = 3  # below the mean logarithm, the logarithm turns linear
_MANY_NEGATIVE = 0.25  # of a table's markers
_QUANTILES = 9
_BENDS = np.array([-6, -3, -1.5, -0.5, 0.5, 1.5, 3, 6])  # in deviations of a site's controls


def through(steps: Iterable[Step], points: Array) -> Array:
    """[markers, points], as if each point were a sample that was measured in no batch."""
    values = points.T
    context = Context(np.full(values.shape, MEASURED), np.full(len(values), "", object), "")
    return applied(steps, values, context).T


def limiting(lower: Array, upper: Array, points: Points) -> Limiting:
    return Limiting(
        lower=lower,
        upper=upper,
        below=np.where(lower > -NO_LIMIT, lower, points.lowest),
        above=np.where(upper < NO_LIMIT, upper, points.highest),
    )


def transforming(kind: Kind, raw: Points, is_logged: bool = False) -> Transforming:
    """The kind's transform, for each marker whose values allow it."""
    transform = np.full(len(raw.values), Transform.IDENTITY)
    unit = np.ones(len(raw.values), np.float32)
    # Concentrations are seldom negative, so where many markers are, all are logarithms already.
    if kind.transform is Transform.LOG and not (
        is_logged or np.mean(raw.lowest < 0) > _MANY_NEGATIVE
    ):
        low_end = _low_end(raw)
        logs = (raw.lowest >= 0) & (low_end > 0)
        transform[logs] = Transform.LOG
        unit[logs] = low_end[logs]
    elif kind.transform is Transform.LOGIT:
        transform[(raw.lowest >= 0) & (raw.highest <= 1)] = Transform.LOGIT
    return Transforming(transform=transform, unit=unit)


def _low_end(raw: Points) -> Array:
    """Of the positive values, taken as log-normal, since the lowest group's mean lies too high."""
    is_positive = raw.values > 0
    positive = Points(np.log(np.where(is_positive, raw.values, 1)), raw.weights * is_positive)
    centre, spread = positive.moments(positive.values)
    return (np.exp(centre - _LOG_UNIT_DEVIATIONS * spread) * (positive.total > 0)).astype("f4")


def normal_scoring(standard: Points, rarer_class: float = 0.5) -> NormalScoring:
    """For markers that vary. Equal values share the score of their middle rank.

    The curve goes on past the outer points as far as a quarter of the rarer class could lie, or
    a screening study's cancers would all be in its flat end.
    """
    reach = -ndtri(rarer_class / 4)
    quantiles, scores = np.zeros((2, len(standard.values), _QUANTILES + 2))
    for marker, (values, weights) in enumerate(zip(standard.values, standard.weights, strict=True)):
        levels, index = np.unique(values[weights > 0], return_inverse=True)
        sizes = np.bincount(index, weights[weights > 0])
        normal = ndtri((sizes.cumsum() - sizes / 2) / sizes.sum())
        inner = np.linspace(normal[0], normal[-1], _QUANTILES)
        own = np.array([min(inner[0], -reach), *inner, max(inner[-1], reach)])
        beyond = (own - own.clip(inner[0], inner[-1])) * np.ptp(levels) / np.ptp(normal)
        quantiles[marker] = np.interp(own, normal, levels) + beyond
        scores[marker] = own
    return NormalScoring(quantiles=quantiles, scores=scores)


def unchanging(centre: Array, scale: Array) -> list[Step]:
    """The three steps that every scaling has, for values that need no limit and no transform."""
    ones = np.ones(len(centre))
    return [
        Limiting(lower=-NO_LIMIT * ones, upper=NO_LIMIT * ones, below=centre, above=centre),
        Transforming(transform=Transform.IDENTITY * ones, unit=ones),
        Standardising(centre=centre, scale=scale),
    ]


def from_a_reference(markers: int) -> list[Step]:
    """For deviations from a site's own controls, which are far from normal in cancers."""
    bends = np.tile(_BENDS, (markers, 1))
    squeezing = NormalScoring(quantiles=bends, scores=np.arcsinh(bends))
    return [*unchanging(np.zeros(markers), np.ones(markers)), squeezing]
