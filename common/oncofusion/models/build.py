"""From a model's name, such as `svm` or `oncofusion:only=protein`, to the model."""

from typing import Any

from oncofusion.models import declaration_of, installed_models
from oncofusion.models.combinations import Restricted, Tuned
from oncofusion.models.names import ModelName
from oncofusion.models.network import LinearNetwork, Network
from oncofusion.models.neural.averaging import Averaged
from oncofusion.models.neural.convex import Convex
from oncofusion.models.neural.private import Private
from oncofusion.models.protocol import Model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.study.plan import Plan


def build_model(name: str, plan: Plan, recipe: Recipe) -> Model:
    name = ModelName(name)
    if name.only:
        return Restricted(recipe, name.only, lambda narrow: build_model(name.base, plan, narrow))
    declaration = declaration_of(name)
    ablated = dict(declaration.ablations[name.ablation]) if name.ablation else {}
    grid = [
        _plain(name.base, plan.with_settings(changes | ablated), recipe)
        for changes in tuning_grid(name, plan)
    ]
    return Tuned(grid) if len(grid) > 1 else grid[0]


def tuning_grid(name: str, plan: Plan) -> list[dict[str, Any]]:
    """The settings that each of a model's candidates changes."""
    return plan.tuning.candidates() if declaration_of(name).tunable else [{}]


def _plain(name: str, plan: Plan, recipe: Recipe) -> Model:
    model = installed_models()[name].load()(plan, recipe)
    if not isinstance(model, Network):
        return model
    if plan.privacy:
        return Private(model)
    # A plan that names another rule of aggregation means it for every network.
    by_default = plan.training.aggregation == "scaffold"
    return Convex(model) if isinstance(model, LinearNetwork) and by_default else Averaged(model)
