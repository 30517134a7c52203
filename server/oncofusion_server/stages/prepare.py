"""Give each site the recipes of its folds."""

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import COVARIATES
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.prepare import PREPARE, Prepare
from oncofusion.study.folds import FINAL, Fold
from oncofusion.study.lineup import Lineup
from oncofusion.study.plan import MAX_ABLATED_MODALITIES
from oncofusion_server.consortium import Consortium
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.stages.describe import Described, Survey


def prepare(
    consortium: Consortium, recipes: dict[str, Recipe], survey: Survey, findings: Findings
) -> Lineup:
    """Returns the study's trainings, which depend on the modalities that were agreed."""
    folds = consortium.spec.folds
    for name, fold in folds.items():
        _check_markers(fold, recipes[name], survey.sites, findings)
    modalities = list(recipes[FINAL].modalities)
    ablated = modalities if len(modalities) <= MAX_ABLATED_MODALITIES else []
    requests = {
        site: Prepare(
            recipes={
                name: recipes[name]
                for name, fold in folds.items()
                if site in fold.training_sites + fold.test_sites
            },
            modalities=ablated,
            sole_holders=survey.sole_holders,
        )
        for site in consortium.sites_asked(PREPARE)
    }
    consortium.ask(PREPARE, requests)
    return Lineup(consortium.spec, ablated)


def _check_markers(fold: Fold, recipe: Recipe, sites: Described, findings: Findings) -> None:
    for site in sorted({*fold.training_sites, *fold.test_sites}):
        shared = False
        for name, modality in recipe.modalities.items():
            if name == COVARIATES:
                continue
            summary = sites[site].assays.get(name)
            markers = modality.scaling.markers
            places = Panel(summary.markers if summary else []).locate(
                markers, modality.scaling.ppm
            )[0]
            absent = [markers[at] for at in np.flatnonzero(places < 0)]
            absent = [] if summary and summary.unlisted_are_zero else absent
            shared |= len(absent) < len(markers)
            if summary:
                findings.add(FindingKind.ABSENT_MARKERS, name, absent, [site])
            else:
                findings.add(FindingKind.ABSENT_MODALITY, name, sites=[site])
        if not shared:
            name, modality = next(iter(recipe.modalities.items()))
            raise OncoFusionError(
                f"Site {site!r} has none of the markers of the fold {fold.name!r}, such as "
                f"{some(modality.scaling.markers, 3)} in {name}.csv. Markers match by name."
            )
