"""Test a finished model, with no training."""

from oncofusion.errors import OncoFusionError, some
from oncofusion.models.folder import ReleasedModel
from oncofusion.protocol.exchanges.describe import Description
from oncofusion.study.folds import FINAL
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.protocol import Regime
from oncofusion_server.results import ModelResults
from oncofusion_server.stages.describe import Survey, require_same_scales
from oncofusion_server.stages.prepare import prepare


def sites_that_trained(spec: StudySpec, survey: Survey, findings: Findings) -> list[str] | None:
    """Those that the coordinator knows of, and those that recognise their data in the model.

    None if the model does not say who trained it.
    """
    if not (spec.given and spec.given.trained_on):
        return None
    recognised = {name for name, site in _descriptions(survey).items() if site.trained_given_model}
    sites = sorted(recognised | (set(spec.given.training_sites) & set(spec.sites)))
    if sites and "training_sites" not in spec.plan.acknowledge:
        raise OncoFusionError(
            f"This model was fitted on patients of {some(sites)}, so a test there would be too "
            "good. Its own report has the held-out figures. Test it without them, or start again "
            "with --with-training-sites."
        )
    if sites:
        findings.add(FindingKind.TRAINING_SITES, sites=sites)
    return sites


def validate(
    consortium: Consortium, regime: Regime, model: ReleasedModel, survey: Survey, findings: Findings
) -> dict[str, ModelResults]:
    recipe = model.recipe.without_adapting() if consortium.spec.plan.privacy else model.recipe
    lineup = prepare(consortium, {FINAL: recipe}, survey, findings)
    for site, description in _descriptions(survey).items():
        require_same_scales(site, description, model.recipe)
    predictors = {
        name: model.predictors[training.model] for name, training in lineup.trainings.items()
    }
    return {
        name: ModelResults(**dict(figures), external=None, trainings=[])
        for name, figures in regime.evaluate(lineup, predictors).external.items()
    }


def _descriptions(survey: Survey) -> dict[str, Description]:
    return {name: site for name, site in survey.sites.items() if isinstance(site, Description)}
