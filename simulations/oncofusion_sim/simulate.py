"""A whole study on one machine, through the same two apps that hospitals and coordinators run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.models.folder import ReleasedModel
from oncofusion.study.folds import make_folds
from oncofusion.study.plan import Plan
from oncofusion.study.provenance import GivenModel
from oncofusion.study.spec import MAX_SITES, StudySpec
from oncofusion_client.data.discovery import SYNTHETIC_MARK
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.opening import SiteData
from oncofusion_client.local.predictions import PredictionRow, write_predictions
from oncofusion_client.release.exact.fingerprints import has_trained
from oncofusion_server.app import server_app
from oncofusion_server.consortium import Consortium
from oncofusion_server.outcome import Outcome
from oncofusion_server.study import Watcher, run_study
from oncofusion_sim.grid import Carrier, InProcessGrid, empty_context
from oncofusion_sim.workers import hosted_sites
lazy from oncofusion_sim.twins import with_twins


def site_folders(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    if (folder / "site.toml").exists() or any(path.is_file() for path in folder.glob("samples.*")):
        raise OncoFusionError(
            f"{folder} is one site's folder. Give the folder that holds a folder per site, or deal "
            "this one into sites with `oncofusion split`."
        )
    sites = {
        path.name: path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__MACOSX"))
    }
    if not 0 < len(sites) <= MAX_SITES:
        raise OncoFusionError(f"{folder}: {len(sites)} site folders, but 1 to {MAX_SITES} fit.")
    return sites


def simulate(
    sites: Mapping[str, SiteData],
    plan: Plan,
    out: Path,
    watch: Watcher = lambda stage, done=0, rounds=0: None,
    tap: Callable[[str, Carrier], Carrier] = lambda site, carrier: carrier,
    given: ReleasedModel | None = None,
    keep: Callable[[str, list[PredictionRow]], None] | None = None,
) -> Outcome:
    """Each site's private files go to `out/sites`. `tap` can observe a site's wire.

    `keep` takes each site's predictions, in place of a file.
    """
    make_folds(plan, sites)  # a plan that does not fit the sites fails before any file is read
    nodes = {site: node for node, site in enumerate(sites, start=2)}
    folders = [data for data in sites.values() if isinstance(data, Path)]
    synthetic = any((folder / SYNTHETIC_MARK).exists() for folder in folders)
    outcomes = []
    with hosted_sites(sites, out / "sites") as hosted:
        keys = {site: hosted[site].public_key for site in sites}
        spec = StudySpec(id="simulation", plan=plan, sites=keys, given=_given(given, sites, plan))

        def conduct(grid: Grid, _: Context) -> None:
            outcomes.append(run_study(Consortium(grid, spec, nodes), watch, synthetic, given))

        grid = InProcessGrid({nodes[site]: tap(site, hosted[site].carrier) for site in sites})
        server_app(conduct)(grid, empty_context())
        for site in sites:
            rows = hosted[site].predictions().result()
            if rows and keep:
                keep(site, rows)
            elif rows:
                write_predictions(out / "sites" / site, rows)
    [outcome] = outcomes
    if (model := outcome.model) and model.trained_on:
        # Simulated sites' keys are thrown away, and would only keep a run from repeating.
        trained_on = model.trained_on.changed(study="")
        outcome = replace(outcome, model=model.changed(trained_on=trained_on))
    if plan.evaluation.twins and outcome.model:
        watch("training each model pooled, and at each site alone")
        outcome = replace(outcome, results=with_twins(outcome.results, sites, outcome.recipes))
    return outcome


def _given(
    model: ReleasedModel | None, sites: Mapping[str, SiteData], plan: Plan
) -> GivenModel | None:
    """A folder's name counts only if the model has no marks to recognise its data by."""
    if model is None:
        return None
    record = model.trained_on
    named = [site for site in sites if record and not record.cohort_marks and site in record.sites]
    if record and record.cohort_marks and plan.privacy:  # no noised reply says what the marks show
        cohorts = {site: read_study_cohort(data) for site, data in sites.items()}
        named = [
            site
            for site, own in cohorts.items()
            if has_trained(own.measurements, own.patient_ids, record)
        ]
    return GivenModel(trained_on=record, training_sites=named)
