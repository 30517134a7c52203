"""Figures in words, shared by the report and the terminal."""

from oncofusion.stats.estimates import Estimate
from oncofusion_server.results import Results
from oncofusion_server.stages.doubts import NOTABLE_CONFOUNDING

SYNTHETIC = "These data are synthetic. The figures say nothing about real patients."
_SIGNIFICANCE = 0.05


def interval(estimate: Estimate | None, absent: str = "n/a", digits: int = 3) -> str:
    if estimate is None:
        return absent
    return f"{estimate.value:.{digits}f} ({estimate.low:.{digits}f} to {estimate.high:.{digits}f})"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def headline(results: Results) -> str:
    """What the first model of the plan can be expected to do."""
    if not results.models:
        return "This study only describes the sites. Nothing was trained."
    name, model = next(iter(results.models.items()))
    meta = model.meta["auroc"]
    pooled = model.pooled["auroc"]
    if results.plan.validation == "cross-validation":
        return (
            f"On held-out patients of the sites that it trained on, {name} has a pooled AUROC of "
            f"{interval(pooled)}. Cross-validation does not show how it does at a new site."
        )
    if results.training_sites:
        return (
            f"On patients who include those that trained it, {name} has a pooled AUROC of "
            f"{interval(pooled)}. That is too good, and says nothing about a new site."
        )
    if results.plan.validation == "external" and (meta is None or results.training_sites is None):
        measure = "a random-effects" if meta else "an"
        return (
            f"On these patients, {name} has {measure} AUROC of {interval(meta or pooled)}. That is "
            "an external validation only if none of them trained it."
        )
    if meta is None:
        return (
            "Fewer than two sites report both cancers and controls, so this study cannot say how "
            f"{name} does at a new site. Its pooled figures compare cancers and controls that "
            'different models scored: do not rely on them. Use validation = "cross-validation".'
        )
    new_site = (
        "Two sites are too few to say what to expect at a new one."
        if meta.prediction_low is None
        else f"At a new site, expect {meta.prediction_low:.3f} to {meta.prediction_high:.3f}."
    )
    return (
        f"At sites that it never trained on, {name} has a random-effects AUROC of "
        f"{interval(meta)}. {new_site}"
    )


def within_strata(results: Results) -> str:
    """Wherever age or sex alone goes notably with the label."""
    pooled = next(iter(results.models.values())).pooled if results.models else {}
    return " ".join(
        f"{name.capitalize()} alone has an AUROC of {area:.2f}. Between cancers and controls of "
        f"one site and one {stratum}, the model's is {interval(within)}."
        for name, stratum in (("age", "five-year age band"), ("sex", "sex"))
        if (area := results.confounding.get(name, 0)) >= NOTABLE_CONFOUNDING
        and (within := pooled.get(f"auroc_within_{name}"))
    )


def in_screening(results: Results) -> str:
    if not results.models:
        return ""
    pooled = next(iter(results.models.values())).pooled
    found, cleared, ppv = (
        pooled.get(metric) for metric in ("sensitivity_99", "specificity_99", "ppv")
    )
    if not (found and cleared):
        return ""
    text = (
        f"It found {found.value:.0%} of the cancers, and wrongly called {1 - cleared.value:.1%} "
        f"of the controls."
    )
    if ppv:
        text += (
            f" If {results.plan.evaluation.prevalence:.1%} of those screened had cancer, and "
            f"these rates held, {ppv.value:.0%} of positive results ({ppv.low:.0%} to "
            f"{ppv.high:.0%}) would be right."
        )
    return text


def verdict(results: Results) -> str:
    """Against the comparator that the plan names, or else the one that did best."""
    plan = results.plan
    metric = results.plan.evaluation.primary_metric
    rivals = {
        name: versus
        for name in plan.models[1:]
        if name in results.models and (versus := results.models[name].versus)
    }
    if not rivals:
        return ""
    name = plan.evaluation.comparator or min(
        rivals, key=lambda rival: getattr(rivals[rival], metric).value
    )
    gap = getattr(rivals[name], metric)
    p = rivals[name].p_holm
    outcome = (
        "is not shown to differ from"
        if p >= _SIGNIFICANCE
        else "beats"
        if gap.value > 0
        else "does worse than"
    )
    quantity = "AUROC" if metric == "auroc" else "sensitivity"
    difference = (
        f"the difference in pooled {quantity}"
        if rivals[name].measure == "pooled"
        else f"over the sites, the random-effects difference in {quantity}"
    )
    return (
        f"It {outcome} the {'planned' if plan.evaluation.comparator else 'best'} comparator, "
        f"{name}: {difference} is {interval(gap)}, with a corrected p of {p_value(p)}."
    )
