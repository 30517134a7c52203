"""The plan: everything that is decided about a study before it starts."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from oncofusion.errors import some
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
    members: int = Field(5, ge=2, le=20)
    patience: int = Field(12, ge=1)
    learning_rate: float = Field(0.005, gt=0, le=0.1)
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


class Plan(Settings):
    validation: Literal["leave-one-site-out", "cross-validation"] = "leave-one-site-out"
    folds: int = Field(5, ge=2, le=20)
    external_sites: list[str] = []
    models: list[str] = Field(["oncofusion", "logistic"], min_length=1)
    seed: int = Field(0, ge=0, lt=2**63)
    minimum_group_size: int = Field(5, ge=3, le=1000)
    features: Features = Features()
    training: Optimisation = Optimisation()
    network: Network = Network()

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
