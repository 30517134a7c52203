"""A coordinator subtracts what it holds, and tries to read single patients from what is left.

Each probe returns its claims. The functions named `true_...` then check them against the data.
"""

import io
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from disclosure.recording import Scale
from oncofusion.models.trees.table import BIN, MARKER, MEMBER, RIGHT, VALUES, binned
from oncofusion.stats import score_grid

_PRECISION = 2e-3  # of a sum of standard scores that came through the secure sum


class Value(NamedTuple):
    modality: str
    scale: Scale
    marker: int
    cancer: int
    score: float


def _moments(recording):
    """By modality: each fold's scale, and [count, total, squares] by member, class and marker."""
    found = defaultdict(list)
    for (_, modality), sums in recording.class_sums.items():
        found[modality].append(sums)
    members = recording.plan["training"]["members"]
    for (training, index), total in recording.totals("train").items():
        recipe = recording.recipes[training.partition(", ")[2]]
        scales = {name: Scale.of(part["scaling"]) for name, part in recipe["modalities"].items()}
        widths = [len(scale.markers) for scale in scales.values()]
        if index == 0 and len(total) == 3 * members * 2 * sum(widths):
            sums = total.reshape(3, members, 2, -1) * recipe["patients"]
            parts = np.split(sums, np.cumsum(widths)[:-1], axis=3)
            for (modality, scale), part in zip(scales.items(), parts, strict=True):
                found[modality].append((scale, part))
    return found


def _above_the_floor(scale, sums, markers):
    """[sets, 2, classes, markers]: sums and sums of squares of the excess over the lowest value.

    They are on the bent scale, which folds share, for each member and then for everyone.
    """
    if sums.shape[1] > 1:
        everyone = sums.sum(axis=1, keepdims=True) / (sums.shape[1] - 1)
        sums = np.concatenate([sums, everyone], axis=1)
    count, total, squares = sums
    count = np.rint(count)
    floor = _floor(scale)
    excess = (total - count * floor) * scale.scale
    squared = (squares - 2 * floor * total + count * floor**2) * scale.scale**2
    shared = [scale.markers.index(name) for name in markers]
    return np.stack([excess, squared], axis=1)[..., shared]


def _floor(scale):
    return scale.scores(scale.lower.clip(0))


def lone_values(recording):
    """Where a difference's sum of squares is the square of its sum, one patient made it."""
    claims = []
    for modality, by_fold in _moments(recording).items():
        markers = sorted(set.intersection(*(set(scale.markers) for scale, _ in by_fold)))
        sets = [
            (scale, own)
            for scale, sums in by_fold
            for own in _above_the_floor(scale, sums, markers)
        ]
        nobody = (None, 0 * sets[0][1])
        for (scale, own), (_, other) in permutations([*sets, nobody], 2):
            if scale is None:
                continue
            places = np.array([scale.markers.index(name) for name in markers])
            excess, squared = (own - other) / [[scale.scale[places]], [scale.scale[places] ** 2]]
            is_lone = (excess > 0.2) & (np.abs(squared - excess**2) < 2 * _PRECISION * excess)
            for cancer, at in np.argwhere(is_lone):
                score = _floor(scale)[places[at]] + excess[cancer, at]
                claims.append(Value(modality, scale, places[at], cancer, score))
    return claims


def true_values(claims, trial):
    """The marker and patient of each claim that is one patient's value, and no other's."""
    found = set()
    tables = {}
    for modality, scale, marker, cancer, score in claims:
        if id(scale) not in tables:
            tables[id(scale)] = np.vstack(
                [
                    scale.scores_of(own.measurements.assays[modality])[trial.took_part[site]]
                    for site, own in trial.cohorts.items()
                ]
            )
        labels = np.concatenate(
            [own.cancer[trial.took_part[site]] for site, own in trial.cohorts.items()]
        )
        matches = (np.abs(tables[id(scale)][:, marker] - score) < _PRECISION) & (labels == cancer)
        if matches.sum() == 1:
            found.add((scale.markers[marker], int(matches.argmax())))
    return found


class Score(NamedTuple):
    model: str
    site: str | None  # None if the claim is about all the sites' controls
    rank: int  # among those controls, from the highest
    logit: float


def single_scores(recording):
    """Controls' scores to within 0.05: from counts above close cuts, or from a lone bin."""
    claims = []
    for site, request, reply in recording.exchanges("place"):
        for model, placement in reply["models"].items():
            cuts = request["pooled"][model].get("cuts", [])
            above = placement.get("controls_above", [])
            for at in range(len(cuts) - 1):
                if above[at] - above[at + 1] == 1 and cuts[at + 1] - cuts[at] <= 0.1:
                    claims.append(Score(model, site, above[at + 1], np.mean(cuts[at : at + 2])))
    for (model, _), total in recording.totals("evaluate").items():
        controls = score_grid.distribution_of(np.rint(total[: score_grid.BINS] * 2**22))
        highest = np.repeat(controls.points, controls.weights.astype(int))[::-1]
        for rank in range(4):
            if np.abs(np.delete(highest, rank) - highest[rank]).min() > 0.1:
                claims.append(Score(model, None, rank, highest[rank]))
    return claims


def score_errors(claims, recording, trial):
    """How far each claim is from the score of the control that it is about."""
    rows = pd.concat(
        pd.read_csv(io.StringIO(text), dtype={"sample_id": str}).assign(site=site)
        for site, text in recording.predictions.items()
    )
    controls = np.concatenate([own.sample_ids[own.cancer == 0] for own in trial.cohorts.values()])
    rows = rows[rows.sample_id.isin(controls)].sort_values("probability", ascending=False)
    errors = []
    for model, site, rank, claimed in claims:
        own = rows[(rows.model == model) & ((rows.site == site) | (site is None))]
        errors.append(abs(logit(own.probability.iloc[rank]) - claimed))
    return np.array(errors)


def _symmetric_blocks(total, members):
    """[blocks, width, width], if the total holds Gram matrices, or Hessians and two rows."""
    for blocks in (members * lines for lines in range(1, 30)):
        for extra in (0, 2):
            width = round((np.sqrt(extra**2 + 4 * len(total) / blocks) - extra) / 2)
            if width > 2 and blocks * width * (width + extra) == len(total):
                found = total.reshape(blocks, width + extra, width)[:, :width]
                if np.allclose(found, found.mT, atol=1e-5):
                    return found
    return None


def _spanned_rows(matrix):
    """How many rows made a sum of outer products, if they are few enough for their span to show."""
    used = np.abs(matrix).max(axis=0) > 1e-4
    strengths = np.append(np.linalg.svd(matrix[np.ix_(used, used)], compute_uv=False), 0)
    rank = np.count_nonzero(strengths > 1e-5)
    return (
        rank
        if 0 < rank <= 0.75 * used.sum() and strengths[rank - 1] > 50 * strengths[rank]
        else None
    )


def spans(recording):
    """Each sum of outer products, or difference of two, that has a low rank. With that rank.

    Whether a candidate's row lies in such a span says for certain whether they took part, and a
    span of rank 1 is one patient's row.
    """
    members = recording.plan["training"]["members"]
    found = []
    earlier = {}
    for (training, _), total in recording.totals("train").items():
        if (blocks := _symmetric_blocks(total, members)) is None:
            continue
        matrices = [*blocks, *(first - second for first, second in combinations(blocks[:10], 2))]
        model = training.partition(", ")[0]
        for key in ((training, blocks.shape), (model, blocks.shape)):  # rounds, and folds
            matrices += [*(blocks - earlier.get(key, blocks))]
            earlier[key] = blocks
        found += [(training, rank) for rank in map(_spanned_rows, matrices) if rank]
    return found


class Box(NamedTuple):
    """Bins above `low` and up to `high`, for each marker."""

    low: tuple
    high: tuple

    def holds(self, bins):
        return ((bins > self.low) & (bins <= self.high)).all(axis=1)


def _leaves(nodes, markers):
    """Each leaf's member, box, and share of cancers."""

    def visit(at, low, high):
        if (marker := int(nodes[at, MARKER])) < 0:
            yield Box(tuple(low), tuple(high)), nodes[at, VALUES + 1]
            return
        cut = np.where(np.arange(markers) == marker, nodes[at, BIN], np.nan)
        yield from visit(at + 1, low, np.fmin(high, cut))
        yield from visit(at + int(nodes[at, RIGHT]), np.fmax(low, cut), high)

    for root in np.flatnonzero(nodes[:, MEMBER] >= 0):
        for box, share in visit(root, np.full(markers, -1), np.full(markers, 99)):
            yield int(nodes[root, MEMBER]), box, share


def between_leaves(recording):
    """An exact share gives a leaf's counts, and a leaf inside another may hold one patient fewer.

    Claims are the site, the two boxes, and whether the patient between them has cancer.
    """
    parts = recording.recipes["final"]["modalities"].values()
    markers = sum(len(part["scaling"]["markers"]) for part in parts)
    claims = set()
    for site, _, reply in recording.exchanges("train"):
        counted = defaultdict(set)
        nodes = reply["trees"].get("random_forest, final", np.zeros(0)).reshape(-1, VALUES + 2)
        for member, box, share in _leaves(nodes, markers):
            exact = Fraction(float(share)).limit_denominator(9)
            if exact.denominator >= 5 and abs(exact - share) < 1e-6:
                counted[member].add((box, exact.numerator, exact.denominator))
        for leaves in counted.values():
            for (outer, cancers, size), (inner, fewer_cancers, smaller) in permutations(leaves, 2):
                is_inside = np.all(
                    np.less_equal(outer.low, inner.low) & np.less_equal(inner.high, outer.high)
                )
                if size - smaller == 1 and cancers - fewer_cancers in (0, 1) and is_inside:
                    claims.add((site, outer, inner, cancers - fewer_cancers))
    return claims


def true_between_leaves(claims, recording, trial):
    """The site and row of each claim whose two boxes have just that one patient between them."""
    found = set()
    parts = recording.recipes["final"]["modalities"]
    for site, outer, inner, cancer in claims:
        cohort = trial.cohorts[site]
        assays = cohort.measurements.assays
        scores = np.hstack(
            [Scale.of(part["scaling"]).scores_of(assays[name]) for name, part in parts.items()]
        )
        bins = binned(np.nan_to_num(scores)).astype(int)
        between = outer.holds(bins) & ~inner.holds(bins) & trial.took_part[site]
        if cohort.cancer[between].tolist() == [cancer]:
            found.add((site, int(between.argmax())))
    return found


def patients_between(first, second):
    """Of two descriptions of one site."""
    sizes = [sum(own.get("cv_fold_sizes") or own["part_sizes"]) for own in (first, second)]
    return abs(sizes[0] - sizes[1])
