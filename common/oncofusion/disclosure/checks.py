"""The gate's last look at a reply: no part of it may describe too few patients."""

from collections.abc import Iterator

import numpy as np

from oncofusion.protocol.exchange import Exempt
from oncofusion.protocol.exchanges.describe import CohortCounts, Sketch
from oncofusion.record import Record
from oncofusion.stats.estimates import Effect, Figure, Tally


def group_sizes(item: object) -> Iterator[float]:
    """The size of the smallest group behind each summary in a reply.

    A whole number is a count of patients. Any other number does not say how many it describes, so
    it counts as describing none, unless its field is declared `Exempt`.
    """
    match item:
        case None | bool() | str() | bytes():
            return
        case Tally() | Figure() | Effect():
            yield item.patients
        case Sketch():
            yield from group_sizes(item.sizes)
        case CohortCounts():
            yield from group_sizes(dict(item))
            for levels in item.levels.values():
                yield from group_sizes((item.cancers or 0) - sum(levels.values()))
        case Record():
            for name, field in type(item).model_fields.items():
                if not any(isinstance(mark, Exempt) for mark in field.metadata):
                    yield from group_sizes(getattr(item, name))
        case dict():
            yield from group_sizes(list(item.values()))
        case list():
            for part in item:
                if not isinstance(part, str):  # a wide table has very many names
                    yield from group_sizes(part)
        case int() | np.ndarray() if np.issubdtype(np.asarray(item).dtype, np.integer):
            counts = np.asarray(item)
            if counts.any():
                yield counts[counts != 0].min()
        case _:
            yield 0
