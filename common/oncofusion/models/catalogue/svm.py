"""A support vector machine with an RBF kernel, through random Fourier features.

Support vectors would be patients' rows, and random features hold none (Rahimi and Recht, 2007).
"""

from dataclasses import replace

import torch
from torch import Tensor

from oncofusion.models.catalogue.linear_svm import LinearSvm
from oncofusion.models.layers import Dense
from oncofusion.models.neural.batches import Batch
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.study.plan import Plan

_FREQUENCIES = 768  # per member, each giving a sine and a cosine
_GAMMA = 0.7  # times 1 / markers, as scikit-learn's SVC has it


class Svm(LinearSvm):
    declaration = replace(LinearSvm.declaration, kernel_features=2 * _FREQUENCIES)

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        chosen = recipe.chosen()
        draws = stream(plan.seed, "kernel").standard_normal(
            (self.members, _FREQUENCIES, chosen.shape[1])
        )
        self._frequencies = torch.tensor(
            draws * (2 * _GAMMA / chosen.sum(axis=1).max()) ** 0.5, dtype=torch.float32
        )
        # Random features blur the kernel's linear part most, so that part is also given exactly.
        self._linear_scale = (_FREQUENCIES / chosen.sum(axis=1).max().item()) ** 0.5
        self.ridge *= _FREQUENCIES  # C = 1, for features of unit norm
        self.learning_rate /= 2

    def layer_shapes(self) -> dict[str, Dense]:
        return {
            "linear": Dense(
                2 * _FREQUENCIES + len(self.recipe.markers()), 1 + len(self.recipe.origins), gain=0
            )
        }

    def merged(self, weights: Array) -> None:
        """Each member has random features of its own."""

    def features(self, batch: Batch) -> Tensor:
        scores = super().features(batch)
        angles = self._frequencies.to(scores) @ scores
        return torch.cat([angles.sin(), angles.cos(), scores * self._linear_scale], dim=1)


MODEL = Svm
