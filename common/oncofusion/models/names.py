"""A model's name, as a plan writes it: `svm`, `oncofusion:no_attention` or `svm:only=protein`."""

from collections.abc import Sequence
from typing import Self

from oncofusion.record import Name

_ONLY = "only="


class ModelName(Name):
    base: str  # an installed model
    ablation: str  # one that the model declares, or ""
    only: tuple[str, ...]  # the modalities that it may see, or none for all

    def __init__(self, text: str) -> None:
        self.base, _, variant = text.partition(":")
        is_restricted = variant.startswith(_ONLY)
        self.only = tuple(variant.removeprefix(_ONLY).split("+")) if is_restricted else ()
        self.ablation = "" if is_restricted else variant

    @classmethod
    def ablated(cls, base: str, ablation: str) -> Self:
        return cls(f"{base}:{ablation}")

    @classmethod
    def restricted(cls, base: str, modalities: Sequence[str]) -> Self:
        return cls(f"{base}:{_ONLY}{'+'.join(modalities)}")
