"""What hospitals and the coordinator both know: plan, messages, transforms, models, statistics."""

import os
from importlib.metadata import entry_points
from typing import Any

# Flower reads these when it is imported, and otherwise calls home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    """`simulate`, `load_model` and `OncoFusionClassifier`, from the packages that provide them."""
    for entry in entry_points(group="oncofusion.api", name=name):
        return entry.load()
    raise AttributeError(f"module 'oncofusion' has no attribute {name!r}")
