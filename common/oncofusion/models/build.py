"""From a model's name, such as `svm` or `oncofusion:only=protein`, to the model."""

from typing import Any

from oncofusion.models import declaration_of, installed_models
from oncofusion.models.blend import Blend
from oncofusion.models.combinations import Chosen, Restricted, Tuned
from oncofusion.models.names import ModelName
from oncofusion.models.network import LinearNetwork, Network
from oncofusion.models.neural.averaging import Averaged
from oncofusion.models.neural.convex import Convex
from oncofusion.models.neural.kernel import KernelPath
from oncofusion.models.neural.markerwise import Additive, Markerwise
from oncofusion.models.neural.private import Private
from oncofusion.models.neural.private_linear import PrivateLinear
from oncofusion.models.protocol import Model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import Nested
from oncofusion.study.plan import Plan


def build_model(name: str, plan: Plan, recipe: Recipe) -> Model:
    name = ModelName(name)
    if name.only:
        return Restricted(recipe, name.only, lambda narrow: build_model(name.base, plan, narrow))
    declaration = declaration_of(name)
    ablated = dict(declaration.ablations[name.ablation]) if name.ablation else {}
    plan = plan.with_settings(ablated)
    paths = plan.network.paths if declaration.has_kernel_path else "network"
    if paths == "kernel":
        return KernelPath(plan, recipe)
    if paths == "additive":
        return _with_trainer(Additive(plan, recipe))
    grid = [
        _plain(name.base, plan.with_settings(changes | ablated), recipe)
        for changes in tuning_grid(name, plan)
    ]
    model = Tuned(grid) if len(grid) > 1 else grid[0]
    return Blend(model, KernelPath(plan, recipe), recipe) if paths == "both" else model


def tuned_settings(name: str, plan: Plan, weights: Nested) -> dict[str, Any]:
    """Those of the candidate that was kept, if there were several."""
    weights = weights.get("network", weights) if isinstance(weights, dict) else {}
    is_tuned = declaration_of(name).tunable and "candidate" in weights
    return tuning_grid(name, plan)[int(Chosen(**weights).candidate)] if is_tuned else {}


def tuning_grid(name: str, plan: Plan) -> list[dict[str, Any]]:
    """The settings that each of a model's candidates changes."""
    return plan.tuning.candidates() if declaration_of(name).tunable else [{}]


def _plain(name: str, plan: Plan, recipe: Recipe) -> Model:
    model = installed_models()[name].load()(plan, recipe)
    return _with_trainer(model) if isinstance(model, Network) else model


def _with_trainer(network: Network) -> Model:
    if network.plan.privacy:
        return PrivateLinear(network) if isinstance(network, Markerwise) else Private(network)
    # A plan that names another rule of aggregation means it for every network.
    by_default = network.plan.training.aggregation == "scaffold"
    return (
        Convex(network) if isinstance(network, LinearNetwork) and by_default else Averaged(network)
    )
