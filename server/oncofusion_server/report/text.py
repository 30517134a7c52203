"""Figures in words, shared by the report and the terminal."""

from oncofusion.stats.estimates import Estimate
from oncofusion_server.results import Results

SYNTHETIC = "These data are synthetic. The figures say nothing about real patients."


def interval(estimate: Estimate | None, absent: str = "n/a") -> str:
    if estimate is None:
        return absent
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def headline(results: Results) -> str:
    """What the first model of the plan can be expected to do."""
    name, model = next(iter(results.models.items()))
    meta, pooled = model.meta["auroc"], model.pooled["auroc"]
    if results.plan.validation == "cross-validation":
        return (
            f"On held-out patients of the sites that it trained on, {name} has a pooled AUROC of "
            f"{interval(pooled)}. Cross-validation does not show how it does at a new site."
        )
    if meta is None:
        return (
            "Fewer than two sites report both cancers and controls, so this study cannot say how "
            f"{name} does at a new site. Its pooled figures compare cancers and controls that "
            'different models scored: do not rely on them. Use validation = "cross-validation".'
        )
    return (
        f"At sites that it never trained on, {name} has a random-effects AUROC of "
        f"{interval(meta)}. At a new site, expect {meta.prediction_low:.3f} to "
        f"{meta.prediction_high:.3f}."
    )
