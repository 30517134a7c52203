"""CancerSEEK (Cohen et al., 2018): logistic regression on a mutation score and raised proteins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import MUTATION
from oncofusion.models.catalogue.random_forest import RandomForest
from oncofusion.models.combinations import Bundle
from oncofusion.models.declaration import Released
from oncofusion.models.protocol import Scores
from oncofusion.models.sums import steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, SumFitted
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_EDGES = np.linspace(-3, 6, 145)
_MAX_MULTIPLES = 20  # of the threshold; far past it the probability is 1 anyway
_STANDARD, _RAISED = range(2)


class CancerSeek(SumFitted):
    declaration = replace(SumFitted.declaration, releases=(Released.SUMS_BY_CLASS, Released.TREES))

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._forest = RandomForest(plan, recipe, of_origins=True)
        super().__init__(plan, recipe, Bundle([self._forest]))
        panel, markers = plan.methods.panel, Panel(recipe.markers())
        self._places = np.unique(
            [at for name in panel if (at := markers.locate([name])[0][0]) >= 0]
        )
        if not len(self._places):
            raise OncoFusionError(
                f"cancerseek finds none of its markers, {some(panel)}. Set methods.panel."
            )
        kinds = [name for name, part in recipe.modalities.items() for _ in part.scaling.markers]
        self._is_protein = np.array(kinds)[self._places] != MUTATION.name

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        counts = yield from steps.histograms(
            self, FeatureSpec(_STANDARD), len(self._places), _EDGES, thinning=2
        )
        below = counts[:, 0].cumsum(axis=2) / counts[:, 0].sum(axis=2, keepdims=True).clip(1e-9)
        cuts = _EDGES[(below[..., :-1] < 0.95).sum(axis=2).clip(max=len(_EDGES) - 1)]
        lines, _ = yield from steps.fit_lines(
            self, FeatureSpec(_RAISED, [cuts]), len(self._places), penalty=0.01
        )
        return [cuts, lines, *prelude_weights]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        scores = inputs.matrix()[:, self._places]
        if stage == _STANDARD:
            return np.tile(scores, (self.members, 1, 1))
        multiples = self._raw(scores) / np.abs(self._raw(parts[0])[:, None]).clip(1e-30)
        kept = (scores > parts[0][:, None]) | ~self._is_protein
        return multiples.clip(-_MAX_MULTIPLES, _MAX_MULTIPLES) * kept / 4

    def predict(self, parts: list[Array], inputs: Inputs) -> Scores:
        cuts, lines, forest = parts
        logit = steps.along(lines, self.features(_RAISED, [cuts], inputs))[..., 0]
        return Scores(logit.astype(np.float32), self._forest.score(forest, inputs).origin)

    def needs(self, weights: Array) -> list[str]:
        return [self.recipe.markers()[at] for at in self._places]

    def _raw(self, scores: Array) -> Array:
        everything = np.zeros((len(scores), len(self.recipe.markers())))
        everything[:, self._places] = scores
        return np.hstack(self.recipe.raw(everything))[:, self._places]


MODEL = CancerSeek
