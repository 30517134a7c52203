"""Models. Each file of `catalogue` is one, and a plan names it by the name of that file.

Another package adds one through the entry point group `oncofusion.models`.
"""

import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from oncofusion.models import catalogue
from oncofusion.models.declaration import UNDECLARED, Declaration
from oncofusion.models.names import ModelName

BUILT_IN_AGGREGATIONS = ("scaffold", "fedavg")


@cache
def _built_in_models() -> dict[str, EntryPoint]:
    return {
        module.name: EntryPoint(module.name, f"{catalogue.__name__}.{module.name}:MODEL", "")
        for module in pkgutil.iter_modules(catalogue.__path__)
    }


@cache
def _added_models() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="oncofusion.models")}


def installed_models() -> dict[str, EntryPoint]:
    return _added_models() | _built_in_models()


def model_names() -> list[str]:
    return sorted(installed_models())


def declaration_of(name: str) -> Declaration:
    """This imports the model."""
    return getattr(installed_models()[ModelName(name).base].load(), "declaration", UNDECLARED)


@cache
def aggregation_rules() -> dict[str, EntryPoint]:
    """Each maps the sites' mean change in weights, and its state, to a step and a new state."""
    return {entry.name: entry for entry in entry_points(group="oncofusion.aggregation")}


def add_ons(models: Iterable[ModelName], aggregation: str) -> list[str]:
    """Those of a plan's parts that come from another package."""
    added = [name.base for name in models if name.base in _added_models()]
    return [*added, aggregation] if aggregation in aggregation_rules() else added


def name_clashes(models: Iterable[ModelName], aggregation: str) -> list[str]:
    """Those of a plan's parts that both OncoFusion and another package provide."""
    built_in = {*_built_in_models(), *BUILT_IN_AGGREGATIONS}
    return [name for name in add_ons(models, aggregation) if name in built_in]
