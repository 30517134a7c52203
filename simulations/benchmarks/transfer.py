"""The development suite: accuracy at held-out sites, beside library models on the pooled rows.

python simulations/benchmarks/transfer.py COHORTS [NAME ...] [--seeds N] [--plan FILE] [--keep DIR]

The library models train on the other sites' rows, as log standard scores under common detection
limits. With --keep, finished runs are stored, and a second call only adds what is missing.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from xgboost import XGBClassifier

from accuracy import held_out_predictions
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.measurements import ABOVE, BELOW
from oncofusion.study.plan import Plan, read_plan
from oncofusion_client.data.folder import read_cohort
from oncofusion_sim.simulate import simulate, site_folders

# Each cohort, and what is true of it that a plan must acknowledge.
SUITE = {
    "cancerseek": [],
    "ccga": [],
    "delfi": [],
    "heart": [],
    "crc-fit": [],
    "crc-metagenome": [],
    "prostate-picai": [],
    "prostate-expression": ["two_labels"],
    "breast-er": ["restated_label"],
    "nsclc-radiomics": [],
}
LIBRARY = {
    "library logistic": lambda: LogisticRegressionCV(max_iter=1000, cv=3, scoring="neg_log_loss"),
    "library svm": SVC,
    "library forest": lambda: RandomForestClassifier(300, random_state=0, n_jobs=-1),
    "library xgboost": lambda: XGBClassifier(n_estimators=200, max_depth=3, learning_rate=0.05),
}
_LEAST_CLASS = 5  # for a site's AUROC
_LEAST_CONTROLS = 30  # for a site's rate of false positives


def federated(sites: Path, plan: Plan) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        simulate(site_folders(sites), plan, Path(out))
        return held_out_predictions(sites, Path(out))


def standard_scores(cohorts: list, trains: np.ndarray) -> np.ndarray:
    tables = []
    for name, first in cohorts[0].measurements.assays.items():
        columns = [own.measurements.assays[name].columns(first.markers) for own in cohorts]
        values, censoring = (np.vstack(part) for part in zip(*columns, strict=True))
        lower = values[trains].max(axis=0, where=censoring[trains] == BELOW, initial=-np.inf)
        upper = values[trains].min(axis=0, where=censoring[trains] == ABOVE, initial=np.inf)
        values = np.where((censoring == BELOW) & np.isfinite(lower), lower, values)
        table = pd.DataFrame(values.clip(lower, upper), dtype=float)
        if kind_of(name).name != "clinical":
            positive = table.columns[(table[trains].min() >= 0) & (table[trains].max() > 0)]
            floors = table[positive][trains].where(lambda own: own > 0).quantile(0.05)
            table[positive] = np.arcsinh(table[positive] / floors)
        tables.append(((table - table[trains].mean()) / table[trains].std()).clip(-6, 6).fillna(0))
    return np.hstack(tables)


def pooled(sites: Path) -> pd.DataFrame:
    """Thresholds and Platt scaling come from out-of-fold scores, as the product's do."""
    cohorts = {site: read_cohort(folder) for site, folder in site_folders(sites).items()}
    site_of = np.concatenate([[site] * len(own) for site, own in cohorts.items()])
    cancer = np.concatenate([own.cancer for own in cohorts.values()])
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    rows = []
    for site in cohorts:
        trains = site_of != site
        table = standard_scores(list(cohorts.values()), trains)
        for name, build in LIBRARY.items():
            inner = np.zeros(trains.sum())
            known, labels = table[trains], cancer[trains]
            for fit, held in folds.split(known, labels):
                inner[held] = raw_scores(build().fit(known[fit], labels[fit]), known[held])
            scores = raw_scores(build().fit(known, labels), table[~trains])
            line = LogisticRegression(alpha=1e-6).fit(inner[:, None], labels)
            columns = {
                "probability": line.predict_proba(scores[:, None])[:, 1],
                "score": scores,
                "call": scores > np.quantile(inner[labels == 0], 0.99),
            }
            rows.append(pd.DataFrame(columns).assign(cancer=cancer[~trains], site=site, model=name))
    return pd.concat(rows)


def raw_scores(model, table: np.ndarray) -> np.ndarray:
    if hasattr(model, "decision_function"):
        return model.decision_function(table)
    return logit(model.predict_proba(table)[:, 1].clip(1e-3, 1 - 1e-3))


def figures(rows: pd.DataFrame) -> pd.Series:
    sites = [own for _, own in rows.groupby("site")]
    ranked = "score" if "score" in rows and rows.score.notna().all() else "probability"
    areas = [
        roc_auc_score(own.cancer, own[ranked])
        for own in sites
        if np.bincount(own.cancer, minlength=2).min() >= _LEAST_CLASS
    ]
    calls = [own.call[own.cancer == 0].astype(float) for own in sites]
    scores = logit(rows.probability.clip(1e-6, 1 - 1e-6))
    # Each site gets its own intercept, since its share of cancers is a matter of recruitment.
    design = pd.get_dummies(rows.site, dtype=float).assign(score=scores.to_numpy())
    line = LogisticRegression(alpha=1e-6, fit_intercept=False, max_iter=1000)
    return pd.Series(
        {
            "mean site AUROC": np.mean(areas),
            "false positives": pd.concat(calls).mean(),
            "at the worst site": max(own.mean() for own in calls if len(own) >= _LEAST_CONTROLS),
            "calibration slope": line.fit(design, rows.cancer).coef_[0, -1],
        }
    )


def kept(path: Path, run) -> pd.DataFrame:
    if not path.exists():
        run().to_parquet(path)
    return pd.read_parquet(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path)
    parser.add_argument("names", nargs="*", default=list(SUITE))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plan", type=Path)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--no-library", action="store_true")
    arguments = parser.parse_args()
    table = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names:
            sites = arguments.cohorts / name
            runs = {} if arguments.no_library else {"library": partial(pooled, sites)}
            for seed in range(arguments.seeds):
                plan = read_plan(arguments.plan, seed).model_copy(
                    update={"acknowledge": SUITE[name]}
                )
                runs[f"seed {seed}"] = partial(federated, sites, plan)
            for label, run in runs.items():
                rows = kept(folder / f"{name}, {label}.parquet", run).reset_index()
                table.append(rows.groupby("model").apply(figures).assign(cohort=name))
    means = pd.concat(table).groupby(["cohort", "model"], sort=False).mean()
    for figure, values in means.items():
        wide = values.unstack(sort=False)
        if not arguments.no_library and figure == "mean site AUROC":
            wide["best library"] = wide[list(LIBRARY)].max(axis=1)
        wide.loc["mean"] = wide.mean()
        print(f"\n{figure}\n{wide.to_string(float_format='{:.4f}'.format)}")


if __name__ == "__main__":
    main()
