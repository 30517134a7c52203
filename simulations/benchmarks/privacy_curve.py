"""Held-out accuracy against a study's total epsilon, from the sites' own predictions.

python simulations/benchmarks/privacy_curve.py SITES [EPSILON ...] [--runs N] [--plan FILE]
"""

import argparse
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from accuracy import figures, held_out_predictions
from oncofusion.study.plan import Plan
from oncofusion_sim.simulate import simulate, site_folders


def one_run(sites: Path, plan: Plan) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        results = simulate(site_folders(sites), plan, Path(out)).results
        exact = figures(held_out_predictions(sites, Path(out)))
    reported = results.models[plan.models[0]].pooled["auroc"]
    error = abs(reported.value - exact["pooled AUROC"]) if reported else np.nan
    kept = ("pooled AUROC", "mean site AUROC", "sensitivity", "specificity")
    return {name: exact[name] for name in kept} | {"error of the reported AUROC": error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path)
    parser.add_argument("epsilons", type=float, nargs="*", default=[1, 3, 8])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--plan", type=Path)
    arguments = parser.parse_args()
    stated = tomllib.loads(arguments.plan.read_text()) if arguments.plan else {}
    table = {}
    for epsilon in arguments.epsilons:
        privacy = stated.get("privacy", {}) | {"epsilon": epsilon}
        plan = Plan.model_validate(stated | {"privacy": privacy})
        runs = pd.DataFrame(one_run(arguments.sites, plan) for _ in range(arguments.runs))
        table[epsilon] = {**runs.mean(), "lowest specificity": runs.specificity.min()}
    print(pd.DataFrame(table).T.rename_axis("epsilon").to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
