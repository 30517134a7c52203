"""Scoring a site folder with a released model."""

import logging
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.features.measurements import COVARIATES
from oncofusion.models.build import build_model
from oncofusion.models.folder import ReleasedModel, load_model
from oncofusion.storage import write_table
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.work.cores import core_pool
from oncofusion_client.work.predictions import COLUMNS, prediction_rows

log = logging.getLogger("oncofusion.predict")


def predict_folder(model_folder: Path, site: Path, out: Path) -> tuple[ReleasedModel, int]:
    """Write a row per sample and model. Returns the model, and the number of samples scored."""
    released = load_model(model_folder)
    plan, recipe = released.plan, released.recipe
    measured = [name for name in recipe.modalities if name != COVARIATES]
    cohort = read_cohort(site, labelled=False, modalities=measured)
    inputs = recipe.apply(cohort.measurements.with_covariates(plan.features.covariates))
    observed = {
        name: 1 - np.isnan(scores).mean(axis=1)
        for name, scores in zip(recipe.modalities, inputs.scores, strict=True)
        if name != COVARIATES
    }
    usable = np.any(list(observed.values()), axis=0)
    _report_gaps(released, cohort, usable, site)

    rows = []
    with core_pool() as cores:
        for model, predictor in released.predictors.items():
            predictions = cores.submit(
                predictor.predict, build_model(model, plan, recipe), recipe.origins, inputs
            ).result()
            order = np.argsort(cohort.file_position)
            for at, row in zip(order, prediction_rows(cohort, model, predictions), strict=True):
                scored = [*row[2:], int(predictions.call_95[at])]
                shares = [round(float(share[at]), 3) for share in observed.values()]
                rows.append([*row[:2], *(scored if usable[at] else [""] * len(scored)), *shares])
    out.parent.mkdir(parents=True, exist_ok=True)
    write_table(out, [*COLUMNS, "call_95", *(f"observed_{name}" for name in observed)], rows)
    return released, int(np.count_nonzero(usable))


def _report_gaps(released: ReleasedModel, cohort: Cohort, usable: np.ndarray, site: Path) -> None:
    for name, modality in released.recipe.modalities.items():
        markers, assay = modality.scaling.markers, cohort.measurements.assays.get(name)
        places = (
            assay.panel.locate(markers, modality.scaling.ppm)[0]
            if assay
            else np.full(len(markers), -1)
        )
        absent = [markers[at] for at in np.flatnonzero(places < 0)]
        if name == COVARIATES or not absent or (assay and assay.unlisted == 0):
            continue
        if assay and len(absent) == len(markers):
            raise OncoFusionError(
                f"{site / name}.csv, line 1: none of the model's markers is here. It expects "
                f"{some(markers)}, and the file has {some(assay.markers)}."
            )
        log.warning("%s: scored without %s.", site, f"{name} {some(absent)}" if assay else name)
    if not usable.all():
        log.warning(
            "%s: no prediction for %s, as none of the model's markers was measured.",
            site,
            some(cohort.sample_ids[~usable]),
        )
