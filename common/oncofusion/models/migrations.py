"""A stored model's description, from an earlier format version to the next."""

from collections.abc import Callable
from typing import Any

Description = dict[str, Any]


def _from_version_1(model: Description) -> None:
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
