"""OncoFusion's second path: ridge regression with a linear plus an RBF kernel.

It is smooth and heavily shrunk, and so carries over to a new hospital better than a network does.
With x the scores, weighted by relevance to a total variance of 1, it is exp(-|x - y|^2 / 2).

Random Fourier features stand for it, and hold no patient's row (Rahimi and Recht, 2007). Most of
their error lies in the kernel's constant and linear terms, so those are taken out of each feature
and given exactly. With r = exp(-|x|^2 / 2) and a = x . frequency, the features are

    x,  r,  r x,  cos(a) - r,  sin(a) - r a
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from oncofusion.models.layers import Dense
from oncofusion.models.network import LEAST_SCALED_UP, LinearNetwork, NetworkModel
from oncofusion.models.neural.batches import Batch
from oncofusion.models.neural.convex import Convex
from oncofusion.models.protocol import Learner, Memory, Scores, State, TrainingRows, Update
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Nested, Record, ShapeError, require_shapes
from oncofusion.seeds import stream
from oncofusion.study.plan import Plan

FREQUENCIES = 512  # per member, each giving a sine and a cosine
_GAIN = 8  # of all features, so that they are about as large as the intercept's
_PENALTIES = (0.3, 100)  # the weakest and the strongest, on the summed loss
_ORIGIN_PENALTY = 0.02
_AMPLE_SKILL = 0.6
_LEAST_LOSS = 0.05  # so that a path that separates the classes does not drown the other


class KernelFeatures(LinearNetwork):
    """Least squares on labels of -1 and 1, which transfers better than the logistic loss."""

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        shape = (self.members, FREQUENCIES, len(recipe.markers()))
        draws = stream(plan.seed, "kernel path").standard_normal(shape, np.float32)
        self._frequencies = torch.from_numpy(draws)
        self._relevance = torch.zeros(0)
        self._unit_penalty = _GAIN**2 / recipe.patients
        self.ridge = _ORIGIN_PENALTY * self._unit_penalty

    def weighted_by(self, relevance: Array) -> Self:
        """[members, markers]"""
        require_shapes(self.recipe.chosen().shape, relevance=relevance)
        weighted = copy(self)
        weighted._relevance = torch.tensor(relevance)[..., None]
        return weighted

    def layer_shapes(self) -> dict[str, Dense]:
        features = 2 * len(self.recipe.markers()) + 1 + 2 * FREQUENCIES
        return {"linear": Dense(features, 1 + len(self.recipe.origins), gain=0)}

    def penalties(self, count: int) -> Array:
        return np.geomspace(*_PENALTIES, count) * self._unit_penalty

    def lean(self, skill: float) -> float:
        """The weaker a signal is, the less of it carries over to a new site."""
        return float(np.clip(1 - skill / _AMPLE_SKILL, 0, 1))

    def detection_losses(self, logit: Tensor, cancer: Tensor) -> Tensor:
        return (logit - (2 * cancer - 1)).square() / 2

    def best_guess(self, log_odds: Tensor) -> Tensor:
        return (log_odds / 2).tanh()

    def encode(self, inputs: Inputs) -> list[Array]:
        return [scores[:, None, :] for scores in inputs.scores]

    def features(self, batch: Batch) -> Tensor:
        # A poor sample is drawn towards the mean, and one with gaps keeps its distance from it.
        quality = batch.quality if self.plan.network.use_reliability else 1
        trust = (quality / batch.observed.clamp(min=LEAST_SCALED_UP)).sqrt()
        scores = torch.cat([own * trust[:, at, None] for at, own in enumerate(batch.codes)], dim=1)
        scores = scores * self._relevance.to(scores)
        radial = scores.square().sum(dim=1, keepdim=True).div(-2).exp()
        angles = self._frequencies.to(scores) @ scores
        exact = torch.cat([scores, radial, radial * scores], dim=1) * _GAIN
        cosines = angles.cos().sub_(radial).mul_(_GAIN / FREQUENCIES**0.5)
        sines = angles.sin().addcmul_(radial, angles, value=-1).mul_(_GAIN / FREQUENCIES**0.5)
        return torch.cat([exact, cosines, sines], dim=1)


class Weighted(Record):
    relevance: Floats  # [members, markers]
    lines: Floats


class KernelPath:
    """Its first round only finds how relevant each marker is, from the gradient at zero."""

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._features = KernelFeatures(plan, recipe)
        self._convex = Convex(self._features)
        self._chosen = recipe.chosen()
        self._patients = recipe.patients * (1 - 1 / plan.training.members)  # of one member
        self.rounds = plan.training.rounds

    def start(self, rng: np.random.Generator) -> State:
        relevance = self._to_unit_variance(np.ones(self._chosen.shape))
        return self._convex.start(rng) | {"relevance": relevance}

    def broadcast(self, state: State, round_index: int) -> Nested | None:
        lines = self._convex.broadcast(state, round_index)
        return None if lines is None else {"relevance": state["relevance"], "lines": lines}

    def update_size(self, state: State, round_index: int) -> int:
        return self._convex.update_size(state, round_index)

    def learner(self, rows: TrainingRows) -> Learner:
        return _KernelLearner(self._features, rows)

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Array]
    ) -> State:
        if round_index == 0:
            return state | {"relevance": self._relevance(state["relevance"], total)}
        return state | self._convex.combine(state, total, round_index, trees)

    def weights(self, state: State) -> Nested:
        """The line of detection becomes a logit, as in linear discriminant analysis."""
        lines = self._convex.weights(state)
        layers = self._features.layers(torch.from_numpy(lines))
        for part in (layers.weight, layers.bias):
            part["linear"][:, 0] /= max(_LEAST_LOSS, float(state["losses"][-1]))
        return Weighted(relevance=state["relevance"], lines=lines).model_dump()

    def ranking(self, weights: Nested) -> list[str]:
        return []

    def needs(self, weights: Nested) -> list[str]:
        return []

    def accepts(self, weights: Nested) -> bool:
        with suppress(ValueError):
            own = Weighted.model_validate(weights)
            return own.relevance.shape == self._chosen.shape and self._convex.accepts(own.lines)
        return False

    def score(self, weights: Nested, inputs: Inputs) -> Scores:
        model = NetworkModel(self._features.weighted_by(weights["relevance"]))
        return model.score(weights["lines"], inputs)

    def _relevance(self, even: Array, total: Array) -> Array:
        """A marker gains variance as far as it goes with the label beyond chance, within sites."""
        gradient, loss = self._convex.first_line(total)
        covariance = gradient[:, : even.shape[1]] / (_GAIN * even.clip(1e-9))
        chi_squared = self._patients * covariance**2 / (2 * loss[:, None]).clip(1e-9)
        excess = (chi_squared - 1).clip(0) * self._chosen
        typical = excess.sum(axis=1, keepdims=True) / self._chosen.sum(axis=1, keepdims=True).clip(
            1
        )
        return self._to_unit_variance(1 + excess / (1 + typical))

    def _to_unit_variance(self, variances: Array) -> Array:
        variances = variances * self._chosen
        return np.sqrt(variances / variances.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)


class _KernelLearner:
    def __init__(self, features: KernelFeatures, rows: TrainingRows) -> None:
        self._features = features
        self._rows = rows
        self._learners: dict[bytes, Learner] = {}  # only that of the latest relevance

    def update(
        self, broadcast: Nested, memory: Memory, round_index: int, rng: np.random.Generator
    ) -> Update:
        try:
            sent = Weighted.model_validate(broadcast)
        except ValueError:
            raise ShapeError("not a broadcast of the kernel path") from None
        if (key := sent.relevance.tobytes()) not in self._learners:
            model = Convex(self._features.weighted_by(sent.relevance))
            self._learners = {key: model.learner(self._rows)}
        return self._learners[key].update(sent.lines, memory, round_index, rng)
