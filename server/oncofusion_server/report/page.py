"""`report.html`: one file that needs no network."""

import base64
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from oncofusion.privacy.words import guarantee
from oncofusion_server.report.figures import forest_figure, roc_figure
from oncofusion_server.report.text import SYNTHETIC, headline, interval
from oncofusion_server.results import METRICS, Results, Validation


def render_report(results: Results) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["interval"] = interval
    new_site = results.plan.validation == "leave-one-site-out"
    title = "Each site held out in turn" if new_site else "Cross-validation within sites"
    sections = [_section(title, results.models, new_site)]
    external = {name: model.external for name, model in results.models.items() if model.external}
    if external:
        sections.append(_section("The released model at external sites", external, True))
    return templates.get_template("report.html.jinja").render(
        results=results,
        headline=headline(results),
        synthetic=SYNTHETIC,
        guarantee=(privacy := results.plan.privacy) and guarantee(privacy.epsilon, privacy.delta),
        metrics=METRICS,
        sections=sections,
        plan=results.plan.model_dump_json(indent=2),
    )


def _section(title: str, scopes: Mapping[str, Validation], new_site: bool) -> dict[str, object]:
    models = dict(scopes)
    first = next(iter(models.values()))
    drawable = first.roc is not None
    return {
        "title": title,
        "models": models,
        "first": first,
        "subgroups": [
            (metric, *metric.split("/", 2)[1:]) for metric in first.pooled if "/" in metric
        ],
        "roc": _encoded(roc_figure(models)) if drawable else "",
        "forest": _encoded(forest_figure(models, new_site)) if drawable else "",
    }


def _encoded(svg: bytes) -> str:
    return base64.b64encode(svg).decode()
