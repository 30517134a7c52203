"""OncoFusion's Python API. Its modules hold what hospitals and the coordinator both know."""

import os

# Loaded on first use, so that `oncofusion --help` does not wait for torch.
lazy from oncofusion.errors import OncoFusionError
lazy from oncofusion_client.use.trained import TrainedModel, load_model
lazy from oncofusion_sim.estimator import OncoFusionClassifier
lazy from oncofusion_sim.notebook import Simulation, simulate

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
