"""A private plan's budget, before anything is spent."""

from dataclasses import dataclass

from oncofusion.privacy.accounting import divergence, epsilon_of
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.words import guarantee
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec

_NOISE_UNITS = {
    "counts": "patients per count, times the root of (modalities + 1)",
    "distributions": "patients per cell, times the root of the number of markers",
    "training": "clipped gradients, per weight and step",
}


@dataclass(frozen=True)
class Purpose:
    name: str
    releases: int
    epsilon_alone: float
    noise: float  # its standard deviation
    noise_unit: str


@dataclass(frozen=True)
class BudgetPreview:
    """Of each training site."""

    sites: int
    purposes: list[Purpose]
    epsilon: float
    guarantee: str


def preview(plan: Plan, sites: int) -> BudgetPreview:
    privacy = plan.required_privacy
    names = [f"site {number}" for number in range(sites)]
    spec = StudySpec(id="preview", plan=plan, sites=dict.fromkeys(names + plan.external_sites, ""))
    budget = site_budget(spec, names[0] if names else "")
    purposes = [
        Purpose(
            name,
            charge.count,
            epsilon_of(divergence([charge]), privacy.delta),
            charge.noise_multiplier,
            _NOISE_UNITS.get(name, "patients per cell"),
        )
        for name, charge in budget.items()
    ]
    total = epsilon_of(divergence(budget.values()), privacy.delta)
    return BudgetPreview(sites, purposes, total, guarantee(privacy.epsilon, privacy.delta))
