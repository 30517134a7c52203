"""The fixed menu: every exchange that a file of `exchanges` declares, in their order."""

import pkgutil
from importlib import import_module

from oncofusion.protocol import exchanges
from oncofusion.protocol.exchange import Exchange, Reply, Request
from oncofusion.protocol.exchanges.deliver import DELIVER
from oncofusion.protocol.refusal import Refusal
from oncofusion.study.spec import StudySpec

AnyExchange = Exchange[Request, Reply]


def _declared() -> list[AnyExchange]:
    names = [module.name for module in pkgutil.iter_modules(exchanges.__path__)]
    modules = [import_module(f"{exchanges.__name__}.{name}") for name in names]
    found = {
        item for module in modules for item in vars(module).values() if isinstance(item, Exchange)
    }
    return sorted(found, key=lambda exchange: (exchange.order, exchange.title))


MENU = _declared()
REQUESTS = {exchange.kind: exchange.request for exchange in MENU}
_REPLY_TYPES: list[type[Reply]] = [Refusal, *(exchange.reply for exchange in MENU)]
REPLIES = {reply.model_fields["kind"].default: reply for reply in _REPLY_TYPES}


def steps_of(spec: StudySpec, site: str) -> list[AnyExchange]:
    """What a site answers in this study, from the proposal on. The results come after the last."""
    return [
        exchange
        for exchange in MENU
        if exchange.order < DELIVER.order
        and exchange.regime in (None, spec.plan.regime)
        and exchange.is_asked(spec, site)
    ]


def title_of(request_kind: str | None, reply_kind: str) -> str:
    """For an audit log's entry. A reply that is no longer on the menu keeps its own name."""
    for exchange in MENU:
        if exchange.kind == request_kind and exchange.reply is REPLIES.get(reply_kind):
            return exchange.title
    return reply_kind
