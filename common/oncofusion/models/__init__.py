"""Models. Each file of `catalogue` is one, and a plan names it by the name of that file.

Another package adds one through the entry point group `oncofusion.models`.
"""

import pkgutil
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from oncofusion.models import catalogue

# Their trees are grown at each site, and leave it unmasked.
GROW_TREES = ("random_forest", "xgboost", "lightgbm", "stacking", "cancerseek", "earlysignal")
SUM_BY_CLASS = ("cancerseek", "naive_bayes", "a1de", "a2de", "cdai", "radmc")


@cache
def installed_models() -> dict[str, EntryPoint]:
    own = {
        module.name: EntryPoint(module.name, f"{catalogue.__name__}.{module.name}:MODEL", "")
        for module in pkgutil.iter_modules(catalogue.__path__)
    }
    return {entry.name: entry for entry in entry_points(group="oncofusion.models")} | own


def model_names() -> list[str]:
    return sorted(installed_models())


@cache
def aggregation_rules() -> dict[str, EntryPoint]:
    """Each maps the sites' mean change in weights, and its state, to a step and a new state."""
    return {entry.name: entry for entry in entry_points(group="oncofusion.aggregation")}


def add_ons(models: list[str], aggregation: str) -> list[str]:
    """Those of a plan's parts that come from another package."""
    installed = (installed_models()[name.partition(":")[0]] for name in models)
    return [entry.name for entry in installed if entry.group] + [aggregation] * (
        aggregation in aggregation_rules()
    )
