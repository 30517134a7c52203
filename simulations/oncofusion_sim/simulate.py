"""A whole study on one machine, through the same two apps that hospitals and coordinators run."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flwr.serverapp import Grid

from oncofusion.errors import OncoFusionError
from oncofusion.plan import Plan
from oncofusion.spec import MOST_SITES, StudySpec
from oncofusion_client.app import client_app
from oncofusion_client.data.cohort import read_study_cohort
from oncofusion_client.release.gate import Gate
from oncofusion_client.work.cores import core_pool
from oncofusion_server.app import server_app
from oncofusion_server.consortium import Consortium
from oncofusion_server.study import Outcome, Watcher, run_study
from oncofusion_sim.grid import InProcessGrid, empty_context
from oncofusion_sim.synthetic import SYNTHETIC_MARK

Answer = Callable[[bytes], bytes]


def site_folders(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    if (folder / "samples.csv").exists():
        raise OncoFusionError(
            f"{folder} is one site's folder. Give the folder that holds a folder per site, or deal "
            "this one into sites with `oncofusion split`."
        )
    sites = {
        path.name: path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith((".", "__MACOSX"))
    }
    if not 0 < len(sites) <= MOST_SITES:
        raise OncoFusionError(f"{folder}: {len(sites)} site folders, but 1 to {MOST_SITES} fit.")
    return sites


def simulate(
    sites: Mapping[str, Path],
    plan: Plan,
    out: Path,
    watch: Watcher = lambda stage, done: None,
    tap: Callable[[str, Answer], Answer] = lambda site, answer: answer,
) -> Outcome:
    """Each site's private files go to `out/sites`. `tap` can observe a site's wire."""
    spec = StudySpec(id="simulation", plan=plan, sites=dict.fromkeys(sites, b""))
    spec.folds  # noqa: B018 - a plan that does not fit the sites fails before any file is read
    nodes = {site: node for node, site in enumerate(sites, start=2)}
    synthetic = any((folder / SYNTHETIC_MARK).exists() for folder in sites.values())
    outcomes = []

    def conduct(grid: Grid) -> None:
        outcomes.append(run_study(Consortium(grid, spec, nodes), watch, synthetic))

    with ThreadPoolExecutor(len(sites), "site") as threads, core_pool() as cores:
        apps = {}
        for site, folder in sites.items():
            private = out / "sites" / site
            private.mkdir(parents=True)
            gate = Gate(site, read_study_cohort(folder), private, cores)
            apps[nodes[site]] = client_app(tap(site, gate.answer))
        server_app(conduct)(InProcessGrid(apps, threads), empty_context())
    return outcomes[0]
