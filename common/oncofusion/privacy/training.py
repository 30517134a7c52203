"""Private models, with steps that suit their noise."""

import math

from oncofusion.models.build import build_model
from oncofusion.models.neural.private import Private
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import Budget, Purpose
from oncofusion.study.plan import Plan


def private_model(name: str, plan: Plan, recipe: Recipe, noise_per_step: float = 0) -> Private:
    """`noise_per_step` is that of a weight's mean gradient."""
    model = build_model(name, plan, recipe)
    if not isinstance(model, Private):
        raise TypeError(f"{name} declares that privacy covers it, but it is no network")
    return type(model)(model.network, noise_per_step / math.sqrt(model.rounds))


def own_model(name: str, plan: Plan, recipe: Recipe, budget: Budget) -> Private:
    """For a site that trains alone."""
    noise = budget[Purpose.OWN_MODEL].noise_multiplier / recipe.patients
    return private_model(name, plan, recipe, noise)
