"""The report's figures, as SVG."""

import io
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from oncofusion.stats.estimates import Estimate
from oncofusion_server.results import Validation

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "oncofusion",
    "text.parse_math": False,  # a site's name may hold dollar signs
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@rc_context(_STYLE)
def roc_figure(models: dict[str, Validation]) -> bytes:
    figure = Figure(figsize=(8.6, 4), layout="constrained")
    whole, corner = figure.subplots(1, 2)
    for axes, reach, title in ((whole, 1, "Whole curve"), (corner, 0.1, "Specificity above 90%")):
        axes.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
        for index, (name, model) in enumerate(models.items()):
            if model.roc:
                curve = ([0, *model.roc.false_positive_rate], [0, *model.roc.sensitivity])
                axes.plot(*curve, color=_COLOURS[index % len(_COLOURS)], label=name)
        axes.set(xlim=(-reach / 100, reach), ylim=(0, 1.01), title=title)
        axes.set(xlabel="1 - specificity", ylabel="Sensitivity")
    corner.axvline(0.01, color="0.5", linestyle=":", linewidth=1)
    whole.legend(loc="lower right", frameon=False)
    return _svg(figure)


@rc_context(_STYLE)
def forest_figure(models: dict[str, Validation], new_site: bool) -> bytes:
    rows: list[tuple[str, list[Estimate | None]]] = [
        (site, [model.sites[site]["auroc"] for model in models.values()])
        for site in next(iter(models.values())).sites
    ]
    sites = len(rows)
    metas = [model.meta["auroc"] for model in models.values()]
    rows += [("Pooled", [model.pooled["auroc"] for model in models.values()])]
    rows += [("Random effects", [*metas])]
    if new_site:
        predicted = [
            Estimate(value=meta.value, low=meta.prediction_low, high=meta.prediction_high)
            if meta
            else None
            for meta in metas
        ]
        rows += [("A new site (prediction)", predicted)]
    figure = Figure(figsize=(8.6, 1 + 0.21 * len(rows) * (len(models) + 0.3)), layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(models):
        colour, label = _COLOURS[index % len(_COLOURS)], name
        offset = (index - (len(models) - 1) / 2) * 0.6 / len(models)
        for row, (_, estimates) in enumerate(rows):
            if estimate := estimates[index]:
                axes.hlines(row + offset, estimate.low, estimate.high, colour, label=label)
                axes.plot(estimate.value, row + offset, "o" if row < sites else "D", color=colour)
                label = ""
    axes.axhline(sites - 0.5, color="0.75", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [name for name, _ in rows])
    axes.set(xlabel="AUROC, with 95% interval", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlim(right=min(1.0, axes.get_xlim()[1]))
    axes.grid(axis="x", color="0.92")
    figure.legend(loc="outside upper right", ncols=len(models), frameon=False)
    return _svg(figure)


def _svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return content.getvalue()
