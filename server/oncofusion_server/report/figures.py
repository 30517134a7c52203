"""The report's figures, as SVG. Each returns nothing if the study has nothing to draw."""

import io
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncofusion.stats.estimates import Estimate
from oncofusion.stats.metrics import Analysis, Metric
from oncofusion_server.results import Curves, ModelResults, Validation

Models = Mapping[str, Validation]
Line = tuple[list[float], list[float]]
_COLOURS = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#7a5195",
    "#8c6d31",
    "#555555",
]
_WIDTH = 8.6
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "oncofusion",
    "text.parse_math": False,  # a site's name may hold dollar signs
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _lines(axes: Axes, lines: Mapping[str, Line], **style: Any) -> None:
    """The first is drawn heavier, and on top."""
    for at, ((name, line), colour) in enumerate(zip(lines.items(), cycle(_COLOURS))):
        axes.plot(
            *line,
            color=colour,
            label=name,
            linewidth=1.1 if at else 2.2,
            zorder=2 if at else 3,
            **style,
        )


def _pair() -> tuple[Figure, Axes, Axes]:
    figure = Figure(figsize=(_WIDTH, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    return figure, left, right


def _svg(figure: Figure, keyed: Axes | None = None) -> bytes:
    if keyed:
        figure.legend(
            *keyed.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
        )
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return content.getvalue()


def _curves(models: Models, line: Callable[[Curves], Line]) -> dict[str, Line]:
    return {name: line(model.curves) for name, model in models.items() if model.curves}


def roc(models: Models) -> bytes:
    lines = {
        name: ([0.0, *own.false_positive_rate], [0.0, *own.sensitivity])
        for name, model in models.items()
        if (own := model.roc)
    }
    if not lines:
        return b""
    figure, whole, corner = _pair()
    for axes, reach, title in ((whole, 1, "Whole curve"), (corner, 0.1, "Specificity above 90%")):
        axes.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
        _lines(axes, lines)
        axes.set(
            xlim=(-reach / 100, reach),
            ylim=(0, 1.01),
            title=title,
            xlabel="1 - specificity",
            ylabel="Sensitivity",
        )
    corner.axvline(0.01, color="0.5", linestyle=":", linewidth=1)
    return _svg(figure, whole)


def precision_and_benefit(models: Models) -> bytes:
    if not (first := next(iter(models.values())).curves):
        return b""
    figure, left, right = _pair()
    _lines(left, _curves(models, lambda own: (own.recall, own.precision)))
    left.axhline(first.prevalence, color="0.75", linewidth=0.8)
    left.set(title="Precision and recall", xlabel="Sensitivity", ylabel="Precision", ylim=(0, 1.01))
    risks = np.array(first.risk_thresholds)
    _lines(right, _curves(models, lambda own: (own.risk_thresholds, own.net_benefit)))
    right.plot(
        risks,
        first.prevalence - (1 - first.prevalence) * risks / (1 - risks),
        "--",
        color="0.6",
        label="act on all",
    )
    right.axhline(0, color="0.75", linewidth=0.8)
    right.set(
        title="Decision curve",
        xlabel="Risk threshold",
        ylabel="Net benefit",
        ylim=(-0.05, first.prevalence * 1.05),
    )
    return _svg(figure, right)


def calibration_and_training(models: Mapping[str, ModelResults]) -> bytes:
    name, first = next(iter(models.items()))
    if not first.curves:
        return b""
    figure, left, right = _pair()
    left.plot([0, 1], [0, 1], color="0.75", linewidth=0.8)
    _lines(
        left,
        _curves(models, lambda own: (own.predicted_risk, own.observed_risk)),
        marker="o",
        markersize=3,
    )
    left.set(title="Calibration, by decile", xlabel="Predicted risk", ylabel="Share with cancer")
    for training in first.trainings:
        right.plot(training.losses, color=_COLOURS[0], linewidth=1, alpha=0.7)
    right.set(
        title=f"Training of {name}, a line per fold", xlabel="Round", ylabel="Out-of-fold loss"
    )
    right.set_visible(any(training.losses for training in first.trainings))
    return _svg(figure, left)


def intervals(
    rows: Mapping[str, Mapping[str, Estimate | None]], label: str, rule_above: int = 0
) -> bytes:
    """A row per name, and in it a series per model."""
    series = list(
        dict.fromkeys(name for row in rows.values() for name, figure in row.items() if figure)
    )
    if not series:
        return b""
    figure = Figure(
        figsize=(_WIDTH, 1 + 0.17 * len(rows) * (len(series) + 0.8)), layout="constrained"
    )
    axes = figure.subplots()
    for at, (name, colour) in enumerate(zip(series, cycle(_COLOURS))):
        offset = (at - (len(series) - 1) / 2) * 0.6 / len(series)
        drawn = [
            (place + offset, own.value, own.low, own.high)
            for place, row in enumerate(rows.values())
            if (own := row.get(name))
        ]
        places, values, lows, highs = zip(*drawn, strict=True)
        axes.hlines(places, lows, highs, colour)
        axes.plot(values, places, "o", color=colour, markersize=5, label=name)
    if rule_above:
        axes.axhline(rule_above - 0.5, color="0.75", linewidth=0.8)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel=f"{label}, with 95% interval", ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlim(right=min(1.0, axes.get_xlim()[1]))
    axes.grid(axis="x", color="0.92")
    return _svg(figure, axes if len(series) > 1 else None)


def forest(models: Models, new_site: bool) -> bytes:
    sites = next(iter(models.values())).sites
    metas = {name: model.meta["auroc"] for name, model in models.items()}
    rows: dict[str, Mapping[str, Estimate | None]] = {
        f"{site} ": {name: model.sites[site]["auroc"] for name, model in models.items()}
        for site in sites
    }
    rows |= {
        "Pooled": {name: model.pooled["auroc"] for name, model in models.items()},
        "Random effects": metas,
    }
    if new_site and any(meta and meta.prediction_low is not None for meta in metas.values()):
        rows["A new site (prediction)"] = {
            name: Estimate(value=meta.value, low=meta.prediction_low, high=meta.prediction_high)
            for name, meta in metas.items()
            if meta and meta.prediction_low is not None and meta.prediction_high is not None
        }
    return intervals(rows, "AUROC", len(sites))


def stages(models: Models) -> bytes:
    rows = {
        f"Stage {metric.level}": {name: model.pooled.get(metric) for name, model in models.items()}
        for metric in map(Metric, next(iter(models.values())).pooled)
        if (metric.measure, metric.attribute) == ("sensitivity_99", "stage")
    }
    return intervals(rows, "Pooled sensitivity at the 99% threshold")


def robustness(models: Models) -> bytes:
    own = {name: model.scenarios_of(Analysis.ROBUSTNESS) for name, model in models.items()}
    rows = {
        key: {name: found.get(key) for name, found in own.items()}
        for key in next(iter(own.values()))
    }
    return intervals(rows, "Mean site AUROC")


def dilution(models: Models) -> bytes:
    own = {
        name: found
        for name, model in models.items()
        if (found := model.scenarios_of(Analysis.DILUTION))
    }
    if not own:
        return b""
    figure = Figure(figsize=(_WIDTH, 4), layout="constrained")
    axes = figure.subplots()
    first = next(iter(own.values()))
    lines = {
        name: ([100 * float(key) for key in found], [part.value for part in found.values()])
        for name, found in own.items()
    }
    _lines(axes, lines, marker="o", markersize=3)
    percents = next(iter(lines.values()))[0]
    axes.fill_between(
        percents,
        [part.low for part in first.values()],
        [min(1, part.high) for part in first.values()],
        color=_COLOURS[0],
        alpha=0.15,
    )
    axes.axhline(0.5, color="0.75", linewidth=0.8)
    if limit := next(iter(models.values())).limit_of_detection:
        axes.axvline(100 * limit, color="0.4", linestyle=":", label="limit of detection")
    axes.set(xscale="log", xlabel="Tumour fraction (%)", ylabel="Mean site AUROC")
    axes.set_xticks(percents, [f"{percent:g}" for percent in percents])
    return _svg(figure, axes)


def confusion(model: Validation) -> bytes:
    if not (rows := list(model.confusion)):
        return b""
    columns = list(
        dict.fromkeys([*rows, *(name for row in model.confusion.values() for name in row)])
    )
    counts = np.array([[model.confusion[row].get(name, 0) for name in columns] for row in rows])
    shares = counts / counts.sum(axis=1, keepdims=True)
    figure = Figure(figsize=(_WIDTH, 1.8 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(range(len(columns)), range(len(rows)), shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts).tolist():
        axes.text(
            column,
            row,
            str(counts[row, column]),
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.55 else "black",
        )
    axes.set_xticks(
        range(len(columns)), [name or "none" for name in columns], rotation=35, ha="right"
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel="Likeliest origin", ylabel="True type", ylim=(len(rows) - 0.5, -0.5))
    return _svg(figure)
