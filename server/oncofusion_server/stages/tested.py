"""The released model uses only markers that some held-out figure has tested."""

from itertools import compress

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import COVARIATES
from oncofusion.preprocessing.names import Panel
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.protocol.exchanges.class_sums import DraftRecipe
from oncofusion.protocol.exchanges.describe import AssaySummary, NoisedAssay
from oncofusion.record import Array
from oncofusion.study.folds import FINAL, Fold
from oncofusion.study.spec import StudySpec
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.stages.describe import Described, measured_markers


def only_what_is_tested(
    draft: DraftRecipe, fold: Fold, spec: StudySpec, sites: Described, findings: Findings
) -> DraftRecipe:
    """A marker is tested if a held-out site has it, and so does a site that trains in that fold.

    Other folds keep all their markers, or a held-out site would shape its own.
    """
    if fold.name != FINAL or spec.plan.validation != "leave-one-site-out":
        return draft
    held_out = [other.test_sites for other in spec.folds.values() if other.name != FINAL]
    scalings = {}
    for name, scaling in draft.scalings.items():
        holding = [
            np.any([_holds(sites[site].assays.get(name), scaling) for site in group], axis=0)
            for group in held_out
        ]
        tested = (np.sum(holding, axis=0) > 1) | (name == COVARIATES)
        untested = list(compress(scaling.markers, ~tested))
        if "untested_modality" in spec.plan.acknowledge:
            findings.add(FindingKind.UNTESTED_MODALITY, name, untested)
            scalings[name] = scaling
            continue
        findings.add(FindingKind.UNTESTED_LEFT_OUT, name, untested)
        if tested.any():
            scalings[name] = scaling.subset(np.flatnonzero(tested))
    if not set(scalings) - {COVARIATES}:
        raise OncoFusionError(
            "No marker is measured both at a held-out site and at the sites that train for it. "
            "Do the sites name their files and columns alike?"
        )
    quality = {name: rules for name, rules in draft.quality.items() if name in scalings}
    return DraftRecipe(scalings=scalings, quality=quality, patients=draft.patients)


def _holds(assay: AssaySummary | NoisedAssay | None, scaling: Scaling) -> Array:
    if assay is None or assay.unlisted_are_zero:
        return np.full(len(scaling.markers), assay is not None)
    places = Panel(assay.markers).locate(scaling.markers, scaling.ppm)[0]
    if isinstance(assay, NoisedAssay):
        return places >= 0
    return (places >= 0) & measured_markers(assay)[places]
