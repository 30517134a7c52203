"""A network and a kernel path, trained side by side, whose logits are blended."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from oncofusion.models.combinations import Bundle
from oncofusion.models.protocol import Model, Scores, State
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.record import Array, Floats, Nested, NestedField, Record

_EVEN_SHARE = 0.8  # of the network, if the paths do equally well and patients are plenty
# At which it gets half of that. Out-of-fold losses overrate it, and most on wide tables.
_PATIENTS_PER_MARKER = 8
_LOG_TO_SQUARED = 1.25  # the share of squared error left is about that of log loss to this power


class Blended(Record):
    network: NestedField
    kernel: NestedField
    network_share: Floats  # [1]


class Blend(Bundle):
    def __init__(self, network: Model, kernel: Model, recipe: Recipe) -> None:
        super().__init__({"network": network, "kernel": kernel})
        self._recipe = recipe

    def combine(
        self, state: State, total: Array, round_index: int, trees: Sequence[Nested]
    ) -> State:
        state = super().combine(state, total, round_index, trees)
        return state | {"losses": state["network"]["losses"]}

    def weights(self, state: State) -> Nested:
        network, kernel = (_loss_left(state[name]["losses"]) for name in self.models)
        lead = (1 - network**_LOG_TO_SQUARED) / max(1 - kernel, 1e-6)
        markers = self._recipe.chosen().sum(axis=1).max()
        patients = self._recipe.patients
        allowed = patients / (patients + _PATIENTS_PER_MARKER * markers)
        share = np.array([allowed * np.clip(_EVEN_SHARE * lead, 0, 1)])
        return Blended(**super().weights(state), network_share=share).model_dump()

    def ranking(self, weights: Nested) -> list[str]:
        return []

    def needs(self, weights: Nested) -> list[str]:
        return []

    def accepts(self, weights: Nested) -> bool:
        with suppress(ValueError):
            share = Blended.model_validate(weights).network_share
            all_fit = all(model.accepts(weights[name]) for name, model in self.models.items())
            return all_fit and share.shape == (1,) and 0 <= share.item() <= 1
        return False

    def score(self, weights: Nested, inputs: Inputs) -> Scores:
        network, kernel = (
            model.score(weights[name], inputs) for name, model in self.models.items()
        )
        share = weights["network_share"].item()
        logit = share * network.logit + (1 - share) * kernel.logit
        # Each origin has far fewer patients, which favours the kernel path more.
        origin = share / 2 * network.origin + (1 - share / 2) * kernel.origin
        return Scores(logit, origin, network.fusion)


def _loss_left(losses: Array) -> float:
    """The best out-of-fold loss, as a share of that before training."""
    return float(losses.min() / losses[0])
