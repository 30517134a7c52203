"""OncoFusion: a token per modality, cross-modal attention, and fusion weighted by reliability.

    r_m = quality_m * share of markers observed           reliability, 0 if the modality is absent
    t_m = encoder_m(x_m) + embedding_m                    token
    u_m = 4 p_m (1 - p_m),  p_m = sigmoid(aux(t_m))       uncertainty
    h_m = t_m + attention(t), adding beta * log r to the score of each key
    w_m proportional to r_m * exp(score(h_m) - gamma * u_m)
    cancer, origin = heads(sum of w_m h_m) + sum of r_m * linear_m(x_m)

This network is blended with the kernel path of neural/kernel.py.

Shapes: E members, M modalities, D width, H heads, B samples.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import silu

from oncofusion.models.declaration import Declaration, Released
from oncofusion.models.layers import Dense, Layers
from oncofusion.models.network import EXCLUDED, LEAST_SCALED_UP, Network, Outputs
from oncofusion.models.neural.batches import Batch
from oncofusion.models.neural.kernel import FREQUENCIES
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.preprocessing.scaling import piecewise_linear
from oncofusion.record import Array
from oncofusion.study.plan import Plan

_NARROW_TABLE = 64  # markers, up to which the plan's dropout holds as it is
_MAX_WIDENESS = 3.5  # by default, that still keeps 29% of the markers
_QUIET = 0.1  # the gain of output layers, so that training starts near even odds


class OncoFusion(Network):
    declaration = Declaration(
        (Released.WEIGHT_UPDATES,),
        covered_by_privacy=True,
        tunable=True,
        has_kernel_path=True,
        kernel_features=2 * FREQUENCIES,
        ablations={
            "network_alone": {"paths": "network"},
            "kernel_alone": {"paths": "kernel"},
            "no_attention": {"fusion": "weights"},
            "no_reliability": {"use_reliability": False},
            "no_uncertainty": {"uncertainty_strength": 0.0},
            "concatenation": {"fusion": "concatenation"},
        },
    )
    auxiliary_weight = 0.2

    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        super().__init__(plan, recipe)
        several = len(recipe.modalities) > 1
        # A wide table has many redundant markers, and few patients for each: drop more of them.
        wideness = np.clip(
            (recipe.chosen().sum(axis=1).max() / _NARROW_TABLE) ** 0.5, 1, _MAX_WIDENESS
        )
        self.dropout = (
            float(1 - (1 - plan.network.input_dropout) ** wideness),
            plan.network.modality_dropout * several,
        )

    def layer_shapes(self) -> dict[str, Dense]:
        width = self.plan.network.width
        outputs = 1 + len(self.recipe.origins)
        shapes = {}
        for index, modality in enumerate(self.recipe.modalities.values()):
            codes = modality.scaling.knots.size
            shapes[f"encoder {index}"] = Dense(codes, width)
            shapes[f"token {index}"] = Dense(width, width)  # its bias is the modality's embedding
            shapes[f"linear {index}"] = Dense(codes, outputs, gain=0)
        shapes["auxiliary"] = Dense(width, 1, gain=_QUIET)
        fusion = self.plan.network.fusion
        if fusion == "concatenation":
            return shapes | {
                "heads": Dense(width * len(self.recipe.modalities), outputs, gain=_QUIET)
            }
        if fusion == "attention":
            shapes |= {
                "attention": Dense(width, 3 * width),
                "mix": Dense(width, width, gain=_QUIET),
            }
        return shapes | {
            "score": Dense(width, 1, gain=_QUIET),
            "heads": Dense(width, outputs, gain=_QUIET),
        }

    def encode(self, inputs: Inputs) -> list[Array]:
        codes = []
        for modality, scores in zip(self.recipe.modalities.values(), inputs.scores, strict=True):
            scaling = modality.scaling
            bins = piecewise_linear(scores, scaling.knots) - scaling.bin_means.T
            codes.append(np.concatenate([scores[:, None, :], bins], axis=1))
        return codes

    def forward(self, layers: Layers, batch: Batch) -> Outputs:
        network = self.plan.network
        reliability = batch.observed * batch.quality  # [E, M, B]
        present = reliability > 0
        if not network.use_reliability:
            reliability = present.float()
            batch = replace(batch, quality=torch.ones_like(batch.quality))
        log_reliability = torch.where(present, reliability, 1).log()
        excluded = torch.where(present, 0, EXCLUDED)

        tokens, linear = self._encode_modalities(layers, batch)
        modality_logit = _per_token(layers, "auxiliary", tokens)[:, 0]
        chance = modality_logit.detach().sigmoid()
        uncertainty = 4 * chance * (1 - chance)

        key_bias = network.reliability_strength * log_reliability + excluded
        if network.fusion == "concatenation":
            outputs = layers("heads", silu(tokens * present[:, None]).flatten(1, 2)) + linear
            return Outputs(outputs[:, 0], outputs[:, 1:], modality_logit)
        if network.fusion == "attention":
            tokens = tokens + self._attend(layers, tokens, key_bias)

        prior = log_reliability + excluded - network.uncertainty_strength * uncertainty
        weights = (_per_token(layers, "score", tokens)[:, 0] + prior).softmax(dim=1) * present
        fused = (tokens * weights[:, None]).sum(dim=2)
        outputs = layers("heads", silu(fused)) + linear
        return Outputs(outputs[:, 0], outputs[:, 1:], modality_logit, weights)

    def _encode_modalities(self, layers: Layers, batch: Batch) -> tuple[Tensor, Tensor]:
        """Tokens [E, D, M, B], and the linear path's outputs."""
        # Masked markers are zeros: scale up the rest, so that gaps do not read as a weak signal.
        boost = 1 / batch.observed.clamp(min=LEAST_SCALED_UP * (1 - self.dropout[0]))
        linear_weight = boost * batch.quality * (batch.observed > 0)
        tokens = []
        linear = []
        for index, codes in enumerate(batch.codes):
            hidden = silu(layers(f"encoder {index}", codes) * boost[:, index, None])
            tokens.append(layers(f"token {index}", hidden))
            linear.append(layers(f"linear {index}", codes))
        linear_sum = (torch.stack(linear, dim=2) * linear_weight[:, None]).sum(dim=2)
        return torch.stack(tokens, dim=2), linear_sum

    def _attend(self, layers: Layers, tokens: Tensor, key_bias: Tensor) -> Tensor:
        members, width, modalities, samples = tokens.shape
        heads = self.plan.network.heads
        projected = _per_token(layers, "attention", tokens)
        split = projected.view(members, 3, heads, width // heads, modalities, samples)
        query, key, value = split.unbind(dim=1)  # each [E, H, D / H, M, B]
        products = (query.unsqueeze(4) * key.unsqueeze(3)).sum(dim=2)  # [E, H, query, key, B]
        scores = key_bias[:, None, None].add(products, alpha=(width // heads) ** -0.5)
        attended = (scores.softmax(dim=3).unsqueeze(2) * value.unsqueeze(3)).sum(dim=4)
        return _per_token(layers, "mix", attended.view(tokens.shape))


def _per_token(layers: Layers, name: str, tokens: Tensor) -> Tensor:
    """Apply one layer to every token of [E, D, M, B]."""
    return layers(name, tokens.flatten(2)).unflatten(2, tokens.shape[2:])


MODEL = OncoFusion
