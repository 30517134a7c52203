"""OncoFusion's Python API. Its modules hold what hospitals and the coordinator both know."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Flower reads these when it is imported, and otherwise calls home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

__version__ = "0.2.0"
__all__ = [
    "OncoFusionClassifier",
    "OncoFusionError",
    "Simulation",
    "TrainedModel",
    "load_model",
    "simulate",
]

if TYPE_CHECKING:
    from oncofusion.errors import OncoFusionError
    from oncofusion_client.use.trained import TrainedModel, load_model
    from oncofusion_sim.estimator import OncoFusionClassifier
    from oncofusion_sim.notebook import Simulation, simulate
else:
    # Loaded on first use, so that `oncofusion --help` does not wait for torch.
    _HOMES = {
        "OncoFusionClassifier": "oncofusion_sim.estimator",
        "OncoFusionError": "oncofusion.errors",
        "Simulation": "oncofusion_sim.notebook",
        "TrainedModel": "oncofusion_client.use.trained",
        "load_model": "oncofusion_client.use.trained",
        "simulate": "oncofusion_sim.notebook",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'oncofusion' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
