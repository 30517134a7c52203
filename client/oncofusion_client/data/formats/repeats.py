"""Which of a sample's repeated results to keep."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from oncofusion.errors import some
from oncofusion.preprocessing.measurements import MEASURED
from oncofusion.record import Array
from oncofusion_client.data.dates import parse_date
from oncofusion_client.data.formats.block import Reading
from oncofusion_client.data.formats.qualifiers import Standing
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import Cells
from oncofusion_client.data.table import Table

_STEP = 0.3  # between standings, so that all of them fit between two seconds or occasions
_BEYOND_ANY_LINE = 1e9


class Repeats:
    """Ranks a table's results, the lowest first, by what `repeats` says in site.toml."""

    def __init__(self, reading: Reading, table: Table[AssaySource], date_at: int | None) -> None:
        self._reading = reading
        self._table = table
        self._source = source = table.source
        self._needs_collection = source.repeats == "nearest" or source.within_days is not None
        is_dated = self._needs_collection or source.repeats in ("first", "last")
        # Without `date`, "first" goes by the order of the file, whatever its columns.
        self._date_at = date_at if is_dated and (source.date or source.repeats != "first") else None
        self._settled: dict[str, None] = {}
        self._any_date_at = date_at
        self._days = defaultdict[tuple[int, str], dict[str, int]](dict)  # by row and marker
        self._outside = 0
        if self._needs_collection and date_at is None:
            raise table.fault("give `date`, the column of the results' dates, in site.toml.")

    def rank(
        self, row: int, cells: list[str], standing: Standing = Standing.FINAL, marker: str = ""
    ) -> float | None:
        """For the table's current line. None if it lies too far from the blood draw."""
        when = 0.0
        if self._date_at is not None:
            try:
                date = parse_date(cells[self._date_at], self._source.date_format)
                if date is None:
                    raise ValueError("the date is missing.")
                origin = self._reading.collected(row) if self._needs_collection else datetime.min
            except ValueError as error:
                self._table.problem(str(error), self._table.columns[self._date_at])
                return None
            when = (date - origin).total_seconds()
            limit = self._source.within_days
            if limit is not None and abs((date.date() - origin.date()).days) > limit:
                self._outside += 1
                return None
        rule = self._source.repeats
        if rule in ("stop", "corrected"):
            return -standing if rule == "corrected" else 0
        # A correction replaces a result of its own date. Without dates, it replaces any.
        if rule == "mean" or self._date_at is None:
            day = "" if self._any_date_at is None else cells[self._any_date_at]
            days = self._days[row, marker]
            occasion = days.setdefault(day, len(days))
            by_line = {"first": 1, "last": -1}.get(rule, 0) * self._table.line / _BEYOND_ANY_LINE
            return occasion + by_line - standing * _STEP
        return {"first": when, "last": -when, "nearest": abs(when)}[rule] - standing * _STEP

    def settled(
        self, row: int, found: Cells, ranks: Array, places: Sequence[str], markers: Sequence[str]
    ) -> Cells:
        """From [repeats, markers] to [markers]. A missing value never replaces a result."""
        is_given = ~np.isnan(found.values)
        ranks = np.where(is_given, ranks, math.inf)
        best = ranks.argmin(axis=0), np.arange(len(markers))
        kept = Cells(*(part[best] for part in found))
        sample = self._reading.roster.ids[row]
        if (is_given.sum(axis=0) > 1).any():
            self._settled[sample] = None
        if self._source.repeats == "mean":
            is_replaced = np.zeros(ranks.shape, bool)
            for rank in ranks:
                is_replaced |= (np.ceil(rank) == np.ceil(ranks)) & (rank < ranks)
            measured = is_given & ~is_replaced & (found.censoring == MEASURED)
            means = found.values.sum(axis=0, where=measured) / measured.sum(axis=0).clip(1)
            is_measured = measured.any(axis=0)
            return kept._replace(
                values=np.where(is_measured, means, kept.values),
                censoring=kept.censoring * ~is_measured,
            )
        differs = (found.values != kept.values) | (found.censoring != kept.censoring)
        is_strict = self._source.repeats == "stop" and not self._table.preset.merges_rows
        rivals = is_given & (ranks == ranks[best]) & (differs | is_strict)
        rivals[best] = False
        for other, at in np.argwhere(rivals)[:1].tolist():
            cure = "If that is right, `repeats` in site.toml says which to keep."
            self._table.report.problem(
                self._table.name,
                f"{self._table.name}, {places[other]}: the sample {sample!r} is already on "
                f"{places[best[0][at]]}, with {markers[at]!r}. "
                + (
                    cure
                    if self._source.repeats == "stop"
                    else f"Neither is the {self._source.repeats} one."
                ),
            )
        return kept

    def finish(self) -> None:
        name, notes = self._table.name, self._table.report.notes
        if self._settled and self._source.repeats != "stop":
            notes.append(
                f"{name}: of repeated results, the {self._source.repeats} one is kept for "
                f"{some(self._settled)}."
            )
        if self._outside:
            notes.append(f"{name}: `within_days` leaves out {self._outside:,} rows.")
