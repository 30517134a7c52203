"""Ridge logistic regression on standard scores, with a multinomial head for origin."""

import numpy as np

from oncofusion.disclosure.members import as_their_mean
from oncofusion.models.declaration import Declaration, Released
from oncofusion.models.neural.markerwise import Markerwise
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_STEP_FOR_ONE_MARKER = 30  # times the plan's learning rate, which is set for a deep network


class Logistic(Markerwise):
    declaration = Declaration((Released.WEIGHT_UPDATES,), covered_by_privacy=True)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        # Adam moves every weight alike, so a step shifts the logit more as markers are added.
        self.learning_rate *= _STEP_FOR_ONE_MARKER / self.shapes["linear"].inputs ** 0.5

    def merged(self, weights: Array) -> Array | None:
        slopes, intercepts = np.split(weights, [-self.members * self.shapes["linear"].outputs])
        chosen = self.recipe.chosen()[:, None]
        slopes = as_their_mean(slopes.reshape(self.members, -1, chosen.shape[2]), chosen)
        return np.append(slopes, as_their_mean(intercepts.reshape(self.members, -1)))


MODEL = Logistic
