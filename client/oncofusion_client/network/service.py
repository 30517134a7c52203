"""The running site: one process that keeps its data loaded, and reconnects by itself."""

import logging
import threading
import time
from contextlib import suppress
from typing import NoReturn

from oncofusion.errors import OncoFusionError
from oncofusion.health import health_service
from oncofusion_client.app import client_app
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.hospital import Hospital
from oncofusion_client.local.cores import core_pool
from oncofusion_client.network.fleet import Fleet, LinkError
from oncofusion_client.release.gate import Gate

log = logging.getLogger("oncofusion.site")
_HEARTBEAT_SECONDS = 10
_FIRST_RETRY = 0.2
_LONGEST_RETRY = 10.0


def run_site(home: SiteHome, health_port: int | None) -> NoReturn:
    hospital = Hospital(home)
    fleet = Fleet(home.invitation(), hospital.identity)
    log.info("%s has loaded %s samples.", hospital.name, f"{len(hospital.cohort()):,}")
    gate = Gate(hospital, core_pool())
    app = client_app(lambda _: gate)
    threading.Thread(target=_beat, args=[fleet], daemon=True).start()
    with health_service(health_port) as report_health:
        problem = ""
        retry = _FIRST_RETRY
        while True:
            try:
                fleet.activate()
                log.info("Connected to %s.", fleet.address)
                report_health(True)
                problem = ""
                while True:
                    fleet.serve_one(app)
                    retry = _FIRST_RETRY
            except LinkError as error:
                report_health(False)
                if problem != (problem := str(error)):
                    log.warning("%s Trying again.", problem)
                time.sleep(retry)
                retry = min(retry * 1.5, _LONGEST_RETRY)


def _beat(fleet: Fleet) -> None:
    """Shows the site as online during long work. The main loop reports faults."""
    while True:
        time.sleep(_HEARTBEAT_SECONDS)
        with suppress(OncoFusionError):
            fleet.heartbeat()
