"""The plan: everything that is decided about a study before it starts."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from oncofusion.errors import some
from oncofusion.features.origins import origin_key
from oncofusion.models import model_names
from oncofusion.settings import Settings, read_settings


class Limits(Settings):
    lower: float | None = None
    upper: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"lower ({self.lower}) must be below upper ({self.upper}).")
        return self


class Features(Settings):
    max_missing: float = Field(0.5, ge=0, lt=1)
    max_candidates: int = Field(5000, ge=1, le=100_000)
    max_selected: int = Field(1000, ge=1, le=20_000)
    bins: int = Field(8, ge=0, le=32)
    covariates: list[Literal["age", "sex"]] = []
    limits: dict[str, dict[str, Limits]] = {}
    quality: dict[str, Literal["higher", "lower"]] = {}


class Optimisation(Settings):
    aggregation: Literal["scaffold", "fedavg"] = "scaffold"
    rounds: int = Field(40, ge=2, le=2000)
    local_steps: int = Field(8, ge=1, le=200)
    members: int = Field(5, ge=1, le=20)
    patience: int = Field(12, ge=1)
    learning_rate: float = Field(0.005, gt=0, le=10)
    weight_decay: float = Field(0.05, ge=0, le=10)
    origin_weight: float = Field(0.5, ge=0, le=10)


class Network(Settings):
    width: int = Field(32, ge=2, le=512)
    heads: int = Field(4, ge=1, le=32)
    input_dropout: float = Field(0.15, ge=0, le=0.9)
    modality_dropout: float = Field(0.1, ge=0, le=0.9)
    reliability_strength: float = Field(1.0, ge=0, le=10)
    uncertainty_strength: float = Field(1.0, ge=0, le=10)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        return self


class Privacy(Settings):
    epsilon: float = Field(8.0, ge=0.05, le=100)
    delta: float = Field(1e-5, ge=1e-12, le=1e-3)
    sample_rate: float = Field(0.5, ge=0.001, le=1)
    clip_norm: float = Field(1.0, ge=1e-3, le=1e3)
    cancer_types: list[str] = Field([], max_length=50)
    stages: list[str] = Field([], max_length=10)

    @field_validator("cancer_types", "stages")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        if len(set(map(origin_key, names)) - {""}) < len(names):
            raise ValueError("a name is empty, or given twice.")
        return names


# Every weight and every ensemble member costs noise, so private models are small.
_PRIVATE_DEFAULTS: dict[str, dict[str, float]] = {
    "features": {"bins": 0},
    "training": {"members": 1, "local_steps": 1, "learning_rate": 0.5},
    "network": {"width": 8, "heads": 2, "input_dropout": 0.0, "modality_dropout": 0.0},
}
_PRIVATE_MODELS = ("oncofusion", "logistic")


class Plan(Settings):
    validation: Literal["leave-one-site-out", "cross-validation"] = "leave-one-site-out"
    folds: int = Field(5, ge=2, le=20)
    external_sites: list[str] = []
    models: list[str] = Field(["oncofusion", "logistic"], min_length=1)
    seed: int = Field(0, ge=0, lt=2**63)
    minimum_group_size: int = Field(5, ge=3, le=1000)
    acknowledge: list[Literal["restated_label", "two_labels", "different_scales"]] = []
    features: Features = Features()
    training: Optimisation = Optimisation()
    network: Network = Network()
    privacy: Privacy | None = None

    @property
    def required_privacy(self) -> Privacy:
        if self.privacy is None:
            raise ValueError("the plan has no [privacy] table")
        return self.privacy

    @model_validator(mode="before")
    @classmethod
    def _private_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("privacy") is None:
            return given
        return given | {
            table: defaults | stated
            for table, defaults in _PRIVATE_DEFAULTS.items()
            if isinstance(stated := given.get(table, {}), dict)
        }

    @model_validator(mode="after")
    def _coverable(self) -> Self:
        if self.privacy is None:
            if self.training.members < 2:
                raise ValueError("training.members must be 2 or more, for out-of-fold scores.")
        elif uncovered := [name for name in self.models if name not in _PRIVATE_MODELS]:
            raise ValueError(
                f"[privacy] covers only {some(_PRIVATE_MODELS)}, not {some(uncovered)}."
            )
        elif self.training.local_steps != 1:
            raise ValueError(
                "under [privacy], each round is one step: remove training.local_steps."
            )
        return self

    @field_validator("models")
    @classmethod
    def _installed(cls, names: list[str]) -> list[str]:
        if unknown := [name for name in names if name not in model_names()]:
            raise ValueError(f"no model is named {some(unknown)}. Known: {some(model_names())}.")
        if len(set(names)) < len(names):
            raise ValueError("a model is named twice.")
        return names


def read_plan(path: Path | None, seed: int | None = None) -> Plan:
    plan = read_settings(path, Plan) if path else Plan()
    return plan if seed is None else plan.model_copy(update={"seed": seed})
