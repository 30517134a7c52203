"""The plan's first model against each of the others, on the same patients."""

import operator
from functools import reduce

from oncofusion.protocol.exchanges.place import Comparison
from oncofusion.stats.clinical import holm
from oncofusion.stats.estimates import Effect, Tally
from oncofusion.stats.meta import paired_differences
from oncofusion.study.plan import Plan
from oncofusion_server.results import Validation, Versus

_MOVES = ("controls_cleared", "controls_called", "cancers_missed", "cancers_found")


def with_comparisons(
    models: dict[str, Validation], sites: list[dict[str, Comparison]], plan: Plan, by_site: bool
) -> dict[str, Validation]:
    """Models are compared on the headline's measure: `by_site`, where two sites allow, or pooled.

    Holm's correction runs over the comparators, and apart from them over the ablations.
    """
    found = {}
    first = next(iter(models.values()), None)
    for name, model in models.items():
        parts = [site[name] for site in sites if name in site]
        if not (
            parts and first and (own := first.pooled["auroc"]) and (other := model.pooled["auroc"])
        ):
            continue
        placed, calls, risks = (
            [_difference([getattr(part, key)[label] for part in parts]) for label in (0, 1)]
            for key in ("placements", "calls", "probabilities")
        )
        pooled = _gain(*placed).changed(value=own.value - other.value)
        auroc = (pooled.interval(), pooled.p_value())
        sensitivity = (calls[1].interval(), calls[1].p_value())
        areas = [part.auroc for part in parts if part.auroc]
        paired = by_site and len(areas) > 1
        if paired:
            auroc = paired_differences(areas)
            sensitivity = paired_differences(
                [_difference([part.calls[1]]) for part in parts if part.calls[1]]
            )
        _, p = auroc if plan.evaluation.primary_metric == "auroc" else sensitivity
        found[name] = Versus(
            measure="random effects" if paired else "pooled",
            auroc=auroc[0],
            pooled_auroc=pooled.interval(),
            sensitivity_99=sensitivity[0],
            nri=_gain(*calls).interval(),
            idi=_gain(*risks).interval(),
            p=p,
            p_holm=p,
            reclassified={
                move: sum(part.moved[at] for part in parts) for at, move in enumerate(_MOVES)
            },
        )
    for in_plan in (True, False):
        family = [name for name in found if (name in plan.models) == in_plan]
        for name, adjusted in zip(family, holm([found[name].p for name in family]), strict=True):
            found[name] = found[name].changed(p_holm=adjusted)
    return {name: model.changed(versus=found.get(name)) for name, model in models.items()}


def _difference(tallies: list[Tally | None]) -> Effect:
    total = reduce(operator.add, filter(None, tallies))
    return Effect(
        value=2 * total.mean - 1,
        variance=4 * total.variance * total.patients / (total.patients - 1),
        patients=total.patients,
    )


def _gain(controls: Effect, cancers: Effect) -> Effect:
    return Effect(
        value=cancers.value - controls.value,
        variance=cancers.variance + controls.variance,
        patients=cancers.patients,
    )
