"""Models. Each file of `catalogue` is one, and a plan names it by the name of that file.

Another package adds one through the entry point group `oncofusion.models`.
"""

import pkgutil
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from oncofusion.models import catalogue

# Their trees are grown at each site, and leave it unmasked.
GROW_TREES = ("random_forest", "xgboost", "lightgbm", "stacking", "cancerseek", "earlysignal")


@cache
def installed_models() -> dict[str, EntryPoint]:
    own = {
        module.name: EntryPoint(module.name, f"{catalogue.__name__}.{module.name}:MODEL", "")
        for module in pkgutil.iter_modules(catalogue.__path__)
    }
    return {entry.name: entry for entry in entry_points(group="oncofusion.models")} | own


def model_names() -> list[str]:
    return sorted(installed_models())
