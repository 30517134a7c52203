"""The same network as torch modules, so that Opacus can clip its gradients."""

import numpy as np
import torch
from torch import nn

from oncofusion.models.build import build_model
from oncofusion.models.protocol import TrainingRows
from oncofusion.preprocessing.recipe import Inputs, ModalityRecipe, Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.steps import Limiting, Standardising, Transforming
from oncofusion.study.plan import Plan


class Twin(nn.Module):
    def __init__(self, network, weights: np.ndarray) -> None:
        super().__init__()
        self.network, layers = network, network.layers(torch.tensor(weights))
        self.linears = nn.ModuleDict()
        for name, shape in network.shapes.items():
            linear = self.linears[name] = nn.Linear(shape.inputs, shape.outputs)
            linear.weight.data = layers.weight[name][0].clone()
            linear.bias.data = layers.bias[name][0, :, 0].clone()

    def forward(self, batch, cancer: torch.Tensor, origin: torch.Tensor) -> torch.Tensor:
        """The loss of each sample."""
        samples = cancer.shape[1]

        def layer(name: str, inputs: torch.Tensor) -> torch.Tensor:
            if inputs.shape[2] == samples:
                return self.linears[name](inputs[0].T).T[None]
            tokens = inputs[0].unflatten(1, (-1, samples)).permute(2, 1, 0)
            return self.linears[name](tokens).permute(2, 1, 0).flatten(1)[None]

        return self.network.losses(layer, batch, cancer, origin, 0 * cancer)[0]


def random_problem(plan: Plan, markers: list[int], samples: int, rng, absent: float = 0.0):
    """The plan's first model, with random weights and rows. `absent` modalities are missing."""
    bins, members, modalities, scores = plan.features.bins, plan.training.members, {}, []
    for index, count in enumerate(markers):
        ones = np.ones(count)
        scaling = Scaling(
            markers=[str(marker) for marker in range(count)],
            steps=[
                Limiting(lower=ones, upper=ones, below=ones, above=ones),
                Transforming(transform=0 * ones, unit=ones),
                Standardising(centre=0 * ones, scale=ones),
            ],
            quartiles=np.ones((count, 2)),
            knots=np.outer(ones, np.linspace(-2, 2, bins + 1)),
            bin_means=np.full((count, bins), 0.5),
        )
        modalities[str(index)] = ModalityRecipe(
            scaling=scaling,
            quality=[],
            chosen=np.ones((members, count)),
            missing=0 * ones,
            keep_modality=np.ones(2),
            keep_marker=np.ones((2, count)),
        )
        scores.append(rng.standard_normal((samples, count), np.float32))
        scores[-1][rng.random(samples) < absent] = np.nan
    recipe = Recipe(modalities=modalities, origins=["A", "B", "C"], patients=max(1, samples))
    model = build_model(plan.models[0], plan, recipe)
    inputs = Inputs(
        scores, np.ones((samples, len(markers)), np.float32), np.ones((samples, 3), np.float32)
    )
    cancer, patient = rng.integers(2, size=samples), np.arange(samples)
    origin = np.where(cancer, rng.integers(3, size=samples), -1)
    rows = TrainingRows(
        inputs, cancer, origin, patient, np.full(samples, -1), 1.0, np.zeros(samples, "f4")
    )
    weights = model.weights(model.start(rng))
    return model, weights + rng.normal(0, 0.05, len(weights)).astype(np.float32), rows


def arguments(table, rows: TrainingRows, chosen: np.ndarray) -> tuple:
    """What a twin's forward pass takes."""
    cancer, origin = rows.cancer[None, chosen], rows.origin[None, chosen]
    batch = table.as_they_are(chosen[None])
    return batch, torch.tensor(cancer, dtype=torch.float32), torch.tensor(origin)
