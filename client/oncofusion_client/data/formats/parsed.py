"""What the readers of wide, transposed and long tables share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oncofusion.record import Array
from oncofusion_client.data.formats.block import Reading
from oncofusion_client.data.formats.repeats import Repeats
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import Cells, NumberReader
from oncofusion_client.data.roster import Matcher
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import any_of

LABEL_KEYS = frozenset({"cancer", "cancertype", "stage", "patientid", "mrn", "dob", "nhsnumber"})
_MANY_MARKERS = 10**4


class Parsed(NamedTuple):
    rows: list[int]  # in the roster
    markers: list[str]
    cells: Cells  # [rows, markers]

    def only(self, markers: list[int]) -> Parsed:
        cells = Cells(*(part[:, markers] for part in self.cells))
        return Parsed(self.rows, [self.markers[at] for at in markers], cells)


class Parser:
    """One table, with what reads its ids and its numbers."""

    def __init__(self, reading: Reading, table: Table[AssaySource]) -> None:
        source = table.source
        self.reading = reading
        self.table = table
        self.matcher = Matcher(reading.roster, source, reading.report, table.name)
        self.numbers = NumberReader(table, source.below, source.above, source.extrapolated)
        self.one_row_each = (
            source.repeats == "stop" and source.within_days is None and not table.preset.merges_rows
        )
        self._is_kept = any_of(["*"] if source.keep is None else source.keep)
        self._is_dropped = any_of(source.drop)

    def is_wanted(self, name: str) -> bool:
        is_marker = self._is_kept(name) and not self._is_dropped(name)
        return bool(is_marker) or name in self.table.source.quality.values()

    def column(self, role: str, *usual: str) -> int | None:
        """The one that site.toml names, or else the preset, or else one of the usual names."""
        if (stated := getattr(self.table.source, role)) is not None:
            return self.table.index(stated) if stated else None
        table = self.table
        names = table.preset.columns.get(role, usual)
        found = (at for name in names if (at := table.find(name)) is not None)
        # A standard's export has all of its columns, and fills only some.
        filled = (at for at in found if any(map(str.strip, table.header.first_cells(at))))
        return next(filled, table.find(*names))

    def one_each(
        self, parsed: Parsed, repeats: Repeats, ranks: Array, places: Sequence[str]
    ) -> Parsed:
        """With each sample's repeated rows made one. `ranks` is [rows, markers or 1]."""
        entries = defaultdict[int, list[int]](list)
        for at, row in enumerate(parsed.rows):
            entries[row].append(at)
        for row, own in entries.items():
            if len(own) > 1:
                found = Cells(*(part[own] for part in parsed.cells))
                kept = repeats.settled(
                    row, found, ranks[own], [places[at] for at in own], parsed.markers
                )
                for part, values in zip(parsed.cells, kept, strict=True):
                    part[own[0]] = values
        repeats.finish()
        if len(entries) == len(parsed.rows):
            return parsed
        first = [own[0] for own in entries.values()]
        return Parsed(list(entries), parsed.markers, Cells(*(part[first] for part in parsed.cells)))


def outermost(markers: list[str]) -> list[str]:
    """In an array's many probes, a label that someone pasted in lies at either end."""
    return markers if len(markers) < _MANY_MARKERS else markers[:100] + markers[-100:]


def plain_cells(values: Array) -> Cells:
    """Pages of zeros that are never written cost nothing."""
    return Cells(values, np.zeros(values.shape, np.int8), np.zeros(values.shape, np.int8))


def stacked(rows: list[Cells], width: int) -> Cells:
    parts = zip(*rows, strict=True) if rows else ([], [], [])
    kinds = (np.float32, np.int8, np.int8)
    return Cells(
        *(
            np.array(own, kind).reshape(len(rows), width)
            for own, kind in zip(parts, kinds, strict=True)
        )
    )
