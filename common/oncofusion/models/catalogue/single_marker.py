"""A threshold on one marker: whichever has the highest AUROC in training."""

from collections.abc import Sequence

import numpy as np

from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array

_EDGES = np.linspace(-3, 3, 49)
_STANDARD, _RANKED = range(2)


class SingleMarker(SumFitted):
    """The AUROC follows from the sum of the cancers' ranks, to which a site of any size can add."""

    declaration = Declaration((Released.SUMS_BY_CLASS, Released.SUMS), left_out=LeftOut.GROUPS)
    most_questions = 2

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        width, prevalence = len(self.recipe.markers()), self.recipe.prevalence or 0.5
        counts = (yield from steps.histograms(self, FeatureSpec(_STANDARD), width, _EDGES)).sum(
            (0, 1)
        )
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-9)
        ranks = (shares.cumsum(axis=1) - shares / 2 - 0.5) * counts.any(axis=1, keepdims=True)
        design = FeatureSpec(_RANKED, [ranks], everyone=True)
        leads = yield Query(
            design, statistics.covariances, (self.members, width), [np.array([prevalence])]
        )
        lead = leads.mean(axis=0)
        order = steps.best(np.abs(lead), width)
        return [order, np.where(lead[order[:1]] < 0, -1.0, 1.0)]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        if stage == _STANDARD:
            return self.standard_scores(inputs)
        bins = np.searchsorted(_EDGES, inputs.matrix())
        ranks = np.take_along_axis(parts[0].T, bins, axis=0)
        return ranks * self.recipe.chosen().any(axis=0) * np.ones((self.members, 1, 1))

    def predict(self, parts: list[Array], inputs: Inputs) -> Scores:
        order, sign = parts
        return Scores.of(
            np.tile(sign * inputs.matrix()[:, int(order[0])], (self.members, 1)), None, inputs
        )

    def needs(self, weights: Array) -> list[str]:
        return self.ranking(weights)[:1]

    def ranked(self, parts: list[Array]) -> Array:
        return parts[0]


MODEL = SingleMarker
