"""clinic-RadmC: a score for each wide modality, fused with clinical factors."""

import numpy as np
from scipy.special import ndtri

from oncofusion.disclosure.members import as_their_mean
from oncofusion.modalities import COVARIATES
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, SumFitted
from oncofusion.models.sums.selectors import backward_aic, lasso, least_redundant
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Integers, Nested, Record
from oncofusion.stats.roc import rank_sum_z
from oncofusion.study.plan import Plan

_SIGNIFICANT = ndtri(1 - 0.01 / 2)
_MAX_CANDIDATES = 250
_MAX_RANKED = 100
_MAX_FACTORS = 40
_STANDARD = "standard"
_WEIGHTED = "weighted"
_FUSED = "fused"
_EDGES = np.linspace(-3, 3, 25)  # of standard scores, for the rank-sum test
# The mean of p (1 - p) over the mean logistic loss: 0.36 at an AUROC of 0.5, and 0.31 at 0.95.
_CURVATURE_PER_LOSS = 0.33
_MAX_SCORE = 8  # keeps the fusion's sums within the secure sum's range


class Fitted(Record):
    by_modality: Floats  # [members, wide modalities, markers + 1]: each score's coefficients
    factors: Integers  # the clinical markers
    kept: Floats  # [1, scores and factors]: 1 where backward selection kept it
    fusion: Floats  # [members, 1, scores and factors + 1]


class RadmC(SumFitted[Fitted]):
    fitted = Fitted

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self.most_questions = 3 + (len(recipe.modalities) + 2) * (steps.FIT_STEPS + 1)
        super().__init__(plan, recipe)
        kinds = np.array(
            [name for name, part in recipe.modalities.items() for _ in part.scaling.markers]
        )
        clinical = np.isin(kinds, ["clinical", COVARIATES])
        self._clinical = np.flatnonzero(clinical)
        self._omics = [np.flatnonzero(kinds == name) for name in dict.fromkeys(kinds[~clinical])]

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        width = len(self.recipe.markers())
        classes = yield from steps.moments(self, FeatureSpec(_STANDARD), width)
        counts = yield from steps.histograms(self, FeatureSpec(_STANDARD), width, _EDGES)
        patients = classes.counts.sum(axis=1)
        relevance = classes.correlation_with_class()
        rank_sum = rank_sum_z(steps.areas(counts), classes.counts[:, 0], classes.counts[:, 1])
        # The second is the score test of a univariate logistic regression.
        evidence = np.minimum(rank_sum, np.abs(relevance) * np.sqrt(patients))
        lines = np.zeros((self.members, len(self._omics), width + 1))
        for at, markers in enumerate(self._omics):
            chosen, weights = yield from self._select(markers, evidence, classes)
            line, _ = yield from steps.fit_lines(
                self,
                FeatureSpec(_WEIGHTED, {"markers": chosen, "weights": weights}),
                chosen.shape[1],
                hinge=True,
            )
            np.put_along_axis(lines[:, at], chosen, line[:, 0, :-1] * weights, axis=1)
            lines[:, at, -1] = line[:, 0, -1]
        room = max(1, steps.widest_gram(self, _MAX_FACTORS + len(self._omics)) - len(self._omics))
        factors = self._clinical[steps.best(evidence[:, self._clinical].mean(axis=0), room)]
        given = {"by_modality": lines, "factors": factors}
        kept = np.ones((1, len(self._omics) + len(factors)))
        design = FeatureSpec(_FUSED, given | {"kept": kept}, out_of_fold=True)
        full = yield from steps.fit_lines(self, design, kept.shape[1], penalty=steps.NO_PENALTY)
        kept = (yield from self._eliminate(design, full))[None]
        design = FeatureSpec(_FUSED, given | {"kept": kept}, out_of_fold=True)
        fusion, _ = yield from steps.fit_lines(
            self, design, kept.shape[1], penalty=steps.NO_PENALTY
        )
        return Fitted(by_modality=lines, factors=factors, kept=kept, fusion=fusion)

    def _eliminate(self, design: FeatureSpec, full: steps.Fit) -> Asking[Array]:
        """Backward selection. No Hessian leaves a site, so all patients get the mean curvature."""
        slopes = full.lines.mean(axis=(0, 1))[:-1]
        classes = yield from steps.moments(self, design, len(slopes))
        gram = (yield from steps.gram(self, design, len(slopes))).mean(axis=0)
        patients = classes.counts[..., 0].sum(axis=1).mean().clip(1)
        mean = classes.overall()[0].mean(axis=0)
        scatter = gram - patients * np.outer(mean, mean)
        curvature = _CURVATURE_PER_LOSS * full.losses.mean() / patients
        return backward_aic(slopes, curvature * scatter + steps.NO_PENALTY * np.eye(len(slopes)))

    def _select(
        self, markers: Array, evidence: Array, classes: steps.Moments
    ) -> Asking[tuple[Array, Array]]:
        """Each member's markers and their LASSO coefficients, scaled to at most 1."""
        candidates = markers[
            steps.best(evidence[:, markers], steps.widest_gram(self, _MAX_CANDIDATES))
        ]
        mean, spread = (np.take_along_axis(part, candidates, axis=1) for part in classes.overall())
        relevance = np.take_along_axis(classes.correlation_with_class(), candidates, axis=1)
        grams = yield from steps.gram(
            self,
            FeatureSpec(_WEIGHTED, {"markers": candidates, "weights": np.ones(candidates.shape)}),
            candidates.shape[1],
        )
        weights = np.zeros(candidates.shape)
        for member, gram in enumerate(grams):
            patients = classes.counts[member, :, 0].sum()
            scale = spread[member].clip(steps.MIN_SPREAD)
            correlations = (gram / patients - np.outer(mean[member], mean[member])) / np.outer(
                scale, scale
            )
            passed = max(1, np.count_nonzero(evidence[member, candidates[member]] > _SIGNIFICANT))
            ranked = least_redundant(
                relevance[member, :passed], correlations[:passed, :passed], _MAX_RANKED
            )
            weights[member, ranked] = lasso(
                relevance[member, ranked], correlations[np.ix_(ranked, ranked)], patients
            )
        order = steps.best(np.abs(weights), max(1, int(np.count_nonzero(weights, axis=1).max())))
        weights /= np.abs(weights).max(axis=1, keepdims=True).clip(1e-9)
        return np.take_along_axis(candidates, order, axis=1), np.take_along_axis(
            weights, order, axis=1
        )

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        if stage == _STANDARD:
            return self.standard_scores(inputs)
        if stage == _WEIGHTED:
            return steps.columns(inputs.matrix(), given["markers"]) * given["weights"][:, None]
        scores = steps.linear_predictor(given["by_modality"], inputs.matrix())
        clinical = steps.columns(inputs.matrix(), np.tile(given["factors"], (self.members, 1)))
        return (
            np.concatenate([scores.clip(-_MAX_SCORE, _MAX_SCORE), clinical], axis=2) * given["kept"]
        )

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        return Scores.of(
            steps.linear_predictor(fitted.fusion, self.features(_FUSED, dict(fitted), inputs))[
                ..., 0
            ],
            None,
            inputs,
        )

    def merged(self, weights: Nested) -> Nested:
        return weights | {name: as_their_mean(weights[name]) for name in ("by_modality", "fusion")}

    def ranked(self, fitted: Fitted) -> Array:
        sizes = np.abs(fitted.by_modality[..., :-1]).sum(axis=(0, 1))
        return steps.best(sizes, int(np.count_nonzero(sizes)))


MODEL = RadmC
