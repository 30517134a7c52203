"""Summaries of scores: a site's own figures, and placement values."""

from collections import Counter

import numpy as np

from oncofusion.disclosure.partition import can_be_joined, named_levels
from oncofusion.disclosure.tallies import (
    group_tally,
    rounded,
    with_few_digits,
    with_rounded_sum,
    with_rounded_variance,
)
from oncofusion.models.predictor import Predictions
from oncofusion.preprocessing.origins import origin_key
from oncofusion.protocol.exchanges.evaluate import Performance
from oncofusion.protocol.exchanges.place import Comparison, Placement, PooledScores
from oncofusion.record import Array
from oncofusion.stats.calibration import cross_fitted_calls
from oncofusion.stats.estimates import Effect, Figure, Tally
from oncofusion.stats.metrics import Metric, Scenario
from oncofusion.stats.roc import (
    auroc_within,
    bootstrap_precision,
    combined_areas,
    exact_auroc,
    placements,
)
from oncofusion.stats.score_grid import on_grid
from oncofusion.study.plan import EvaluationSettings
from oncofusion_client.local.patients import REPEATS, PatientGroups

_CONTROLS_FOR_OWN_THRESHOLD = 30  # with fewer, it would be mostly extrapolation
_EARLY_STAGES = ("I", "II")


def performance(
    predictions: Predictions,
    patients: PatientGroups,
    settings: EvaluationSettings,
    strata: dict[str, Array],
    scenarios: dict[Scenario, Effect],
    rng: np.random.Generator,
) -> Performance:
    cancers, controls = _reported_classes(patients)
    types = patients.blocks["type"]
    guessed = predictions.origins[:, 0]
    guesses = {
        level: Counter(guessed[types == level])
        for level in named_levels(types)
        if (guessed != "").any()
    }
    logit = predictions.logit
    both = cancers.any() and controls.any()
    return Performance(
        auroc=exact_auroc(logit, patients.cancer, patients.index) if both else None,
        auprc=bootstrap_precision(logit, patients.cancer, patients.index, rng) if both else None,
        within_strata=_within_strata(logit, patients, strata) if both else {},
        tallies=_tallies(predictions, patients, settings),
        guesses=guesses,
        scenarios=scenarios,
    )


def _within_strata(
    logit: Array, patients: PatientGroups, strata: dict[str, Array]
) -> dict[str, Figure]:
    """By metric. Only the mean over the strata leaves, so one stratum may be small."""
    found = {
        f"auroc_within_{name}": auroc_within(logit, patients.cancer, patients.index, stratum)
        for name, stratum in strata.items()
    }
    return {
        metric: with_few_digits(figure)
        for metric, figure in found.items()
        if figure and figure.patients >= patients.minimum
    }


def _tallies(
    predictions: Predictions, patients: PatientGroups, settings: EvaluationSettings
) -> dict[str, Tally]:
    cancers, controls = _reported_classes(patients)
    outcomes = {}
    if patients.reported.all():  # without a withheld class, the score would be far too good
        outcomes["brier"] = ((predictions.probability - patients.cancer) ** 2, patients.reported)
    by_threshold = {
        "95": predictions.call_95,
        "99": predictions.call_99,
        "youden": predictions.call_youden,
    }
    if settings.specificity:
        by_threshold["target"] = predictions.call_target
    if patients.count(controls) >= _CONTROLS_FOR_OWN_THRESHOLD:
        by_threshold["own"] = cross_fitted_calls(
            predictions.logit, patients.cancer, patients.person, settings.specificity or 0.99
        )
    for threshold, calls in by_threshold.items():
        outcomes[f"sensitivity_{threshold}"] = (calls, cancers)
        outcomes[f"specificity_{threshold}"] = (~calls, controls)
    calls = predictions.call_99
    if (predictions.origins != "").any():
        folded = np.vectorize(origin_key, [object])
        right = folded(predictions.origins) == folded(patients.cancer_type)[:, None]
        outcomes["origin_top1"] = (right[:, 0], patients.typed)
        outcomes["origin_top2"] = (right.any(axis=1), patients.typed)
    for attribute in ("stage", "type", *settings.subgroups):
        blocks = patients.blocks[attribute]
        for level in named_levels(blocks):
            within = blocks == level
            outcomes[Metric.within("sensitivity_99", attribute, level)] = (calls, cancers & within)
            outcomes[Metric.within("specificity_99", attribute, level)] = (
                ~calls,
                controls & within,
            )
    stages = patients.blocks["stage"]
    if can_be_joined(stages, _EARLY_STAGES):
        early = np.isin(stages, _EARLY_STAGES)
        outcomes[Metric.within("sensitivity_99", "stage", "I-II")] = (calls, early)
    positive_samples = np.bincount(patients.index, calls)
    agreeing = (positive_samples % np.bincount(patients.index) == 0)[patients.index]
    outcomes["repeat_agreement"] = (
        agreeing,
        patients.first_sample & (patients.blocks[REPEATS] == "repeated"),
    )
    return {
        metric: tally if Metric(metric).is_proportion else with_rounded_variance(tally)
        for metric, (values, rows) in outcomes.items()
        if (tally := _tally(values, rows, patients))
    }


def comparison(
    predictions: list[Predictions], pooled: list[PooledScores], patients: PatientGroups
) -> Comparison:
    """Of the first model in each list with the second."""
    classes = _reported_classes(patients)[::-1]
    (first, second) = predictions
    placed = [
        np.where(
            patients.cancer,
            placements(on_grid(own.logit), True, scores.controls),
            placements(on_grid(own.logit), False, scores.cancers),
        )
        for own, scores in zip(predictions, pooled, strict=True)
    ]

    def tallies(difference: Array) -> list[Tally | None]:
        return [_tally((difference + 1) / 2, rows, patients) for rows in classes]

    moves = 1 * first.call_99 - second.call_99
    has_both = all(map(np.any, classes))
    return Comparison(
        auroc=_auroc_difference(first.logit, second.logit, patients) if has_both else None,
        placements=[_placed((placed[0] - placed[1] + 1) / 2, rows, patients) for rows in classes],
        calls=tallies(moves),
        probabilities=[
            part and with_rounded_variance(part)
            for part in tallies(first.probability - second.probability)
        ],
        moved=[np.count_nonzero(moves[rows] == way) for rows in classes for way in (-1, 1)],
    )


def _auroc_difference(first: Array, second: Array, patients: PatientGroups) -> Effect:
    found = combined_areas([first, second], [1, -1], patients.cancer, patients.index)
    return Effect(value=found.value, variance=rounded(found.variance), patients=found.patients)


def placement(logit: Array, patients: PatientGroups, pooled: PooledScores) -> Placement:
    cancers, controls = _reported_classes(patients)
    logit = on_grid(logit)  # as the pooled scores are, so that ties stay ties
    return Placement(
        cancers=_placed(placements(logit, True, pooled.controls), cancers, patients),
        controls=_placed(placements(logit, False, pooled.cancers), controls, patients),
    )


def _reported_classes(patients: PatientGroups) -> tuple[Array, Array]:
    return patients.reported & (patients.cancer == 1), patients.reported & (patients.cancer == 0)


def _tally(values: Array, rows: Array, patients: PatientGroups) -> Tally | None:
    return group_tally(values[rows], patients.index[rows], patients.minimum)


def _placed(values: Array, rows: Array, patients: PatientGroups) -> Tally | None:
    tally = _tally(values, rows, patients)
    return tally and with_rounded_sum(tally)
