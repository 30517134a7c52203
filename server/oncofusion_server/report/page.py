"""`report.html`, one file that needs no network, with its figures as SVG and tables as CSV."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context

from oncofusion.privacy.words import guarantee
from oncofusion.stats.estimates import Estimate
from oncofusion.stats.metrics import Analysis
from oncofusion.storage.files import write_table
from oncofusion_server.report import figures, tables, text
from oncofusion_server.report.checklist import CHECKLIST
from oncofusion_server.report.tables import Table
from oncofusion_server.results import TIMINGS_FILE, ModelResults, Results, Timings

_MAX_SERIES = 3


@dataclass(frozen=True)
class Picture:
    title: str
    svg: bytes
    note: str = ""


Section = tuple[str, list[Table | Picture]]


def write_report(results: Results, folder: Path, genes: Mapping[str, str]) -> None:
    timings = Timings.find(folder / TIMINGS_FILE) or Timings()
    with rc_context(figures.STYLE):
        sections = [
            (title, shown)
            for title, parts in _sections(results, timings, genes)
            if (
                shown := [
                    part for part in parts if (part.svg if isinstance(part, Picture) else part.rows)
                ]
            )
        ]
    for kind in ("figures", "tables"):
        (folder / kind).mkdir(exist_ok=True)
    for part in [*(part for _, parts in sections for part in parts), CHECKLIST]:
        name = re.sub(r"[^a-z0-9]+", "-", part.title.lower()).strip("-")[:80]
        if isinstance(part, Picture):
            (folder / f"figures/{name}.svg").write_bytes(part.svg)
        else:
            write_table(folder / f"tables/{name}.csv", *part.flat())
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.tests |= {
        "picture": lambda part: isinstance(part, Picture),
        "estimate": lambda cell: isinstance(cell, Estimate),
    }
    privacy = results.plan.privacy
    page = templates.get_template("report.html.jinja").render(
        results=results,
        text=text,
        doubts=[finding for finding in results.findings if finding.is_doubt],
        actions=[finding for finding in results.findings if not finding.is_doubt],
        guarantee=privacy and guarantee(privacy.epsilon, privacy.delta),
        sections=sections,
        checklist=CHECKLIST,
    )
    (folder / "report.html").write_text(page, "utf-8")


def _sections(results: Results, timings: Timings, genes: Mapping[str, str]) -> Iterator[Section]:
    if results.models:
        yield from _performance(results, timings, genes)
    yield "The sites", [tables.site_table(results), tables.coverage_table(results)]


def _performance(results: Results, timings: Timings, genes: Mapping[str, str]) -> Iterator[Section]:
    plan = results.plan
    new_site = results.plan.validation != "cross-validation"
    models: dict[str, ModelResults] = {name: results.models[name] for name in plan.models}
    ablations = {name: model for name, model in results.models.items() if name not in models}
    name, first = next(iter(models.items()))
    rivals = sorted(
        plan.models[1:],
        key=lambda rival: ((found := models[rival].versus) and found.auroc.value) or 0,
    )
    models = {key: models[key] for key in [name, *rivals]}  # one colour each, in every figure
    leading = dict(list(models.items())[:_MAX_SERIES])
    yield (
        "Performance",
        [
            tables.model_table(models),
            tables.comparison_table("Comparisons", name, models),
            Picture("AUROC by site", figures.forest(leading, new_site)),
            tables.threshold_table(results),
            Picture("Pooled ROC curves", figures.roc(models)),
            Picture(
                "Precision and net benefit",
                figures.precision_and_benefit(models),
                "Both are at the study's own share of cancers, which is far above that in "
                "screening.",
            ),
            Picture("Calibration and training", figures.calibration_and_training(leading)),
            tables.metric_table(name, first),
        ],
    )
    if external := {key: model.external for key, model in models.items() if model.external}:
        yield (
            "The released model at external sites",
            [
                tables.model_table(external, "Models at external sites"),
                Picture("External ROC curves", figures.roc(external)),
            ],
        )
    yield (
        "Subgroups and origins",
        [
            Picture("Sensitivity by stage", figures.stages(leading)),
            tables.subgroup_table(name, first),
            Picture(
                f"Origins predicted by {name}",
                figures.confusion(first),
                "All cancers of a named type, detected or not.",
            ),
        ],
    )
    if ablations:
        by_site = new_site and first.meta["auroc"] is not None
        measure = "Random-effects AUROC" if by_site else "Pooled AUROC"
        rows = {
            key: {name: model.meta["auroc"] if by_site else model.pooled["auroc"]}
            for key, model in ({name: first} | ablations).items()
        }
        yield (
            "Ablations",
            [
                Picture("AUROC of each ablation", figures.intervals(rows, measure, 1)),
                tables.comparison_table("Comparisons with the ablations", name, ablations),
            ],
        )
    limit = first.limit_of_detection
    yield (
        "Robustness",
        [
            Picture("AUROC on degraded data", figures.robustness(leading)),
            tables.scenario_table(
                "Every model on degraded data", Analysis.ROBUSTNESS, models, "Mean site AUROC."
            ),
            Picture(
                "Dilution",
                figures.dilution(models),
                f"Held-out tumour methylation is mixed into controls', and read at a coverage of "
                f"{plan.evaluation.dilution_coverage}. "
                + (
                    f"{name} stays clearly above chance down to {limit:.1%}."
                    if limit
                    else f"{name} is not clearly above chance at 50%."
                ),
            ),
            tables.scenario_table(
                "Every model on diluted data",
                Analysis.DILUTION,
                models,
                "Mean site AUROC, by tumour fraction.",
            ),
        ],
    )
    yield "What drives the result", [*tables.marker_tables(results, genes)]
    yield (
        "Costs",
        [tables.twin_table(results), tables.timing_table(timings), tables.tuning_table(results)],
    )
