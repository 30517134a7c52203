"""From sums by class: masks that balance missingness, and markers for each ensemble member."""

import numpy as np
from scipy.special import chdtrc

from oncofusion.modalities import COVARIATES
from oncofusion.models import declaration_of
from oncofusion.preprocessing.class_sums import ModalitySums
from oncofusion.preprocessing.recipe import Levels, ModalityRecipe, QualityRule
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.shift import can_be_referenced
from oncofusion.preprocessing.steps import Standardising
from oncofusion.record import Array
from oncofusion.study.plan import Plan
from oncofusion_server.findings import FindingKind, Findings

_NOTABLE_IMBALANCE = 0.9  # the ratio of the two classes' shares that are measured
_STRONG_IMBALANCE = 0.7  # likewise
_NOTABLE_PRECISION_GAP = 0.15  # between the classes' mean quality factors
_P_SIGNAL = 0.01
_LEAST_DEVIATION = 0.2  # of the sketched one. With less, the sums lack the marker's few carriers


def balance_and_select(
    name: str,
    scaling: Scaling,
    quality: list[QualityRule],
    sums: ModalitySums,
    plan: Plan,
    findings: Findings,
) -> ModalityRecipe | None:
    """None if no marker is left."""
    patients, present, observed = map(np.rint, (sums.patients, sums.present, sums.observed))
    comparable = observed.min(axis=0) >= plan.minimum_group_size
    findings.add(
        FindingKind.ONE_CLASS_MARKERS, name, np.array(scaling.markers, object)[~comparable]
    )
    if not comparable.any():
        return None
    keep_modality = _keep_chances(present / patients)
    keep_marker = _keep_chances(observed / present[:, None])
    if min(keep_modality.min(), keep_marker[:, comparable].min()) < _NOTABLE_IMBALANCE:
        findings.add(FindingKind.UNEVEN_MISSINGNESS, name)

    if keep_modality.min() < _STRONG_IMBALANCE and _shows_nothing(sums):
        findings.add(FindingKind.UNEVEN_AND_SILENT, name)
        return None
    if quality and np.ptp(sums.precision / present) > _NOTABLE_PRECISION_GAP:
        findings.add(FindingKind.UNEVEN_QUALITY, name, [rule.measure for rule in quality])
        quality = []

    levels = None
    if sums.count.size and name != COVARIATES:
        scaling, levels = _refined(scaling, sums)
    chosen = np.tile(comparable, (plan.training.members, 1))
    if len(scaling.markers) > plan.features.max_selected:
        merit = _moderated_difference(sums)
        blind = ~merit.any(axis=1)  # every cell of a class was too small to be summed
        merit[blind] = scaling.step(Standardising).scale
        findings.add(
            FindingKind.SELECTED_BY_SPREAD if blind.any() else FindingKind.SELECTED_MARKERS, name
        )
        merit[:, ~comparable] = -np.inf
        ranks = np.argsort(np.argsort(-merit, axis=1, kind="stable"), axis=1)
        chosen &= ranks < plan.features.max_selected
    needs_all = any(declaration_of(model).needs_every_marker for model in plan.models)
    kept = np.flatnonzero(comparable if needs_all else chosen.any(axis=0))
    return ModalityRecipe(
        scaling=scaling.subset(kept),
        quality=quality,
        chosen=chosen[:, kept],
        missing=1 - observed.sum(axis=0)[kept] / present.sum(),
        keep_modality=keep_modality,
        keep_marker=keep_marker[:, kept],
        levels=Levels(**{key: own[kept] for key, own in levels})
        if levels and plan.features.local_reference and can_be_referenced(name, len(kept))
        else None,
    )


def _refined(scaling: Scaling, sums: ModalitySums) -> tuple[Scaling, Levels]:
    """A sketch holds only a sample of the patients. The sums give a better centre and scale."""
    by_class = np.array([sums.count, sums.total, sums.squares]).sum(axis=1)
    mean, deviation = _mean_and_deviation(*by_class.sum(axis=1))
    is_shown = deviation > _LEAST_DEVIATION
    mean *= is_shown
    deviation[~is_shown] = 1
    means, deviations = _mean_and_deviation(*by_class)
    exact = np.array([means[0] - mean, deviations[0], means[1] - mean]) / deviation
    rounded = np.rint(exact / Levels.ROUNDING) * Levels.ROUNDING
    levels = Levels(control_mean=rounded[0], control_deviation=rounded[1], cancer_mean=rounded[2])
    return scaling.restandardised(mean, deviation), levels


def _mean_and_deviation(count: Array, total: Array, squares: Array) -> tuple[Array, Array]:
    mean = total / count.clip(1)
    return mean, np.sqrt((squares / count.clip(1) - mean**2).clip(0))


def _keep_chances(shares: Array) -> Array:
    return shares.min(axis=0) / shares.clip(1e-12)


def _shows_nothing(sums: ModalitySums) -> bool:
    """Whether the markers, singly and together, differ between the classes no more than by chance.

    Masks balance presence only on average. A silent modality could add nothing but their error.
    """
    squares = np.square(_moderated_difference(sums, moderation=0))
    if not squares.any():
        return False
    together = chdtrc(squares.shape[1], squares.sum(axis=1).mean())
    singly = chdtrc(1, squares.mean(axis=0).max())
    return bool(min(together, singly * squares.shape[1]) > _P_SIGNAL)


def _moderated_difference(sums: ModalitySums, moderation: float = 1) -> Array:
    """[members, markers]: the statistic of nearest shrunken centroids (Tibshirani et al., 2002).

    Adding the median deviation keeps markers that hardly vary from ranking high by chance.
    """
    count = np.rint(sums.count)
    means = sums.total / count.clip(1)
    scatter = (sums.squares - count * means**2).sum(axis=1).clip(0)
    deviation = np.sqrt(scatter / (count.sum(axis=1) - 2).clip(1))
    deviation += moderation * np.median(deviation, axis=1, keepdims=True) + 1e-6
    weight = np.sqrt(count.prod(axis=1) / count.sum(axis=1).clip(1))
    return np.abs(means[:, 1] - means[:, 0]) * weight / deviation
