"""Give every site the report and the model."""

import logging
from pathlib import Path
from typing import get_args

from oncofusion.messages.replies import Ready
from oncofusion.messages.requests import Deliver, Delivered
from oncofusion_server.consortium import Consortium, SiteRefusedError

log = logging.getLogger("oncofusion.coordinator")


def deliver(consortium: Consortium, results: Path) -> None:
    """A site that refuses does not hold up the others."""
    files = {
        name: path.read_bytes() for name in get_args(Delivered) if (path := results / name).exists()
    }
    requests = dict.fromkeys(consortium.spec.sites, Deliver(files=files))
    while requests:
        try:
            consortium.ask(requests, Ready)
            return
        except SiteRefusedError as error:
            log.warning("%s It does not get the results.", error)
            del requests[error.site]
