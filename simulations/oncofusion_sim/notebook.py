"""A simulated study from Python, with its results as DataFrames."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from oncofusion.errors import OncoFusionError
from oncofusion.settings import read_settings
from oncofusion.storage.files import output_folder
from oncofusion.study.plan import Plan
from oncofusion_client.data.frames import Frames
from oncofusion_client.data.opening import SiteData
from oncofusion_client.local.predictions import COLUMNS, PredictionRow
from oncofusion_client.use.sources import scratch_folder
from oncofusion_client.use.trained import TrainedModel
from oncofusion_server.outcome import Outcome
from oncofusion_server.results import Results
from oncofusion_sim import simulate as engine
from oncofusion_sim.synthetic import write_consortium

Folder = str | os.PathLike[str]
Sites = Folder | Mapping[str, Folder | Mapping[str, pd.DataFrame]]


@dataclass(frozen=True)
class Simulation:
    outcome: Outcome
    predictions: pd.DataFrame  # each site's held-out rows

    @property
    def results(self) -> Results:
        return self.outcome.results

    @property
    def model(self) -> TrainedModel:
        if self.outcome.model is None:
            raise OncoFusionError("This study trained no model.")
        return TrainedModel(self.outcome.model)

    @property
    def metrics(self) -> pd.DataFrame:
        """A row per model, scope and metric. The scope is `pooled`, `meta`, or a site's name."""
        rows = []
        for name, model in self.results.models.items():
            sites = model.sites | (model.external.sites if model.external else {})
            scopes: list[tuple[str, Mapping[str, Any]]] = [
                ("pooled", model.pooled),
                ("meta", model.meta),
                *sites.items(),
            ]
            rows += [
                (name, scope, metric, figure.value, figure.low, figure.high)
                for scope, own in scopes
                for metric, figure in own.items()
                if figure
            ]
        return pd.DataFrame(rows, columns=["model", "scope", "metric", "value", "low", "high"])

    @property
    def findings(self) -> pd.DataFrame:
        return pd.DataFrame([dict(finding) for finding in self.results.findings])

    def save(self, out: Folder, overwrite: bool = False) -> None:
        """Write the report, results.json and the model."""
        with output_folder(Path(out), overwrite) as staging:
            self.outcome.save(staging)


def simulate(sites: Sites | None = None, **plan: Any) -> Simulation:
    """Run a whole study here. Keywords are a plan's keys, and with no sites the data are synthetic.

    `sites` is a folder of site folders, or maps each site's name to its folder or to its tables by
    name: `samples`, `quality` and each modality.
    """
    settings = read_settings(None, Plan, plan)
    predictions: list[PredictionRow] = []

    def keep(site: str, rows: list[PredictionRow]) -> None:
        predictions.extend([*row, site] for row in rows)

    with scratch_folder() as scratch:
        if sites is None:
            sites = scratch / "data"
            write_consortium(sites, settings.seed)
        outcome = engine.simulate(_site_data(sites), settings, scratch, keep=keep)
    return Simulation(outcome, pd.DataFrame(predictions, columns=[*COLUMNS, "site"]))


def _site_data(sites: Sites) -> Mapping[str, SiteData]:
    if not isinstance(sites, Mapping):
        return engine.site_folders(Path(sites))
    for name in sites:
        if Path(name).name != name or not name.strip("."):
            raise OncoFusionError(f"{name!r} cannot name a site.")
    return {
        name: Frames(dict(site), name) if isinstance(site, Mapping) else Path(site)
        for name, site in sorted(sites.items())
    }
