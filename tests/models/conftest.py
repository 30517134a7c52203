from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from oncofusion.models.build import build_model
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.study.folds import FINAL
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.local.cores import core_pool
from oncofusion_client.local.local_study import study_without_a_gate
from oncofusion_sim.direct import pooled_rows, train_directly
from oncofusion_sim.simulate import simulate, site_folders
from oncofusion_sim.synthetic import write_consortium


def train(model, sites):
    with core_pool(1) as cores:
        return cores.submit(train_directly, model, sites, np.random.default_rng(0)).result()


@pytest.fixture(scope="session")
def federation(tmp_path_factory):
    """Four synthetic sites that train, and as many new patients again to test on."""
    root = tmp_path_factory.mktemp("federation")
    for seed, name in enumerate(("train", "test")):
        write_consortium(root / name, seed + 10)
    plan = Plan.model_validate(
        {"training": {"members": 3}, "methods": {"panel": ["TP53", "CEA", "CA-125", "OPN", "HE4"]}}
    )
    brief = Plan.model_validate(plan.model_dump() | {"models": ["single_marker"]})
    recipe = simulate(site_folders(root / "train"), brief, root).model.recipe

    def rows_of(name):
        folders = site_folders(root / name)
        spec = StudySpec(id="s", plan=plan, sites=dict.fromkeys(folders, ""))
        for site, folder in folders.items():
            cohort = read_study_cohort(folder)
            study = study_without_a_gate(spec, site, cohort, core_pool(1))
            study.prepare(Prepare(recipes=dict.fromkeys(spec.folds, recipe)))
            yield study.training_rows(
                spec.folds[FINAL], len(set(cohort.patient_ids)) / recipe.patients
            )

    sites = list(rows_of("train"))

    @cache
    def trained(name):
        model = build_model(name, plan, recipe)
        return model, train(model, sites)

    return SimpleNamespace(
        plan=plan,
        recipe=recipe,
        sites=sites,
        train=train,
        trained=trained,
        test=pooled_rows(list(rows_of("test"))),
    )
