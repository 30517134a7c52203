"""Private studies in this process, with noise that a test can repeat."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from oncofusion.record import digest_of
from oncofusion.seeds import stream
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.frames import Frames
from oncofusion_client.release.gate import Gate
from oncofusion_client.release.private import regime
from oncofusion_client.release.private.noise import Curator
from oncofusion_server.consortium import Consortium
from oncofusion_server.outcome import Outcome
from oncofusion_server.study import run_study
from oncofusion_sim.grid import InProcessGrid
from oncofusion_sim.site import SimulatedSite
from support.hospitals import CORES, carrier_to

COLUMNS = ["sample_id", "model", "probability", "call", "origin_1", "origin_2"]


@dataclass
class Finished:
    outcome: Outcome
    rows: pd.DataFrame  # the sites' own predictions, with the label
    spent: dict  # each site's charges

    @property
    def auroc(self):
        return roc_auc_score(self.rows.cancer, self.rows.probability)

    @property
    def sensitivity(self):
        return self.rows.call[self.rows.cancer == 1].mean()

    @property
    def specificity(self):
        return 1 - self.rows.call[self.rows.cancer == 0].mean()

    def found(self, kind):
        return [finding for finding in self.outcome.results.findings if finding.kind == kind]


def cohort_of(cancer, **tables):
    """From arrays of [patients, markers], which may hold text."""
    ids = pd.Index([f"s{number}" for number in range(len(cancer))])
    frames = {name: pd.DataFrame(own, ids).add_prefix("m") for name, own in tables.items()}
    return read_study_cohort(Frames({"samples": pd.DataFrame({"cancer": cancer}, ids), **frames}))


def private_study(cohorts, epsilon, seed=0, **settings):
    privacy = {"epsilon": epsilon} | settings.pop("privacy", {})
    plan = Plan.model_validate({"privacy": privacy, **settings})
    with tempfile.TemporaryDirectory() as scratch, _repeatable_noise(seed):
        root = Path(scratch)
        sites = {name: SimulatedSite(name, own, root / name) for name, own in cohorts.items()}
        keys = {name: site.identity.public for name, site in sites.items()}
        nodes = {name: node for node, name in enumerate(sites, start=2)}
        grid = InProcessGrid(
            {nodes[name]: carrier_to(Gate(site, CORES)) for name, site in sites.items()}
        )
        consortium = Consortium(grid, StudySpec(id="s", plan=plan, sites=keys), nodes)
        outcome = run_study(consortium, lambda *_: None)
        spent = {name: site.ledger.spent()["s"] for name, site in sites.items()}
    rows = [
        pd.DataFrame(site.predictions, columns=COLUMNS)
        .merge(pd.DataFrame({"sample_id": own.sample_ids, "cancer": own.cancer}))
        .assign(site=name)
        for (name, site), own in zip(sites.items(), cohorts.values(), strict=True)
    ]
    table = pd.concat(rows).astype({"probability": float, "call": int})
    return Finished(outcome, table[table.model == plan.models[0]], spent)


@contextmanager
def _repeatable_noise(seed):
    """It follows from what it is added to, so one release's noise depends on no other release."""
    original = Curator.noised

    def noised(curator, purpose, exact, count=1):
        curator._rng = stream(seed, digest_of(np.ascontiguousarray(exact)).hex())
        return original(curator, purpose, exact, count)

    with (
        patch.object(Curator, "noised", noised),
        patch.object(regime, "secret_generator", lambda: stream(seed)),
    ):
        yield
