"""What the sites' counts and the figures themselves cast doubt on."""

from collections.abc import Mapping

from oncofusion.models import declaration_of
from oncofusion.protocol.exchanges.describe import CohortCounts
from oncofusion.stats.metrics import Metric
from oncofusion.study.plan import Plan
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.results import ModelResults
from oncofusion_server.stages.describe import Survey

NOTABLE_CONFOUNDING = 0.6  # as an AUROC
_NEARLY_SEPARATE = 0.95  # likewise. Most strata then hold one class
_CLEARLY_UNDER_99 = 0.98  # for the top of a specificity's interval
_BUILT_IN_SUBGROUPS = {"sex", "age", "allele_fraction", "coverage"}


def note_doubts(
    plan: Plan, survey: Survey, models: Mapping[str, ModelResults], findings: Findings
) -> None:
    for name, area in survey.confounding.items():
        if area >= NOTABLE_CONFOUNDING:
            subject = f"{name.capitalize()} alone has an AUROC of about {area:.2f}"
            findings.add(_confounding_kind(plan, name, survey), subject)
    for site, counts in survey.counts.items():
        if not all(counts.classes):
            _note_missing_class(plan, site, counts, findings)
    if first := models.get(plan.models[0]):
        _note_figures(plan, first, findings)


def _confounding_kind(plan: Plan, name: str, survey: Survey) -> FindingKind:
    is_balanced = name in plan.training.balance and plan.validation != "external"
    if name in ("age", "sex") and not is_balanced:
        return FindingKind.CONFOUNDING
    have_both = all(all(counts.classes) for counts in survey.counts.values())
    is_possible = have_both and survey.confounding[name] < _NEARLY_SEPARATE
    return FindingKind.CONTRASTED if is_balanced and is_possible else FindingKind.UNCONTRASTED


def _note_missing_class(plan: Plan, site: str, counts: CohortCounts, findings: Findings) -> None:
    declared = {name: declaration_of(name) for name in plan.models}
    findings.add(FindingKind.ONE_CLASS_SITE, sites=[site])
    growing = [name for name, model in declared.items() if model.grows_trees]
    findings.add(FindingKind.ONE_CLASS_TREES, markers=growing, sites=[site])
    if None in counts.classes:
        blind = [name for name, model in declared.items() if not model.learns_from_withheld]
        findings.add(FindingKind.WITHHELD_UNTRAINED, markers=blind, sites=[site])


def _note_figures(plan: Plan, model: ModelResults, findings: Findings) -> None:
    by_site = model.sites | (model.external.sites if model.external else {})
    for site, metrics in by_site.items():
        if (specificity := metrics["specificity_99"]) and specificity.high < _CLEARLY_UNDER_99:
            findings.add(FindingKind.MISSED_SPECIFICITY, plan.models[0], sites=[site])
        if (auroc := metrics["auroc"]) and auroc.high < 0.5:
            findings.add(FindingKind.BELOW_CHANCE, sites=[site])
    found = {Metric(name).attribute for name in model.pooled}
    findings.add(
        FindingKind.NO_SUBGROUP,
        markers=set(plan.evaluation.subgroups) - found - _BUILT_IN_SUBGROUPS,
    )
