"""A whole simulated study, secure sum included, against a plain PyTorch loop on the same cores.

The loop trains the same folds and members for the same steps, one after another, and averages the
sites' weights. It gets its inputs ready made, and neither validates nor reports.
"""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from oncofusion.models.build import build_model
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.local.cores import core_count, core_pool
from oncofusion_client.local.local_study import study_without_a_gate
from oncofusion_sim.forking import worker_context
from oncofusion_sim.simulate import simulate, site_folders
from oncofusion_sim.synthetic import write_consortium
from support.plain_torch import as_tensors, local_steps, new_model

PLAN = Plan.model_validate(
    {
        "models": ["oncofusion"],
        "training": {"rounds": 20, "patience": 20},
        "network": {"paths": "network"},
    }
)


def ready_made(
    plan: Plan, folders: dict[str, Path], recipes: dict
) -> list[tuple[int, dict[str, dict]]]:
    """For each fold and member: the number of origins, and each training site's tensors."""
    spec, rows = StudySpec(id="s", plan=plan, sites=dict.fromkeys(folders, "")), {}
    for site, folder in folders.items():
        study = study_without_a_gate(spec, site, read_study_cohort(folder), core_pool(1))
        study.prepare(Prepare(recipes=recipes))
        rows |= {(name, site): study.training_rows(spec.folds[name], 1) for name in study.trained}
    networks = {
        name: build_model("oncofusion", plan, recipe).network for name, recipe in recipes.items()
    }
    return [
        (
            len(recipes[name].origins),
            {
                site: as_tensors(networks[name], rows[name, site], member)
                for site in fold.training_sites
            },
        )
        for name, fold in spec.folds.items()
        for member in range(plan.training.members)
    ]


def plain_loop(trainings: list[tuple[int, dict[str, dict]]]) -> float:
    started = time.perf_counter()
    for origins, sites in trainings:
        copies = [
            new_model(site, origins, PLAN.network.width, PLAN.network.heads)
            for site in sites.values()
        ]
        for _ in range(PLAN.training.rounds):
            for (model, optimiser), site in zip(copies, sites.values(), strict=True):
                local_steps(
                    model, optimiser, site, PLAN.training.local_steps, PLAN.network.input_dropout
                )
            with torch.no_grad():
                for group in zip(*(model.parameters() for model, _ in copies), strict=True):
                    mean = torch.stack(group).mean(dim=0)
                    for weight in group:
                        weight.copy_(mean)
    return time.perf_counter() - started


if __name__ == "__main__":
    found = []
    with ProcessPoolExecutor(1, worker_context()) as warm:  # neither side is timed importing torch
        warm.submit(int).result()
    for scale in (1, 5):
        with tempfile.TemporaryDirectory() as scratch:
            write_consortium(Path(scratch, "data"), 0, scale)
            folders, started = site_folders(Path(scratch, "data")), time.perf_counter()
            recipes = simulate(folders, PLAN, Path(scratch)).recipes
            ours, trainings = time.perf_counter() - started, ready_made(PLAN, folders, recipes)
        trials = {}
        for threads in {1, core_count()}:  # the loop gets whichever suits it
            torch.set_num_threads(threads)
            trials[threads] = min(plain_loop(trainings[:1]) for _ in range(2))
        torch.set_num_threads(min(trials, key=trials.get))
        plain = plain_loop(trainings)
        print(f"Scale {scale}: ours {ours:.1f} s, plain {plain:.1f} s")
        found.append((round(plain / ours, 2), round(ours, 1), round(plain, 1)))
    print(
        json.dumps(
            dict(zip(("ratio", "oncofusion_seconds", "plain_seconds"), min(found), strict=True))
        )
    )
