"""The report's tables, for the page and as CSV."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from oncofusion.stats.calibration import controls_for_threshold
from oncofusion.stats.estimates import Estimate
from oncofusion.stats.metrics import METRICS, Analysis, Metric, Scenario
from oncofusion_server.report.text import p_value
from oncofusion_server.results import Results, Timings, Validation

Cell = str | int | float | Estimate | None
_MAIN = ("auroc", "sensitivity_99", "specificity_99", "origin_top1")
_TOP_MARKERS = 15


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def flat(self) -> tuple[list[str], list[list[object]]]:
        """Each estimate as three columns of numbers."""
        split = [
            any(isinstance(row[at], Estimate) for row in self.rows)
            for at in range(len(self.header))
        ]
        header = [
            name + end
            for name, wide in zip(self.header, split, strict=True)
            for end in ("", " low", " high")[: 1 + 2 * wide]
        ]
        return header, [
            [part for cell, wide in zip(row, split, strict=True) for part in _parts(cell, wide)]
            for row in self.rows
        ]


def _parts(cell: Cell, wide: bool) -> Sequence[object]:
    if isinstance(cell, Estimate):
        return cell.value, cell.low, cell.high
    return (cell, None, None) if wide else (cell,)


def model_table(models: Mapping[str, Validation], title: str = "Models") -> Table:
    return Table(
        title,
        [
            "Model",
            "AUROC, random effects",
            "AUROC, pooled",
            "Sensitivity",
            "Specificity",
            "Origin, top 1",
        ],
        [
            [name, model.meta["auroc"], *(model.pooled[metric] for metric in _MAIN)]
            for name, model in models.items()
        ],
        "A pooled figure treats all held-out patients as one group, so it mixes the sites' case "
        "mixes and the folds' models. A random-effects figure summarises the sites' own figures. "
        "Sensitivity and specificity are pooled, at the threshold that gave 99% specificity at "
        "the training sites.",
    )


def metric_table(name: str, model: Validation) -> Table:
    rows: list[list[Cell]] = [
        [measure.label, model.pooled[metric], model.meta[metric]]
        for metric, measure in METRICS.items()
        if model.pooled[metric]
    ]
    curves = model.curves
    note = (
        f"Hosmer-Lemeshow: {curves.hosmer_lemeshow:.1f}, p {p_value(curves.hosmer_lemeshow_p)}."
        if curves
        else ""
    )
    return Table(f"All figures of {name}", ["Metric", "Pooled", "Random effects"], rows, note)


def comparison_table(title: str, first: str, models: Mapping[str, Validation]) -> Table:
    pooled = all(model.versus.measure == "pooled" for model in models.values() if model.versus)
    method = (
        "Gains are on the pooled patients, by paired DeLong for AUROC."
        if pooled
        else "Gains are random-effects means of the sites' own paired differences."
    )
    return Table(
        title,
        [
            "Against",
            "AUROC gain",
            "Sensitivity gain",
            "p, corrected",
            "NRI",
            "IDI",
            "Cancers found / missed",
            "Controls cleared / called",
        ],
        [
            [
                name,
                found.auroc,
                found.sensitivity_99,
                p_value(found.p_holm),
                found.nri,
                found.idi,
                "{cancers_found} / {cancers_missed}".format_map(found.reclassified),
                "{controls_cleared} / {controls_called}".format_map(found.reclassified),
            ]
            for name, model in models.items()
            if (found := model.versus)
        ],
        f"Each is {first} minus the other. {method} The p value is for the plan's primary metric, "
        "with Holm's correction. NRI and IDI are pooled. NRI and the last two columns count the "
        f"calls at the 99% threshold that change on moving to {first}.",
    )


def site_table(results: Results) -> Table:
    model = next(iter(results.models.values()), None)
    figures = (model.sites | (model.external.sites if model.external else {})) if model else {}
    return Table(
        "Sites",
        ["Site", "Cancers", "Controls", "Excluded", "AUROC", "Sensitivity", "Specificity"],
        [
            [
                site + " (external)" * (site in results.plan.external_sites),
                cohort_counts.cancers,
                cohort_counts.controls,
                cohort_counts.excluded,
                *(figures.get(site, {}).get(metric) for metric in _MAIN[:3]),
            ]
            for site, cohort_counts in results.sites.items()
        ],
        f"A dash is a group of fewer than {results.plan.minimum_group_size} patients, which a "
        f"site withholds, or a figure that needs one. Patients are excluded by the plan's "
        f"inclusion rules.",
    )


def threshold_table(results: Results) -> Table:
    name, model = next(iter(results.models.items()))
    target = results.plan.evaluation.specificity
    shipped = "target" if target else "99"
    metrics = [f"{rate}_{at}" for at in (shipped, "own") for rate in ("specificity", "sensitivity")]
    sites = model.sites | (model.external.sites if model.external else {})
    rows: list[list[Cell]] = [
        [site, results.sites[site].controls, *map(figures.get, metrics)]
        for site, figures in sites.items()
    ]
    on_average, surely = controls_for_threshold(target or 0.99)
    return Table(
        f"Thresholds for {100 * (target or 0.99):g}% specificity, for {name}",
        [
            "Site",
            "Controls",
            "Shipped: specificity",
            "Shipped: sensitivity",
            "Own: specificity",
            "Own: sensitivity",
        ],
        rows if any(figures.get("specificity_own") for figures in sites.values()) else [],
        "The shipped threshold comes from the training sites. A site's own is from its controls, "
        f"leaving out the patient who is called, and needs 30 of them. It takes {on_average:,} "
        f"controls to observe that threshold, and {surely:,} for it to hold 19 times in 20. With "
        "fewer, it is extrapolated.",
    )


def coverage_table(results: Results) -> Table:
    return Table(
        "Markers",
        [
            "Site",
            "Modality",
            "Patients",
            "Markers",
            "Shared by all sites",
            "Share of values missing",
        ],
        [
            [site, name, *dict(part).values()]
            for site, own in results.coverage.items()
            for name, part in own.items()
        ],
    )


def subgroup_table(name: str, model: Validation) -> Table:
    rows: list[list[Cell]] = []
    groups = {(metric.attribute, metric.level) for metric in map(Metric, model.pooled)}
    for attribute, level in sorted(groups - {("", "")}):
        found = Metric.within("sensitivity_99", attribute, level)
        cleared = Metric.within("specificity_99", attribute, level)
        lacking = sorted({*model.omitted.get(found, []), *model.omitted.get(cleared, [])})
        label = f"{attribute}: {level}".replace("_", " ")
        counts = (
            model.patients.get(found),
            model.pooled.get(found),
            model.patients.get(cleared),
            model.pooled.get(cleared),
        )
        rows.append([label[0].upper() + label[1:], *counts, ", ".join(lacking)])
    return Table(
        f"Subgroups, for {name}",
        ["Group", "Cancers", "Sensitivity", "Controls", "Specificity", "Absent or withheld at"],
        rows,
    )


def scenario_table(
    title: str, kind: Analysis, models: Mapping[str, Validation], note: str
) -> Table:
    own = {name: found for name, model in models.items() if (found := model.scenarios_of(kind))}
    columns = list(next(iter(own.values()), {}))
    return Table(
        title,
        ["Model", *columns],
        [
            [name, *(found[key].value if key in found else None for key in columns)]
            for name, found in own.items()
        ],
        note,
    )


def marker_tables(results: Results, genes: Mapping[str, str]) -> Iterator[Table]:
    def named(marker: str) -> str:
        return f"{marker} ({genes[marker]})" if marker in genes else marker

    name, first = next(iter(results.models.items()))
    yield Table(
        f"What each modality adds to {name}",
        ["Modality", "Share of the AUROC above 0.5"],
        [*first.scenarios_of(Analysis.SHAPLEY).items()],
        "Exact Shapley values over the modalities, as means over sites.",
    )
    drops = {
        scenario.shuffled: drop
        for key, drop in first.scenarios.items()
        if (scenario := Scenario(key)).analysis is Analysis.PERMUTATION
    }
    top = sorted(drops, key=lambda shuffled: -drops[shuffled].value)[:_TOP_MARKERS]
    yield Table(
        f"Top markers of {name}",
        ["Modality", "Marker", "AUROC lost when it is shuffled"],
        [[modality, named(marker), drops[modality, marker]] for modality, marker in top],
    )
    yield Table(
        "Top markers of the other methods",
        ["Model", "By its own ranking"],
        [
            [key, "; ".join(map(named, model.top_markers[:8]))]
            for key, model in results.models.items()
            if model.top_markers
        ],
    )


def twin_table(results: Results) -> Table:
    def mean(values: Iterable[Estimate | float | None]) -> float | None:
        known = [
            value.value if isinstance(value, Estimate) else value
            for value in values
            if value is not None
        ]
        return sum(known) / len(known) if known else None

    return Table(
        "What federation costs and gains (simulation only)",
        [
            "Model",
            "Federated: pooled AUROC",
            "Trained on pooled rows",
            "Federated: mean site AUROC",
            "Site alone, at home",
            "Site alone, elsewhere",
        ],
        [
            [
                name,
                mean([model.pooled["auroc"]]),
                twins.pooled_auroc,
                mean(site["auroc"] for site in model.sites.values()),
                mean(twins.alone_at_home.values()),
                mean(twins.alone_elsewhere.values()),
            ]
            for name, model in results.models.items()
            if (twins := model.twins)
        ],
        "Real hospitals could not pool their rows. A site alone is cross-validated on its own "
        "patients, and then tested at the other sites.",
    )


def timing_table(timings: Timings) -> Table:
    rows = [[name, f"{time:g}"] for name, time in timings.scoring_microseconds.items()]
    return Table("Scoring time", ["Model", "Microseconds a sample"], rows)


def tuning_table(results: Results) -> Table:
    trainings = results.models["oncofusion"].trainings if "oncofusion" in results.models else []
    rows = [
        [
            ", ".join(item.held_out_sites) or item.held_out_part or "none",
            ", ".join(f"{key} {value:g}" for key, value in item.tuned.items()),
        ]
        for item in trainings
        if item.tuned
    ]
    return Table("Settings chosen inside the training sites", ["Held out", "Choice"], rows)
