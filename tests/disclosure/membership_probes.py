"""Someone who holds the candidates' rows tries to tell who took part.

Each probe gives every site's candidates a score, and `auc` judges it.
"""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from disclosure.recording import Scale
from oncofusion.models.neural.batches import scoring_batch
from oncofusion.models.neural.kernel import KernelFeatures
from oncofusion.models.trees.table import MEMBER, VALUES, binned, leaf_sums
from oncofusion.preprocessing.origins import possible_origins
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.preprocessing.steps import NO_LIMIT
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.local.risk import membership_auc

_MEMBERS_READ = 3
_WEIGHT_VARIANCE = 1 / 12  # of the sites' secret weights, which the manual states


def auc(trial, scores):
    """By site. Each candidate is ranked within their class, since that may be known too."""
    found = {}
    for site, own in scores.items():
        cancer = trial.cohorts[site].cancer
        ranks = np.zeros(len(own))
        for label in np.unique(cancer):
            ranks[cancer == label] = rankdata(own[cancer == label]) / ((cancer == label).sum() + 1)
        found[site] = roc_auc_score(trial.took_part[site], ranks)
    return found


def mean_auc(trial, scores):
    return np.mean(list(auc(trial, scores).values()))


def told_at_approval(trial):
    """The mean of the figures that the sites' operators are shown for a default study."""
    spec = StudySpec(id="s", plan=Plan(), sites=dict.fromkeys(trial.cohorts, ""))
    return np.mean(
        [
            membership_auc(spec, site, own.where(trial.took_part[site]))
            for site, own in trial.cohorts.items()
        ]
    )


def _sketched_columns(recording, trial, site):
    """For each marker: who has a value, those values, and the groups' means and shares."""
    for modality, summary in recording.descriptions[site]["assays"].items():
        assay = trial.cohorts[site].measurements.assays[modality]
        values, censoring = assay.columns(summary["markers"])
        limits = np.where(censoring < 0, summary["lower"], summary["upper"])
        # A cell that too few others join sets no limit, and the sketch leaves it out.
        values = np.where(censoring, np.where(np.abs(limits) < NO_LIMIT, limits, np.nan), values)
        values = values.clip(summary["lower"], summary["upper"])
        [sketch] = summary["sketches"]
        for column, means, sizes in zip(values.T, sketch["means"], sketch["sizes"], strict=True):
            if sizes.any():
                known = ~np.isnan(column)
                yield known, column[known], means[sizes > 0], sizes[sizes > 0] / sizes.sum()


def _share_below(values, points):
    ordered = np.sort(values)
    below = np.searchsorted(ordered, points, "left") + np.searchsorted(ordered, points, "right")
    return (below + 1) / (2 * len(values) + 2)


def _closeness(values, means, shares):
    """A group's mean lies very near one of its own values."""
    gaps = np.abs(values[:, None] - np.unique(means)).min(axis=1)
    ordered = np.sort(values)
    rank = np.searchsorted(ordered, values)
    spacing = ordered[(rank + 5).clip(max=len(values) - 1)] - ordered[(rank - 5).clip(0)]
    return -np.log(0.01 + gaps / spacing.clip(1e-30)) * (gaps > 0)


def _leaning(values, means, shares):
    """Homer et al., PLoS Genetics 2008: the site's mean leans towards each of its patients."""
    own = ndtri(_share_below(values, values))
    return (own - own.mean()) * (shares @ ndtri(_share_below(values, means)) - own.mean())


def _crowding(values, means, shares):
    """Where a patient lies, the groups are narrower than the candidates' would be."""
    order = np.argsort(means)
    means, shares = means[order], shares[order]
    edges = np.append(0, np.cumsum(shares))
    places = _share_below(values, means)
    own = _share_below(values, values)
    expected = [
        np.quantile(values, np.linspace(*ends, 9)[1::2].clip(0, 1)).mean()
        for ends in pairwise(edges)
    ]
    shifts = np.pad(_share_below(values, np.array(expected)) - places, 1)
    widths = np.diff([0, *places, 1]).clip(0.02)
    return (np.diff(shifts) / widths)[np.searchsorted(places, own)]


def _carrying(values, means, shares):
    """Shringarpure and Bustamante, AJHG 2015: a rare value shows only if its carriers took part."""
    levels, counts = np.unique(values, return_counts=True)
    carries = values != levels[counts.argmax()]
    shown = shares[~np.isclose(means, levels[counts.argmax()])].sum()
    if counts.max() < 5 or not carries.any():
        return np.zeros(len(values))
    return (carries - carries.mean()) * (shown - carries.mean()) / carries.var()


def from_sketches(recording, trial):
    """By probe, and then by site."""
    probes = {probe.__name__[1:]: probe for probe in (_closeness, _leaning, _crowding, _carrying)}
    scores = {name: {} for name in [*probes, "all together"]}
    for site, cohort in trial.cohorts.items():
        sums = np.zeros((len(probes), len(cohort)))
        for known, *column in _sketched_columns(recording, trial, site):
            evidence = np.array([probe(*column) for probe in probes.values()])
            sums[:, known] += evidence - evidence.mean(axis=1, keepdims=True)
        together = (sums / sums.std(axis=1, keepdims=True).clip(1e-9)).sum(axis=0)
        for name, own in zip(scores, [*sums, together], strict=True):
            scores[name][site] = own
    return scores


def from_totals(recording, trial):
    """Least squares for who took part, from every fold's sums by class and first gradients."""
    sites = np.concatenate([[site] * len(own) for site, own in trial.cohorts.items()])
    precision = 4 * np.eye(len(sites))  # of a fair coin for each candidate
    evidence = np.zeros(len(sites))
    for fold, addends, total, noise in [
        *_class_sums(recording, trial),
        *_gradients(recording, trial),
        *_kernel_gradients(recording, trial),
    ]:
        rows = np.flatnonzero(np.isin(sites, recording.training_sites[fold]) & addends.any(axis=1))
        own = addends[rows].astype(float)
        # Sites replace a few lone values, which matters in directions of little variance.
        floor = 0.02 * np.square(own).sum() / len(total) + 1e-9
        weighted = np.linalg.solve(noise * own.T @ own + floor * np.eye(len(total)), own.T).T
        precision[np.ix_(rows, rows)] += weighted @ own.T
        evidence[rows] += weighted @ (total - own.sum(axis=0) / 2)
    estimate = np.linalg.solve(precision, evidence)
    return {site: estimate[sites == site] for site in trial.cohorts}


def _scores(trial, modality, scale):
    return np.nan_to_num(
        np.vstack(
            [scale.scores_of(own.measurements.assays[modality]) for own in trial.cohorts.values()]
        )
    )


def _column(trial, name):
    return np.concatenate([getattr(cohort, name) for cohort in trial.cohorts.values()])


def _class_sums(recording, trial):
    """Each fold, what each candidate would add to a sum, that sum, and its noise's variance."""
    for fold in recording.training_sites:
        own = {name: sums for (of, name), sums in recording.class_sums.items() if of == fold}
        scores = np.hstack([_scores(trial, name, scale) for name, (scale, _) in own.items()])
        sums = np.concatenate([sums[:, 0] for _, sums in own.values()], axis=2)
        for label in (0, 1):
            addends = np.hstack([scores, scores**2, np.ones((len(scores), 1))])
            addends *= (_column(trial, "cancer") == label)[:, None]
            total = np.append(sums[1:, label], sums[0, label].max())
            yield fold, addends, total, _WEIGHT_VARIANCE / 2


def _gradients(recording, trial):
    """Of `logistic` at zero: the classes' difference, and each origin's from the rest."""
    members = recording.plan["training"]["members"]
    totals = recording.totals("train")
    for fold, recipe in recording.recipes.items():
        scales = {name: Scale.of(part["scaling"]) for name, part in recipe["modalities"].items()}
        scores = np.hstack([_scores(trial, name, scale) for name, scale in scales.items()])
        scores = np.column_stack([scores, np.ones(len(scores))])
        origins = recipe["origins"]
        shape = (members, 5 + len(origins), scores.shape[1])
        gradient = totals[f"logistic, {fold}", 0][: np.prod(shape)].reshape(shape).mean(axis=0)
        gradient *= 32 * recipe["patients"]
        noise = _WEIGHT_VARIANCE / 2 / max(1, members - 1)
        residuals = _expected(trial, recipe) - _column(trial, "cancer")
        yield fold, scores * residuals[:, None], gradient[0], noise
        if origins:
            types = _column(trial, "cancer_type")[:, None] == origins
            sex = np.concatenate([own.measurements.sex for own in trial.cohorts.values()])
            possible = possible_origins(origins, sex)
            residuals = possible / possible.sum(axis=1, keepdims=True) - types
            residuals *= (
                types.any(axis=1, keepdims=True) * recording.plan["training"]["origin_weight"]
            )
            residuals *= (
                types @ np.array(recipe.get("origin_weights") or [1] * len(origins))[:, None]
            )
            addends = (residuals[:, :, None] * scores[:, None]).reshape(len(scores), -1)
            yield fold, addends, gradient[5:].ravel(), noise


def _expected(trial, recipe):
    """Each candidate's chance of cancer before training. The sites' counts give it away."""
    shares = [
        np.full(len(own), own.cancer[trial.took_part[site]].mean())
        for site, own in trial.cohorts.items()
    ]
    return np.concatenate(shares) if "intercepts" in recipe else recipe["prevalence"]


def _kernel_gradients(recording, trial):
    """Of the kernel path at zero. Its random features come from the plan's seed."""
    if "paths" not in recording.plan["network"]:
        return
    plan = Plan.model_validate(recording.plan)
    members = plan.training.members
    for fold, sent in recording.recipes.items():
        recipe = Recipe.model_validate(sent)
        inputs = Inputs.join([recipe.apply(own.measurements) for own in trial.cohorts.values()])
        chosen = recipe.chosen()
        path = KernelFeatures(plan, recipe).weighted_by(chosen / chosen.sum(axis=1)[:, None] ** 0.5)
        features = path.features(scoring_batch(recipe, inputs, path.encode(inputs))).numpy()
        shape = (members, 5 + len(recipe.origins), features.shape[1] + 1)
        total = recording.totals("train")[f"oncofusion, {fold}", 0]
        gradients = total[-np.prod(shape) - 11 * members : -11 * members].reshape(shape)
        residuals = 2 * (_expected(trial, sent) - _column(trial, "cancer"))
        # The weights of one member, which also leaves out some of the patients.
        noise = ((1 + _WEIGHT_VARIANCE) * members / (members - 1) - 1) / 2
        for own, gradient in zip(features[:_MEMBERS_READ], gradients, strict=False):
            yield fold, (own * residuals).T, gradient[0, :-1] * 32 * recipe.patients, noise


def from_released_model(recording, trial, model):
    """By probe: the AUC among the candidates of rare types."""
    types = _column(trial, "cancer_type")
    rare = np.flatnonzero([name.startswith("rare") for name in types])
    took_part = np.concatenate(list(trial.took_part.values()))[rare]
    by_site = recording.member_scores[model].values()
    logits, chances = (np.concatenate(part, axis=1)[:, rare] for part in zip(*by_site, strict=True))
    evidence = {"detection": logits}
    if set(types[rare]) <= set(recording.origins):
        index = [recording.origins.index(name) for name in types[rare]]
        evidence["origin"] = np.log(chances[:, np.arange(len(rare)), index].clip(1e-30))
    scores = {}
    for head, values in evidence.items():
        scores[f"{head}, confidence"] = values.mean(axis=0)
        scores[f"{head}, odd member out"] = np.median(values, axis=0) - values.min(axis=0)
    return {name: roc_auc_score(took_part, own) for name, own in scores.items()}


def from_forests(recording, trial):
    """A site's own trees agree with its patients' labels more often than with others'."""
    parts = recording.recipes["final"]["modalities"]
    scores = {}
    for site, _, reply in recording.exchanges("train"):
        if (trees := reply["trees"].get("random_forest, final")) is not None:
            cohort = trial.cohorts[site]
            assays = cohort.measurements.assays
            table = np.hstack(
                [Scale.of(own["scaling"]).scores_of(assays[name]) for name, own in parts.items()]
            )
            nodes = trees.reshape(-1, VALUES + 2)
            votes = leaf_sums(nodes, binned(np.nan_to_num(table)), int(nodes[:, MEMBER].max()) + 1)
            scores[site] = votes.sum(axis=0)[np.arange(len(cohort)), cohort.cancer]
    return scores
