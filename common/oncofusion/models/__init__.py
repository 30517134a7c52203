"""Models. Each file of `catalogue` is one, and a plan names it by the name of that file."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from oncofusion.models import catalogue

if TYPE_CHECKING:
    from oncofusion.features.recipe import Recipe
    from oncofusion.models.protocol import Model
    from oncofusion.plan import Plan


def model_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(catalogue.__path__)]


def build_model(name: str, plan: "Plan", recipe: "Recipe") -> "Model":
    from oncofusion.models.network import Network  # torch is slow to import
    from oncofusion.models.training.averaging import Averaged
    from oncofusion.models.training.private import Private

    model = import_module(f"{catalogue.__name__}.{name}").MODEL(plan, recipe)
    if isinstance(model, Network):
        return Private(model) if plan.privacy else Averaged(model)
    return model
