"""Each model without federation: on the pooled rows, and at each site alone."""

from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from oncofusion.models.build import build_model
from oncofusion.models.names import ModelName
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.study.folds import FINAL
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.opening import SiteData
from oncofusion_client.local.cores import core_count, core_pool, use_one_core
from oncofusion_client.local.local_study import LocalStudy, study_without_a_gate
from oncofusion_server.results import Results, Twins
from oncofusion_sim.direct import out_of_fold, pooled_rows, train_directly
from oncofusion_sim.forking import worker_context
from oncofusion_sim.workers import without_main_script


def with_twins(
    results: Results, sites: Mapping[str, SiteData], recipes: dict[str, Recipe]
) -> Results:
    plan = results.plan
    context = worker_context()
    with (
        without_main_script(),
        ProcessPoolExecutor(core_count(), context, initializer=use_one_core) as workers,
    ):
        found = dict(
            zip(
                plan.models[::-1],
                workers.map(partial(_twins, plan, dict(sites), recipes), plan.models[::-1]),
                strict=True,
            )
        )
    models = {
        name: model.changed(twins=found.get(ModelName(name)))
        for name, model in results.models.items()
    }
    return results.changed(models=models)


def _twins(
    plan: Plan, sites: dict[str, SiteData], recipes: dict[str, Recipe], name: ModelName
) -> Twins:
    spec = StudySpec(id="twins", plan=plan, sites=dict.fromkeys(sites, ""))
    studies = {}
    for site in spec.folds[FINAL].training_sites:
        study = studies[site] = study_without_a_gate(
            spec, site, read_study_cohort(sites[site]), core_pool(1)
        )
        study.prepare(
            Prepare(recipes={fold: recipes[fold] for fold in study.trained | study.tested})
        )
    home, elsewhere = _alone(spec, studies, recipes[FINAL], name)
    return Twins(
        pooled_auroc=_pooled(spec, studies, recipes, name),
        alone_at_home=home,
        alone_elsewhere=elsewhere,
    )


def _pooled(
    spec: StudySpec, studies: dict[str, LocalStudy], recipes: dict[str, Recipe], name: str
) -> float:
    labels = []
    logits = []
    for fold in (fold for fold in spec.folds.values() if fold.name != FINAL):
        model = build_model(name, spec.plan, recipes[fold.name])
        rows = pooled_rows([studies[site].training_rows(fold, 1) for site in fold.training_sites])
        weights = train_directly(model, [rows], spec.random(name, fold.name))
        scores = out_of_fold(model, weights, rows)
        line = calibrate(*(Distribution.of(scores[rows.cancer == label]) for label in (1, 0)))
        for site in fold.test_sites:
            inputs, cancer = studies[site].held_out_rows(fold)
            labels.append(cancer)
            logits.append(line.apply(model.score(weights, inputs).logit.mean(axis=0)))
    return roc_auc_score(np.concatenate(labels), np.concatenate(logits))


def _alone(
    spec: StudySpec, studies: dict[str, LocalStudy], recipe: Recipe, name: str
) -> tuple[dict[str, float | None], dict[str, float | None]]:
    """Both with the consortium's preprocessing, which flatters a lone site a little."""
    rows = {site: study.training_rows(spec.folds[FINAL], 1) for site, study in studies.items()}
    usable = [
        site
        for site in rows
        if np.bincount(rows[site].cancer, minlength=2).min() >= spec.plan.minimum_group_size
    ]
    home = dict[str, float | None].fromkeys(rows)
    elsewhere = dict[str, float | None].fromkeys(rows)
    for site in usable:
        own = rows[site]
        model = build_model(name, spec.plan, recipe.changed(patients=len(set(own.patient))))
        weights = train_directly(model, [own], spec.random(name, site))
        home[site] = roc_auc_score(own.cancer, out_of_fold(model, weights, own))
        others = [rows[other] for other in usable if other != site]
        areas = [
            roc_auc_score(part.cancer, model.score(weights, part.inputs).logit.mean(axis=0))
            for part in others
        ]
        elsewhere[site] = float(np.mean(areas)) if areas else None
    return home, elsewhere
