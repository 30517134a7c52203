"""DP-SGD for linear models, whose step sizes and share of the budget can follow from the noise.

Features are scaled to a length of about 1 together. The reach is the sum of the step sizes.
"""

import numpy as np
import torch
from scipy.special import logit

from oncofusion.models.neural.markerwise import Markerwise
from oncofusion.models.neural.private import MOMENTUM, ClippedGradients, Private
from oncofusion.models.protocol import Memory, State, TrainingRows, Update
from oncofusion.privacy.waves import share_of_a_marker
from oncofusion.record import Array, require_shapes

_INTERCEPT_INPUT = 0.3  # beside the features. A gradient is clipped at this length too
_NOISE_IN_A_LOGIT = 2.5  # training goes no further than leaves so much
_REACH_PER_FEATURE = 25  # even with no noise, since longer steps would overshoot
_MOST_REACH = 1000
# A marker's further codes are worth less than its score, and nothing once that is hard to learn.
_FURTHER_CODES = 1.2
_HARD_TO_LEARN = 0.1  # noise, in deviations of the marker
# Averaging the later steps keeps this much of the noise, and the data pull some more back.
_NOISE_KEPT = 0.8
_CURVATURE = 0.4


class PrivateLinear(Private):
    network: Markerwise

    def __init__(self, network: Markerwise, noise: float = 0) -> None:
        super().__init__(network, noise)
        sizes = _feature_sizes(network, noise)
        features = (sizes**2).sum() ** 2 / (sizes**4).sum()
        longest = min(_REACH_PER_FEATURE * features, _MOST_REACH)
        reach = 1 / (1 / longest + noise / _NOISE_IN_A_LOGIT)
        reach *= network.plan.training.learning_rate / (1 - MOMENTUM)
        self._emphasis = sizes / np.float32(_INTERCEPT_INPUT)
        lines = network.members * network.shapes["linear"].outputs
        by_weight = np.append(np.tile(sizes, lines), [_INTERCEPT_INPUT] * lines)
        self._step_sizes = (by_weight * reach * (1 - MOMENTUM) / self.rounds).astype(np.float32)
        kept = _NOISE_KEPT / np.sqrt(1 + _CURVATURE * reach * by_weight**2)
        response = by_weight * reach * kept  # of each final weight, to its mean gradient
        self.weight_noise = response * noise
        # What each weight adds to the score of a patient whom it fits badly, times the patients.
        self.own_pull = response * by_weight

    def start(self, rng: np.random.Generator) -> State:
        weights = np.zeros(self.network.size, np.float32)
        intercepts = self.network.layers(torch.from_numpy(weights)).bias["linear"]
        intercepts[:, 0] = logit(self.network.recipe.prevalence or 0.5)
        return {"weights": weights, "velocity": 0 * weights, "average": weights}

    def broadcast(self, state: State, round_index: int) -> Array:
        """The weights, and then each feature's emphasis."""
        return np.append(state["weights"], self._emphasis)

    def learner(self, rows: TrainingRows) -> ClippedGradients:
        return _EmphasisedGradients(self, rows)


class _EmphasisedGradients(ClippedGradients):
    def update(
        self, broadcast: Array, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        size = self._network.size
        require_shapes((size + self._network.shapes["linear"].inputs,), broadcast=broadcast)
        return Update(self._sum(broadcast[:size], torch.tensor(broadcast[size:, None]), rng), {})


def _feature_sizes(network: Markerwise, noise: float) -> Array:
    widths = [len(part.scaling.markers) for part in network.recipe.modalities.values()]
    total = sum(width * share_of_a_marker(width) for width in widths)
    sizes = []
    for width in widths:
        score = (share_of_a_marker(width) / total) ** 0.5
        further = score * _FURTHER_CODES / (1 + (noise / score / _HARD_TO_LEARN) ** 2)
        sizes += [score] * width + [further] * width * (network.codes - 1)
    return np.array(sizes, np.float32)
