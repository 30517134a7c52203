"""Summaries of scores: histograms, a site's own figures, and placement values."""

from collections import Counter
from itertools import pairwise

import numpy as np

from oncofusion.features.origins import origin_key
from oncofusion.messages.replies import ClassScores, Comparison, Performance, Placement
from oncofusion.messages.requests import PooledScores
from oncofusion.models.predictor import Predictions
from oncofusion.record import Array
from oncofusion.stats.distribution import Distribution, Histogram
from oncofusion.stats.estimates import Tally
from oncofusion.stats.roc import bootstrap_precision, exact_auroc, placements
from oncofusion_client.release.groups import REST, named_levels
from oncofusion_client.work.patients import REPEATS, Patients

# The public grid, on the logit scale: steps of 0.002 around zero that widen in the tails.
GRID = np.sinh(np.linspace(-5, 5, 5001))


def histogram(scores: Array, patient: Array, minimum: int) -> Histogram | None:
    """Merge bins of the grid, from the top, until each holds `minimum` patients.

    A bin that is mostly one shared score carries that score. Its mean would break the tie with
    other sites and the other class, and would expose the few other scores in it.
    """
    order = np.argsort(-scores, kind="stable")
    scores, patient = scores[order].astype(np.float64), patient[order]
    ends = [*(np.flatnonzero(np.diff(np.searchsorted(GRID, scores))) + 1), len(scores)]
    edges = [0]
    for end in ends:
        if len(set(patient[edges[-1] : end].tolist())) >= minimum:
            edges.append(end)
    if len(edges) == 1:
        return None
    edges[-1] = len(scores)
    sizes = np.diff(edges)
    points, tied = np.add.reduceat(scores, edges[:-1]) / sizes, np.zeros(len(sizes), bool)
    for index, (start, end) in enumerate(pairwise(edges)):
        median = scores[(start + end) // 2]
        sharing = patient[start:end][scores[start:end] == median]
        if len(set(sharing.tolist())) >= minimum and 2 * len(sharing) >= end - start:
            points[index], tied[index] = median, True
    return Histogram(bins=Distribution(points=points[::-1], weights=sizes[::-1]), tied=tied[::-1])


def class_scores(scores: Array, patients: Patients, rows: Array) -> ClassScores:
    """`scores` has an entry for each true entry of `rows`."""
    cancer, patient = patients.cancer[rows], patients.index[rows]
    controls, cancers = (
        histogram(scores[cancer == label], patient[cancer == label], patients.minimum)
        for label in (0, 1)
    )
    return ClassScores(cancers=cancers, controls=controls)


def performance(
    predictions: Predictions, patients: Patients, subgroups: list[str], rng: np.random.Generator
) -> Performance:
    cancers, controls = _reported_classes(patients)
    types, guessed = patients.blocks["type"], predictions.origins[:, 0]
    guesses = {
        level: Counter(guessed[types == level])
        for level in named_levels(types)
        if (guessed != "").any()
    }
    logit, both = predictions.logit, cancers.any() and controls.any()
    return Performance(
        scores=class_scores(logit, patients, np.ones(len(logit), bool)),
        auroc=exact_auroc(logit, patients.cancer, patients.index) if both else None,
        auprc=bootstrap_precision(logit, patients.cancer, patients.index, rng) if both else None,
        tallies=_tallies(predictions, patients, subgroups),
        guesses=guesses,
    )


def _tallies(
    predictions: Predictions, patients: Patients, subgroups: list[str]
) -> dict[str, Tally]:
    cancers, controls = _reported_classes(patients)
    outcomes = {"brier": ((predictions.probability - patients.cancer) ** 2, patients.reported)}
    for threshold in ("95", "99", "youden"):
        calls = getattr(predictions, f"call_{threshold}")
        outcomes[f"sensitivity_{threshold}"], outcomes[f"specificity_{threshold}"] = (
            (calls, cancers),
            (~calls, controls),
        )
    calls = predictions.call_99
    if (predictions.origins != "").any():
        folded = np.vectorize(origin_key, [object])
        right = folded(predictions.origins) == folded(patients.cancer_type)[:, None]
        outcomes["origin_top1"] = (right[:, 0], patients.typed)
        outcomes["origin_top2"] = (right.any(axis=1), patients.typed)
    for attribute in ("stage", "type", *subgroups):
        blocks = patients.blocks[attribute]
        for level in named_levels(blocks):
            outcomes[f"sensitivity_99/{attribute}/{level}"] = (calls, cancers & (blocks == level))
            outcomes[f"specificity_99/{attribute}/{level}"] = (~calls, controls & (blocks == level))
    stages = patients.blocks["stage"]
    if {"I", "II"} <= set(stages) or REST not in stages:  # or one of the two may be hidden
        outcomes["sensitivity_99/stage/I-II"] = (calls, np.isin(stages, ["I", "II"]))
    agreeing = np.isin(np.bincount(patients.index, calls * patients.weight).round(6), [0, 1])[
        patients.index
    ]
    outcomes["repeat_agreement"] = (
        agreeing,
        patients.first_sample & (patients.blocks[REPEATS] == "repeated"),
    )
    tallies = {
        metric: tally
        for metric, (values, rows) in outcomes.items()
        if (tally := _tally(values, rows, patients))
    }
    # The exact sum of squares, beside the sum, would give away the worst patient's score.
    tallies["brier"] = tallies["brier"].with_rounded_variance()
    return tallies


def comparison(
    predictions: list[Predictions], pooled: list[PooledScores], patients: Patients
) -> Comparison:
    """Of the first model in each list with the second."""
    classes, (first, second) = _reported_classes(patients)[::-1], predictions
    placed = [
        np.where(
            patients.cancer,
            placements(own.logit, True, scores.controls),
            placements(own.logit, False, scores.cancers),
        )
        for own, scores in zip(predictions, pooled, strict=True)
    ]

    def tallies(difference: Array) -> list[Tally | None]:
        return [_tally((difference + 1) / 2, rows, patients) for rows in classes]

    moves = 1 * first.call_99 - second.call_99
    return Comparison(
        placements=[_placed((placed[0] - placed[1] + 1) / 2, rows, patients) for rows in classes],
        calls=tallies(moves),
        probabilities=[
            part and part.with_rounded_variance()
            for part in tallies(first.probability - second.probability)
        ],
        moved=[np.count_nonzero(moves[rows] == way) for rows in classes for way in (-1, 1)],
    )


def placement(logit: Array, patients: Patients, pooled: PooledScores) -> Placement:
    cancers, controls = _reported_classes(patients)
    return Placement(
        cancers=_placed(placements(logit, True, pooled.controls), cancers, patients),
        controls=_placed(placements(logit, False, pooled.cancers), controls, patients),
        controls_above=[int((logit[controls] > cut).sum()) for cut in pooled.cuts],
    )


def _reported_classes(patients: Patients) -> tuple[Array, Array]:
    return patients.reported & (patients.cancer == 1), patients.reported & (patients.cancer == 0)


def _tally(values: Array, rows: Array, patients: Patients) -> Tally | None:
    if patients.count(rows) < patients.minimum:
        return None
    tally = Tally.of(values[rows], patients.index[rows])
    return tally if tally.n == tally.patients else tally.with_rounded_variance()


def _placed(values: Array, rows: Array, patients: Patients) -> Tally | None:
    tally = _tally(values, rows, patients)
    return tally and tally.with_rounded_sum()
