"""A private plan's budget, before anything is spent."""

import typer

from oncofusion.privacy.accounting import divergence, epsilon_of
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.words import guarantee
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion.terminal import print_table

_NOISE_UNITS = {
    "counts": "patients per count, times the root of (modalities + 1)",
    "distributions": "patients per cell, times the root of the number of markers",
    "training": "clipped gradients, per weight and step",
}


def print_budget(plan: Plan, sites: int) -> None:
    privacy, names = plan.required_privacy, [f"site {number}" for number in range(sites)]
    spec = StudySpec(id="preview", plan=plan, sites=dict.fromkeys(names + plan.external_sites, ""))
    budget = site_budget(spec, names[0] if names else "")
    rows = [
        (
            purpose,
            charge.count,
            f"{epsilon_of(divergence([charge]), privacy.delta):.2f}",
            f"{charge.noise_multiplier:.1f} {_NOISE_UNITS.get(purpose, 'patients per cell')}",
        )
        for purpose, charge in budget.items()
    ]
    print_table(("Purpose", "Releases", "Epsilon alone", "Standard deviation of the noise"), rows)
    total = epsilon_of(divergence(budget.values()), privacy.delta)
    typer.echo(f"\nTogether, at each of {sites} training sites: epsilon {total:.3f}.")
    typer.echo(guarantee(privacy.epsilon, privacy.delta))
