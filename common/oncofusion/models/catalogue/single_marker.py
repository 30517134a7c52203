"""A threshold on one marker: whichever has the highest AUROC in training."""

import numpy as np

from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array, Floats, Integers, Nested, Record

_EDGES = np.linspace(-3, 3, 49)
_STANDARD = "standard"
_RANKED = "ranked"


class Fitted(Record):
    order: Integers  # of the markers, from the best
    sign: Floats  # [1]: of the best marker's lead in cancers


class SingleMarker(SumFitted[Fitted]):
    """The AUROC follows from the sum of the cancers' ranks, to which a site of any size can add."""

    declaration = Declaration((Released.SUMS_BY_CLASS, Released.SUMS), left_out=LeftOut.GROUPS)
    fitted = Fitted
    most_questions = 2

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        width = len(self.recipe.markers())
        prevalence = self.recipe.prevalence or 0.5
        counts = (yield from steps.histograms(self, FeatureSpec(_STANDARD), width, _EDGES)).sum(
            (0, 1)
        )
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-9)
        ranks = (shares.cumsum(axis=1) - shares / 2 - 0.5) * counts.any(axis=1, keepdims=True)
        design = FeatureSpec(_RANKED, {"ranks": ranks}, everyone=True)
        leads = yield Query(
            design, statistics.covariances, (self.members, width), [np.array([prevalence])]
        )
        lead = leads.mean(axis=0)
        order = steps.best(np.abs(lead), width)
        return Fitted(order=order, sign=np.where(lead[order[:1]] < 0, -1.0, 1.0))

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        if stage == _STANDARD:
            return self.standard_scores(inputs)
        bins = np.searchsorted(_EDGES, inputs.matrix())
        ranks = np.take_along_axis(given["ranks"].T, bins, axis=0)
        return ranks * self.recipe.chosen().any(axis=0) * np.ones((self.members, 1, 1))

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        scores = fitted.sign * inputs.matrix()[:, fitted.order[0]]
        return Scores.of(np.tile(scores, (self.members, 1)), None, inputs)

    def needs(self, weights: Nested) -> list[str]:
        return self.ranking(weights)[:1]

    def ranked(self, fitted: Fitted) -> Array:
        return fitted.order


MODEL = SingleMarker
