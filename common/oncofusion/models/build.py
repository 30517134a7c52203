"""From a model's name, such as `svm` or `oncofusion:only=protein`, to the model."""

from oncofusion.models import installed_models
from oncofusion.models.combinations import Restricted, Tuned
from oncofusion.models.network import LinearNetwork, Network
from oncofusion.models.neural.averaging import Averaged
from oncofusion.models.neural.convex import Convex
from oncofusion.models.neural.private import Private
from oncofusion.models.protocol import Model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.study.plan import ABLATIONS, Plan


def build_model(name: str, plan: Plan, recipe: Recipe) -> Model:
    base, _, variant = name.partition(":")
    if variant.startswith("only="):
        modalities = variant.removeprefix("only=").split("+")
        return Restricted(recipe, modalities, lambda narrow: build_model(base, plan, narrow))
    if base != "oncofusion":
        return _plain(base, plan, recipe)
    ablated = ABLATIONS[variant] if variant else {}
    grid = [
        _plain(base, plan.changed(changes | ablated), recipe)
        for changes in plan.tuning.candidates()
    ]
    return Tuned(grid) if len(grid) > 1 else grid[0]


def _plain(name: str, plan: Plan, recipe: Recipe) -> Model:
    model = installed_models()[name].load()(plan, recipe)
    if not isinstance(model, Network):
        return model
    if plan.privacy:
        return Private(model)
    # A plan that names another rule of aggregation means it for every network.
    by_default = plan.training.aggregation == "scaffold"
    return Convex(model) if isinstance(model, LinearNetwork) and by_default else Averaged(model)
