"""Linear networks in which every weight belongs to one marker. Sites can train these apart."""

import numpy as np
import torch
from torch import Tensor

from oncofusion.models.layers import Dense
from oncofusion.models.network import LinearNetwork
from oncofusion.models.neural.batches import Batch
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_MEAN_DISTANCE = 0.8  # of a normal score from zero


class Markerwise(LinearNetwork):
    """Its features are each modality's [codes, markers]. The first code is the marker's score."""

    codes = 1  # of each marker

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        # The weakest penalty: scikit-learn's C = 1, on the patients that one member trains on.
        self.ridge = self.members / max(1, self.members - 1) / recipe.patients
        self.weight_decay = 0.0

    def layer_shapes(self) -> dict[str, Dense]:
        features = self.codes * len(self.recipe.markers())
        return {"linear": Dense(features, 1 + len(self.recipe.origins), gain=0)}

    def encode(self, inputs: Inputs) -> list[Array]:
        return [scores[:, None, :] for scores in inputs.scores]

    def features(self, batch: Batch) -> Tensor:
        return torch.cat([codes.mT for codes in batch.codes], dim=2).mT

    def split(self, weights: Array) -> tuple[dict[str, Array], Array]:
        """A lone member's, as views: each modality's [outputs, codes, markers], and intercepts."""
        outputs = self.shapes["linear"].outputs
        widths = [
            self.codes * len(part.scaling.markers) for part in self.recipe.modalities.values()
        ]
        parts = np.split(weights[:-outputs].reshape(outputs, -1), np.cumsum(widths)[:-1], axis=1)
        slopes = [part.reshape(outputs, self.codes, -1, copy=False) for part in parts]
        return dict(zip(self.recipe.modalities, slopes, strict=True)), weights[-outputs:]


class Additive(Markerwise):
    """A line for each marker, which can bend at its median. It has few weights to add noise to."""

    codes = 2

    def encode(self, inputs: Inputs) -> list[Array]:
        return [np.stack([own, np.abs(own) - _MEAN_DISTANCE], axis=1) for own in inputs.scores]
