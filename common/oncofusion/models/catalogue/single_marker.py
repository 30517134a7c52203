"""A threshold on one marker: whichever has the highest AUROC in training."""

from collections.abc import Sequence

import numpy as np

from oncofusion.features.recipe import Inputs
from oncofusion.models.programs import steps
from oncofusion.models.programs.program import Asking, Design, Program
from oncofusion.models.protocol import Scores
from oncofusion.record import Array


class SingleMarker(Program):
    most_questions = 1

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        counts = yield from steps.histograms(
            self, Design(0), len(self.recipe.markers()), np.linspace(-3, 3, 25)
        )
        lead = (steps.areas(counts) - 0.5).mean(axis=0)
        order = steps.best(np.abs(lead), len(lead))
        return [order, np.sign(lead[order[:1]])]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        return self.standard_scores(inputs)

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
