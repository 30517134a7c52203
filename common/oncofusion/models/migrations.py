"""A stored model's description, from an earlier format version to the next."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oncofusion.models.names import ModelName
from oncofusion.record import Array, Nested

Description = dict[str, Any]
_DIGIT = 2**12  # version 1 wrote each length as two digits of this base
_TASK = ("markers", "cuts", "tables", "order")
_FIELDS = {
    "single_marker": ("order", "sign"),
    "cancerseek": ("cuts", "coefficients", "forest"),
    "radmc": ("by_modality", "factors", "kept", "fusion"),
    "cdai": (
        *("reference", "centre", "inverse_scale", "basis", "coefficients", "order"),
        *("origin_basis", "origin_coefficients"),
    ),
}


def _unpacked(vector: Array) -> list[Array]:
    """Version 1 held several arrays in one vector, each after its rank and its shape."""
    arrays = []
    while len(vector):
        header, vector = np.split(vector, [1 + 2 * int(vector[0])])
        shape = [int(high) * _DIGIT + int(low) for high, low in header[1:].reshape(-1, 2)]
        values, vector = np.split(vector, [math.prod(shape)])
        arrays.append(values.reshape(shape))
    return arrays


def _named_weights(model: str, vector: Array, is_tuned: bool) -> Nested:
    if model == "oncofusion" and is_tuned:
        return {"candidate": str(int(vector[0])), "weights": vector[1:]}
    if model in _FIELDS:
        return dict(zip(_FIELDS[model], _unpacked(vector), strict=False))
    if model == "stacking":
        coefficients, *bases = _unpacked(vector)
        names = ("logistic", "svm", "random_forest", "xgboost")
        return {"coefficients": coefficients, "bases": dict(zip(names, bases, strict=True))}
    if model in ("naive_bayes", "a1de", "a2de"):
        arrays = _unpacked(vector)
        tasks = {"detection": arrays[: len(_TASK)], "origin": arrays[len(_TASK) :]}
        return {name: dict(zip(_TASK, own, strict=True)) for name, own in tasks.items() if own}
    return vector


def _from_version_1(model: Description) -> None:
    is_tuned = any(len(values) > 1 for values in model["plan"]["tuning"].values())
    model["plan"]["features"] |= {"normal_scores": False, "local_reference": False}
    model["plan"]["training"]["balance"] = []
    model["plan"]["network"]["paths"] = "network"
    for name, predictor in model["predictors"].items():
        predictor["weights"] = _named_weights(ModelName(name).base, predictor["weights"], is_tuned)
    for modality in model["recipe"]["modalities"].values():
        scaling = modality["scaling"]
        limits = {name: scaling.pop(name) for name in ("lower", "upper", "below", "above")}
        scaling["steps"] = [
            {"step": "limit", **limits},
            {"step": "transform", "transform": scaling.pop("curve"), "unit": scaling.pop("unit")},
            {"step": "standardise", "centre": scaling.pop("centre"), "scale": scaling.pop("scale")},
        ]


_MIGRATIONS: list[Callable[[Description], None]] = [_from_version_1]
FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate(model: Description, version: int) -> None:
    for migration in _MIGRATIONS[version - 1 :]:
        migration(model)
