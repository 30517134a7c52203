"""CancerSEEK (Cohen et al., 2018): logistic regression on a mutation score and raised proteins."""

from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import MUTATION
from oncofusion.models.catalogue.random_forest import RandomForest
from oncofusion.models.combinations import Bundle
from oncofusion.models.declaration import Released
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, SumFitted
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Nested, Record
from oncofusion.study.plan import Plan

_EDGES = np.linspace(-3, 6, 145)
_MAX_MULTIPLES = 20  # of the threshold; far past it the probability is 1 anyway
_SHRINK = 4  # keeps the squares of multiples within the secure sum's range
_STANDARD = "standard"
_RAISED = "raised"
_PERCENTILE = 0.95  # of the controls, above which the paper counts a protein as raised


class Fitted(Record):
    cuts: Floats  # [members, panel]: the controls' 95th percentiles, as standard scores
    coefficients: Floats  # [members, 1, panel + 1]
    forest: Floats  # of origins


class CancerSeek(SumFitted[Fitted]):
    fitted = Fitted
    most_questions = 1 + steps.FIT_STEPS
    declaration = replace(SumFitted.declaration, releases=(Released.SUMS_BY_CLASS, Released.TREES))

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._forest = RandomForest(plan, recipe, of_origins=True)
        super().__init__(plan, recipe, Bundle({"forest": self._forest}))
        panel = plan.methods.panel
        markers = Panel(recipe.markers())
        places = markers.locate(panel)[0]
        self._places = np.unique(places[places >= 0])
        if not len(self._places):
            raise OncoFusionError(
                f"cancerseek finds none of its markers, {some(panel)}. Set methods.panel."
            )
        kinds = [name for name, part in recipe.modalities.items() for _ in part.scaling.markers]
        self._is_protein = np.array(kinds)[self._places] != MUTATION.name

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        counts = yield from steps.histograms(
            self, FeatureSpec(_STANDARD), len(self._places), _EDGES, thinning=2
        )
        below = counts[:, 0].cumsum(axis=2) / counts[:, 0].sum(axis=2, keepdims=True).clip(1e-9)
        cuts = _EDGES[(below[..., :-1] < _PERCENTILE).sum(axis=2).clip(max=len(_EDGES) - 1)]
        lines, _ = yield from steps.fit_lines(
            self, FeatureSpec(_RAISED, {"cuts": cuts}), len(self._places), penalty=steps.NO_PENALTY
        )
        return Fitted(cuts=cuts, coefficients=lines, forest=prelude_weights["forest"])

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        scores = inputs.matrix()[:, self._places]
        if stage == _STANDARD:
            return np.tile(scores, (self.members, 1, 1))
        multiples = self._raw(scores) / np.abs(self._raw(given["cuts"])[:, None]).clip(1e-30)
        kept = (scores > given["cuts"][:, None]) | ~self._is_protein
        return multiples.clip(-_MAX_MULTIPLES, _MAX_MULTIPLES) * kept / _SHRINK

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        raised = self.features(_RAISED, {"cuts": fitted.cuts}, inputs)
        logit = steps.linear_predictor(fitted.coefficients, raised)[..., 0]
        return Scores(logit.astype(np.float32), self._forest.score(fitted.forest, inputs).origin)

    def needs(self, weights: Nested) -> list[str]:
        return [self.recipe.markers()[at] for at in self._places]

    def _raw(self, scores: Array) -> Array:
        everything = np.zeros((len(scores), len(self.recipe.markers())))
        everything[:, self._places] = scores
        return np.hstack(self.recipe.raw(everything))[:, self._places]


MODEL = CancerSeek
