"""Which node is which site. A stock Grid does not say, but a signed consent does."""

from flwr.serverapp import Grid

from oncofusion.errors import some
from oncofusion.protocol.exchanges.consent import Consent, Propose
from oncofusion.protocol.refusal import Reason, Refusal
from oncofusion.protocol.wire import encode_request
from oncofusion.study.spec import StudySpec
from oncofusion_server.network.errands import Errands

_PASSING = (Reason.WAITING, Reason.STORAGE)
_FROM_OUTSIDERS = (None, Reason.OUTSIDE_PLAN)  # a federation may have nodes of other studies


class RollCall:
    def __init__(self, grid: Grid, spec: StudySpec) -> None:
        self._grid = grid
        self._spec = spec
        self._errands = Errands(grid, encode_request(spec, Propose(spec=spec)))
        self.nodes: dict[str, int] = {}
        # The latest answer of each other node that is online. None is no answer of ours.
        self.refusals: dict[int, Reason | None] = {}
        self._unknown: set[int] = set()

    @property
    def missing(self) -> list[str]:
        return sorted(self._spec.sites.keys() - self.nodes.keys())

    def poll(self) -> None:
        online = set(self._grid.get_node_ids())
        for node, reply in self._errands.poll(online - set(self.nodes.values())).items():
            if isinstance(reply, Consent) and self._is_signed(reply):
                self.nodes[reply.site] = node
            else:
                self.refusals[node] = reply.reason if isinstance(reply, Refusal) else None
        self._unknown = online - set(self.nodes.values())
        self.refusals = {node: why for node, why in self.refusals.items() if node in self._unknown}

    def obstacle(self) -> tuple[int, Reason] | None:
        """A node's refusal, once too few others are left that might yet consent."""
        final = {node: why for node, why in self.refusals.items() if why not in _PASSING}
        if len(self._unknown) - len(final) < len(self.missing):
            for node, reason in final.items():
                if reason and reason not in _FROM_OUTSIDERS:
                    return node, reason
        return None

    def who(self, node: int) -> str:
        """A refusal names no site, so this is all that is known of its sender."""
        if len(self.missing) == 1:
            return f"Site {some(self.missing)}"
        return f"SuperNode {node}, one of {some(self.missing)},"

    def _is_signed(self, consent: Consent) -> bool:
        spec = self._spec
        return consent.site in spec.sites and consent.mask_key.is_from(consent.site, spec)
