"""Batches for an ensemble: each member sees its own rows, under its own masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from oncofusion.preprocessing.balancing import balancing_mask
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array


@dataclass(frozen=True)
class Batch:
    codes: list[Tensor]  # per modality [members, inputs, samples], zero where masked
    observed: Tensor  # [members, modalities, samples]: the share of markers left unmasked
    quality: Tensor  # [members, modalities, samples]
    possible: Tensor  # [members, origins, samples]


class EncodedRows:
    """Encoded rows. `codes` is per modality [samples, codes per marker, markers]."""

    def __init__(self, recipe: Recipe, inputs: Inputs, codes: list[Array], device: str) -> None:
        self._device = device
        self._modalities = list(recipe.modalities.values())
        self._inputs = inputs
        # Codes are centred, so zero imputes the training mean.
        self._codes = [self.tensor(np.nan_to_num(part)) for part in codes]
        self._measured = [~np.isnan(part) for part in inputs.scores]

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def for_training(
        self, rows: Array, cancer: Array, dropout: tuple[float, float], rng: np.random.Generator
    ) -> Batch:
        """Mask markers and modalities at random: for dropout, and to balance the classes.

        Training never sees quality measures, so it cannot learn them as evidence of cancer.
        """
        masks = [
            measured[rows] & balancing_mask(modality, cancer, rng, dropout)
            for modality, measured in zip(self._modalities, self._measured, strict=True)
        ]
        return self._batch(rows, masks, np.ones((*rows.shape, len(masks)), np.float32))

    def as_they_are(self, rows: Array) -> Batch:
        masks = [measured[rows] for measured in self._measured]
        return self._batch(rows, masks, self._inputs.quality[rows])

    def _batch(self, rows: Array, masks: list[Array], quality: Array) -> Batch:
        index = self.tensor(rows.reshape(-1))
        codes = []
        observed = []
        for modality, table, mask in zip(self._modalities, self._codes, masks, strict=True):
            weights = mask * modality.chosen[:, None, :]
            observed.append(weights.sum(axis=2) / modality.chosen.sum(axis=1)[:, None].clip(1))
            picked = table.index_select(0, index)
            picked *= self.tensor(weights.reshape(len(index), 1, table.shape[2]))
            codes.append(picked.view(*rows.shape, table.shape[1] * table.shape[2]).mT)
        return Batch(
            codes,
            self.tensor(np.stack(observed, axis=1)),
            self.tensor(quality).mT,
            self.tensor(self._inputs.possible[rows]).mT,
        )


def scoring_batch(recipe: Recipe, inputs: Inputs, codes: list[Array]) -> Batch:
    """Every member sees all the rows, in double precision."""
    members = len(recipe.chosen())
    tables = []
    observed = []
    for modality, scores, part in zip(
        recipe.modalities.values(), inputs.scores, codes, strict=True
    ):
        table = torch.from_numpy(part).double().nan_to_num_()[None]
        if not modality.chosen.all():
            table = table * torch.tensor(modality.chosen)[:, None, None]
        tables.append(table.flatten(2).expand(members, -1, -1).mT)
        observed.append(
            modality.chosen @ ~np.isnan(scores.T) / modality.chosen.sum(axis=1)[:, None].clip(1)
        )
    quality, possible = (
        torch.from_numpy(part).T.expand(members, -1, -1)
        for part in (inputs.quality, inputs.possible)
    )
    return Batch(
        tables, torch.from_numpy(np.stack(observed, axis=1)).double(), quality.double(), possible
    )
