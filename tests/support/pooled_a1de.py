"""A1DE on pooled rows, with cuts between any two values, as in the CancerA1DE paper."""

from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import StratifiedKFold

from oncofusion.models.sums.dependence import log_joint, mdl_cuts
from oncofusion.study.plan import Methods
from oncofusion_client.data.folder import read_cohort
from oncofusion_sim.simulate import site_folders


def a1de(values: np.ndarray, cancer: np.ndarray, new: np.ndarray) -> np.ndarray:
    edges = []
    for column in values.T:
        levels, level = np.unique(column, return_inverse=True)
        counts = np.array(
            [np.bincount(level[cancer == label], minlength=len(levels)) for label in (0, 1)]
        )
        cuts = np.array(mdl_cuts(counts, 1000)[0], int)
        edges.append((levels[cuts - 1] + levels[cuts]) / 2)
    cells, new_cells = (
        np.column_stack(list(map(np.searchsorted, edges, rows.T, strict=True)))
        for rows in (values, new)
    )
    sizes, pairs = (
        np.array([len(own) + 1 for own in edges]),
        list(combinations(range(len(edges)), 2)),
    )
    tables = np.zeros((len(pairs), 2, sizes.max(), sizes.max()))
    for table, (first, second) in zip(tables, pairs, strict=True):
        np.add.at(table, (cancer, cells[:, first], cells[:, second]), 1)
    return np.diff(log_joint(tables, new_cells, sizes, parents=1))[:, 0]


def figures(sites: Path) -> dict[str, tuple[float, float]]:
    cohorts = [read_cohort(folder) for folder in site_folders(sites).values()]
    parts = [
        [
            part.measurements.assays[name].columns(Methods().panel)
            for name in ("protein", "mutation")
        ]
        for part in cohorts
    ]
    values, censoring = (
        np.vstack([np.hstack([own[at] for own in part]) for part in parts]) for at in (0, 1)
    )
    known, cancer = ~np.isnan(values).all(axis=0), np.concatenate([part.cancer for part in cohorts])
    values, censoring = np.nan_to_num(values[:, known]), censoring[:, known]
    lower, upper = (
        values.max(0, where=censoring < 0, initial=0),
        values.min(0, where=censoring > 0, initial=np.inf),
    )
    found = {}
    for name, table in (
        ("as published", values),
        ("one limit per marker", values.clip(lower, upper)),
    ):
        scores = np.empty(len(cancer))
        for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(table, cancer):
            scores[test] = a1de(table[train], cancer[train], table[test])
        rates, sensitivities, _ = roc_curve(cancer, scores)
        found[name] = roc_auc_score(cancer, scores), sensitivities[rates <= 0.01].max()
    return found
