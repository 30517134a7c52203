"""Simulated sites in worker processes.

Threads would share one interpreter lock, and a training's operations are too small to release it
for long. Processes also keep every row out of the coordinator's memory.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

from flwr.clientapp import ClientApp

from oncofusion_client.app import client_app
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.opening import SiteData
from oncofusion_client.local.cores import core_count, core_pool
from oncofusion_client.local.predictions import PredictionRow
from oncofusion_client.release.gate import Gate
from oncofusion_sim.forking import worker_context
from oncofusion_sim.grid import Carrier, deliver
from oncofusion_sim.site import SimulatedSite

_WORKERS_PER_CORE = 3  # the system then evens out sites of unequal size
# In a worker, the sites that it hosts.
_sites: dict[str, SimulatedSite] = {}
_apps: dict[str, ClientApp] = {}


@dataclass(frozen=True)
class Hosted:
    public_key: str
    carrier: Carrier
    predictions: Callable[[], Future[list[PredictionRow]]]


@contextmanager
def hosted_sites(sites: Mapping[str, SiteData], private: Path) -> Iterator[dict[str, Hosted]]:
    context = worker_context()
    count = min(len(sites), _WORKERS_PER_CORE * core_count())
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, context, initializer=_follow_parent))
            for _ in range(count)
        ]
        stack.push(partial(_kill_if_interrupted, workers))
        hosts = {site: workers[index % count] for index, site in enumerate(sites)}
        threads = max(1, core_count() // count)
        stack.enter_context(without_main_script())
        loading = [
            hosts[site].submit(_load, site, _absolute(data), private.absolute() / site, threads)
            for site, data in sites.items()
        ]
        yield {
            site: Hosted(
                loaded.result(),
                partial(host.submit, partial(_deliver, site)),
                partial(host.submit, _predictions, site),
            )
            for (site, host), loaded in zip(hosts.items(), loading, strict=True)
        }


@contextmanager
def without_main_script() -> Iterator[None]:
    """A new worker would otherwise run the user's script again, unless it has a main guard."""
    script = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _kill_if_interrupted(
    workers: list[ProcessPoolExecutor], ending: type[BaseException] | None, *_: object
) -> None:
    """Waiting for each site's step could outlast a SIGTERM's grace, and leave its files behind."""
    if ending in (SystemExit, KeyboardInterrupt):
        for worker in workers:
            replies = worker._result_queue
            worker.kill_workers()
            # Or the pool would wait for ever for the rest of a reply that was cut short.
            replies._writer.close()  # type: ignore[attr-defined]


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _load(site: str, data: SiteData, private: Path, threads: int) -> str:
    simulated = SimulatedSite(site, read_study_cohort(data), private)
    gate = Gate(simulated, core_pool(threads))
    _sites[site] = simulated
    _apps[site] = client_app(lambda _: gate)
    return simulated.identity.public


def _deliver(site: str, content: bytes) -> bytes:
    return deliver(_apps[site], content)


def _predictions(site: str) -> list[PredictionRow]:
    return _sites[site].predictions


def _absolute(data: SiteData) -> SiteData:
    """A worker may have begun in another folder."""
    return data.absolute() if isinstance(data, Path) else data
