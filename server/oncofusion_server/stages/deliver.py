"""Give every site the report and the model, each as soon as it can take them."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from flwr.serverapp import Grid

from oncofusion.protocol.exchange import Ready
from oncofusion.protocol.exchanges.deliver import Deliver, Delivered
from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.protocol.wire import encode_request
from oncofusion.study.spec import StudySpec
from oncofusion_server.home.studies import Deliveries
from oncofusion_server.network.errands import Errands

HAS_LEFT = (Reason.DECLINED, Reason.WITHDRAWN)  # any other refusal may pass


class Delivery:
    def __init__(self, grid: Grid, spec: StudySpec, results: Path) -> None:
        paths = {name: results / name for name in get_args(Delivered)}
        files = {name: path.read_bytes() for name, path in paths.items() if path.exists()}
        self._errands = Errands(grid, encode_request(spec, Deliver(files=files)))

    def poll(self, deliveries: Deliveries, nodes: Mapping[str, int]) -> Deliveries:
        """Send to the sites that are owed the results, and note the answers that have come."""
        sites = {node: site for site, node in nodes.items() if site in deliveries.owed}
        for node, reply in self._errands.poll(sites).items():
            if node not in sites:  # the site has come back as another node
                continue
            if isinstance(reply, Ready):
                deliveries = deliveries.received(sites[node])
            elif not isinstance(reply, Refusal):
                deliveries = deliveries.delayed(sites[node], "it is away, or its reply was lost")
            elif reply.reason in HAS_LEFT:
                deliveries = deliveries.left_by(sites[node])
            else:
                deliveries = deliveries.delayed(sites[node], reply.reason)
        return deliveries
