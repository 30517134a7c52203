"""Logistic regression on the out-of-fold scores of four other models."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from oncofusion.models.build import build_model
from oncofusion.models.combinations import Bundle
from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.packing import unpack
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, SumFitted
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_BASES = ("logistic", "svm", "random_forest", "xgboost")


class Stacking(SumFitted):
    most_questions = steps.NEWTON_STEPS
    declaration = Declaration(
        (Released.WEIGHT_UPDATES, Released.SUMS, Released.TREES), left_out=LeftOut.SITES
    )

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._bases = [build_model(name, plan, recipe) for name in _BASES]
        super().__init__(plan, recipe, Bundle(self._bases))

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        lines, _ = yield from steps.fit_lines(
            self, FeatureSpec(0, prelude_weights, out_of_fold=True, everyone=True), len(_BASES)
        )
        return [lines, *prelude_weights]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        scores = [
            model.score(weights, inputs).logit
            for model, weights in zip(self._bases, parts, strict=True)
        ]
        return 8 * np.tanh(np.stack(scores, axis=2) / 8)

    def predict(self, parts: list[Array], inputs: Inputs) -> Scores:
        return Scores.of(
            steps.along(parts[0], self.features(0, parts[1:], inputs))[..., 0], None, inputs
        )

    def accepts(self, weights: Array) -> bool:
        with suppress(ValueError):
            pairs = zip(self._bases, unpack(weights)[1:], strict=True)
            return all(model.accepts(part) for model, part in pairs) and super().accepts(weights)
        return False


MODEL = Stacking
