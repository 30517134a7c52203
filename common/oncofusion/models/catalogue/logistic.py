"""Ridge logistic regression on standard scores, with a multinomial head for origin."""

import numpy as np
import torch
from torch import Tensor

from oncofusion.disclosure.members import as_their_mean
from oncofusion.models.declaration import Declaration, Released
from oncofusion.models.layers import Dense
from oncofusion.models.network import LinearNetwork
from oncofusion.models.neural.batches import Batch
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_STEP_FOR_ONE_MARKER = 30  # times the plan's learning rate, which is set for a deep network


class Logistic(LinearNetwork):
    declaration = Declaration((Released.WEIGHT_UPDATES,), covered_by_privacy=True)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        # The weakest penalty: scikit-learn's C = 1, on the patients that one member trains on.
        self.ridge = self.members / max(1, self.members - 1) / recipe.patients
        self.weight_decay = 0.0
        # Adam moves every weight alike, so a step shifts the logit more as markers are added.
        self.learning_rate *= _STEP_FOR_ONE_MARKER / self.shapes["linear"].inputs ** 0.5

    def layer_shapes(self) -> dict[str, Dense]:
        markers = sum(len(part.scaling.markers) for part in self.recipe.modalities.values())
        return {"linear": Dense(markers, 1 + len(self.recipe.origins), gain=0)}

    def merged(self, weights: Array) -> Array | None:
        slopes, intercepts = np.split(weights, [-self.members * self.shapes["linear"].outputs])
        chosen = self.recipe.chosen()[:, None]
        slopes = as_their_mean(slopes.reshape(self.members, -1, chosen.shape[2]), chosen)
        return np.append(slopes, as_their_mean(intercepts.reshape(self.members, -1)))

    def encode(self, inputs: Inputs) -> list[Array]:
        return [scores[:, None, :] for scores in inputs.scores]

    def features(self, batch: Batch) -> Tensor:
        return torch.cat([codes.mT for codes in batch.codes], dim=2).mT


MODEL = Logistic
