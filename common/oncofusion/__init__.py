"""What hospitals and the coordinator both know: plan, messages, transforms, models, statistics."""

import os

# Flower reads these when it is imported, and otherwise calls home.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"

__version__ = "0.1.0"
