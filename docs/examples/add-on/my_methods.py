"""A model and an aggregation rule, in a package of their own."""

import torch

from oncofusion.models.layers import Dense
from oncofusion.models.network import Network, Outputs


class Perceptron(Network):
    def layer_shapes(self):
        outputs = 1 + len(self.recipe.origins)
        return {"hidden": Dense(len(self.recipe.markers()), 16), "out": Dense(16, outputs)}

    def encode(self, inputs):
        return [scores[:, None, :] for scores in inputs.scores]

    def forward(self, layers, batch):
        outputs = layers("out", layers("hidden", torch.cat(batch.codes, dim=1)).relu())
        return Outputs(outputs[:, 0], outputs[:, 1:])


def momentum(mean_change, state):
    step = mean_change + 0.5 * state.get("step", 0)
    return step, {"step": step}
