"""Logistic regression on the out-of-fold scores of four other models."""

from contextlib import suppress

import numpy as np

from oncofusion.models.build import build_model
from oncofusion.models.catalogue.svm import Svm
from oncofusion.models.combinations import Bundle
from oncofusion.models.declaration import Declaration, LeftOut, Released
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, SumFitted
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Nested, NestedField, Record
from oncofusion.study.plan import Plan

_BASES = ("logistic", "svm", "random_forest", "xgboost")
_MAX_LOGIT = 8  # a forest's certainty would otherwise outweigh the other three


class Fitted(Record):
    coefficients: Floats  # [members, 1, bases + 1]
    bases: dict[str, NestedField]  # each one's weights


class Stacking(SumFitted[Fitted]):
    fitted = Fitted
    most_questions = steps.FIT_STEPS
    declaration = Declaration(
        (Released.WEIGHT_UPDATES, Released.SUMS, Released.TREES),
        left_out=LeftOut.SITES,
        kernel_features=Svm.declaration.kernel_features,
    )

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._bases = {name: build_model(name, plan, recipe) for name in _BASES}
        super().__init__(plan, recipe, Bundle(self._bases))

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        design = FeatureSpec("scores", prelude_weights, out_of_fold=True, everyone=True)
        coefficients, _ = yield from steps.fit_lines(self, design, len(_BASES))
        return Fitted(coefficients=coefficients, bases=dict(prelude_weights))

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        scores = [model.score(given[name], inputs).logit for name, model in self._bases.items()]
        return _MAX_LOGIT * np.tanh(np.stack(scores, axis=2) / _MAX_LOGIT)

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        scores = self.features("scores", fitted.bases, inputs)
        return Scores.of(steps.linear_predictor(fitted.coefficients, scores)[..., 0], None, inputs)

    def accepts(self, weights: Nested) -> bool:
        with suppress(ValueError, KeyError):
            bases = Fitted.model_validate(weights).bases
            all_fit = all(model.accepts(bases[name]) for name, model in self._bases.items())
            return all_fit and super().accepts(weights)
        return False


MODEL = Stacking
