"""Held-out AUROC against a study's total epsilon, as the mean of five runs.

python simulations/benchmarks/privacy_curve.py SITES [EPSILON ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from accuracy import held_out_predictions
from oncofusion.study.plan import Plan
from oncofusion_sim.simulate import simulate, site_folders

if __name__ == "__main__":
    sites = Path(sys.argv[1])
    for epsilon in map(float, sys.argv[2:] or (1, 2, 3, 5, 8)):
        runs = []
        for _ in range(5):
            plan = Plan.model_validate({"models": ["oncofusion"], "privacy": {"epsilon": epsilon}})
            with tempfile.TemporaryDirectory() as out:
                pooled = (
                    simulate(site_folders(sites), plan, Path(out))
                    .results.models["oncofusion"]
                    .pooled
                )
                rows = held_out_predictions(sites, Path(out))
            exact, calls = (
                roc_auc_score(rows.cancer, rows.probability),
                rows.groupby("cancer").call.mean(),
            )
            error = abs(pooled["auroc"].value - exact) if pooled["auroc"] else np.nan
            runs.append((exact, error, calls[1], 1 - calls[0]))
        auroc, _, sensitivity, specificity = np.mean(runs, axis=0)
        print(
            f"epsilon {epsilon:g}: AUROC {auroc:.3f}, "
            f"reported within {np.max(runs, axis=0)[1]:.3f}, "
            f"calls' sensitivity {sensitivity:.3f} and specificity {specificity:.3f}"
        )
