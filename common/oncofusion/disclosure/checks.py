"""The gate's last look at a reply: no part of it may describe too few patients."""

from collections.abc import Iterator

from oncofusion.protocol.exchanges.describe import CohortCounts, Sketch
from oncofusion.record import Record
from oncofusion.stats.estimates import Effect, Figure, Tally


def group_sizes(item: object) -> Iterator[float]:
    """The size of the smallest group behind each summary in a reply."""
    match item:
        case Tally() | Figure() | Effect():
            yield item.patients
        case Sketch():
            if item.sizes.any():
                yield item.sizes[item.sizes > 0].min()
        case CohortCounts():
            yield from filter(None, (item.cancers, item.controls, item.excluded))
            for levels in item.levels.values():
                yield from levels.values()
                if unnamed := (item.cancers or 0) - sum(levels.values()):
                    yield unnamed
        case Record():
            yield from group_sizes(dict(item))
        case dict():
            yield from group_sizes(list(item.values()))
        case list():
            for part in item:
                if not isinstance(part, str):
                    yield from group_sizes(part)
