"""Accuracy and run time of the default plan, computed from the sites' own predictions.

python simulations/benchmarks/accuracy.py SITES [SITES ...] [--plan FILE] [--seeds N]
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score, roc_curve

from oncofusion.study.plan import read_plan
from oncofusion_sim.simulate import simulate, site_folders


def held_out_predictions(sites: Path, out: Path) -> pd.DataFrame:
    return pd.concat(
        pd.read_csv(path, dtype={"sample_id": str})
        .merge(pd.read_csv(sites / path.parent.name / "samples.csv", dtype={"sample_id": str}))
        .assign(site=path.parent.name)
        for path in sorted(out.glob("sites/*/predictions.csv"))
    )


def figures(rows: pd.DataFrame) -> dict[str, float]:
    cancers, controls = rows[rows.cancer == 1], rows[rows.cancer == 0]
    rates, sensitivities, _ = roc_curve(rows.cancer, rows.probability, drop_intermediate=False)
    by_site = [
        roc_auc_score(site.cancer, site.probability)
        for _, site in rows.groupby("site")
        if min(site.cancer.sum(), (1 - site.cancer).sum()) >= 5
    ]
    typed = cancers.dropna(subset="cancer_type") if "cancer_type" in rows else None
    return {
        "pooled AUROC": roc_auc_score(rows.cancer, rows.probability),
        "mean site AUROC": np.mean(by_site) if by_site else np.nan,
        "sensitivity": cancers.call.mean(),
        "specificity": 1 - controls.call.mean(),
        "off the curve": sensitivities[rates <= 0.01].max(),
        "origin top 1": np.nan if typed is None else (typed.origin_1 == typed.cancer_type).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path, nargs="+")
    parser.add_argument("--plan", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    table = []
    for sites, seed in product(arguments.sites, range(arguments.seeds)):
        with tempfile.TemporaryDirectory() as out:
            started = time.perf_counter()
            results = simulate(
                site_folders(sites), read_plan(arguments.plan, seed), Path(out)
            ).results
            seconds = time.perf_counter() - started
            for model, rows in held_out_predictions(sites, Path(out)).groupby("model"):
                inner = [run.out_of_fold_auroc for run in results.models[model].trainings]
                row = {"cohort": sites.name, "model": model, **figures(rows)}
                table.append(row | {"inner AUROC": np.mean(inner), "seconds": round(seconds)})
    means = pd.DataFrame(table).groupby(["cohort", "model"]).mean()
    print(means.to_string(float_format="{:.4f}".format))


if __name__ == "__main__":
    main()
