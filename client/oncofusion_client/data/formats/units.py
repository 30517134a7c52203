"""One marker's results, when each has its own unit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.names import is_unit, parse_marker
from oncofusion.record import Array
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import MISSING_WORDS


def in_one_unit(table: Table[AssaySource], marker: str, units: Sequence[str]) -> tuple[str, Array]:
    """The marker's name with its unit, and each result's factor.

    The unit is the one in the marker's name, or else the commonest.
    """
    counts = Counter(units)
    given = [unit for unit in counts if unit.casefold() not in MISSING_WORDS | {"0"}]
    parsed = {
        unit: parse_marker(f"x ({unit})")[1:]
        if is_unit(unit)
        else (unit.casefold().replace(" ", ""), 1.0)
        for unit in given
    }
    name = marker
    target = parse_marker(marker)[1:]
    if not target[0] and given:
        commonest = min(given, key=lambda unit: (-counts[unit], parsed[unit][1], unit))
        target = parsed[commonest]
        name += f" ({commonest})" * is_unit(commonest)
        if name != marker:
            table.report.inferred.append(
                f"{table.name} gives the unit of {marker!r}: name {name!r} in `keep`."
            )
    sizes = {size for _, size in parsed.values()}
    has_blanks = len(given) < len(counts) and not np.allclose(
        [*sizes], target[1], rtol=1e-9, atol=0
    )
    if has_blanks or any(kind != target[0] for kind, _ in parsed.values()):
        raise OncoFusionError(
            f"{table.name}: {marker!r} comes in units that cannot be converted: {some(counts)}. "
            "Convert them, or keep one with `where`."
        )
    factors = {unit: size / target[1] for unit, (_, size) in parsed.items()}
    return name, np.array([factors.get(unit, 1.0) for unit in units])
