"""Tables with a row for each result, as laboratory systems export."""

import math
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from oncofusion.preprocessing.names import is_unit, parse_marker
from oncofusion_client.data.formats.block import require_size
from oncofusion_client.data.formats.parsed import Parsed, Parser, plain_cells
from oncofusion_client.data.formats.qualifiers import (
    COMPARATORS,
    ROLES,
    Columns,
    Qualifier,
    usual_meaning,
)
from oncofusion_client.data.formats.repeats import Repeats
from oncofusion_client.data.formats.units import in_one_unit
from oncofusion_client.data.header import are_numbers
from oncofusion_client.data.numbers import Cell, Cells
from oncofusion_client.data.words import any_of, tidy

MARKER_NAMES = ("marker", "analyte", "feature", "variable", "test", "test name")
VALUE_NAMES = ("value", "result", "concentration", "result value")
_DATE_NAMES = ("date", "result date", "collection date", "reported")
_MOST_COLUMNS = 20  # of a table that is taken for a long one by its columns' names alone
_MOST_WORDS = 50  # of another column, that are looked at


class _Result(NamedTuple):
    row: int
    cell: Cell
    unit: str
    rank: float
    line: int


def long_columns(parser: Parser) -> tuple[int, int] | None:
    """Those of the marker and the value, if the table is a long one."""
    table = parser.table
    source = table.source
    if table.transposed or source.names_row:
        return None
    is_stated = _is_stated(parser)
    if not is_stated and len(table.columns) > _MOST_COLUMNS:
        return None
    marker, value = parser.column("marker", *MARKER_NAMES), parser.column("value", *VALUE_NAMES)
    if marker is not None and value is not None:
        return marker, value
    return (
        (table.index("marker") if marker is None else marker, table.index("value"))
        if is_stated
        else None
    )


def _is_stated(parser: Parser) -> bool:
    table = parser.table
    return bool(table.source.marker or table.source.value or "marker" in table.preset.columns)


def read_long(parser: Parser, marker_at: int, value_at: int) -> Parsed:
    table = parser.table
    columns = _qualifying_columns(parser)
    code_at, date_at = parser.column("code"), parser.column("date", *_DATE_NAMES)
    used = {marker_at, value_at, code_at, date_at, table.id_column(), *table.where, *columns.all()}
    unused = {at: set[str]() for at in range(len(table.columns)) if at not in used}
    qualifier = Qualifier(table, parser.numbers)
    repeats = Repeats(parser.reading, table, date_at)
    names = _Names(parser)
    results = {(name, ""): list[_Result]() for name in names.listed.values()}
    for sample, cells in table.identified():
        if (name := names.of(cells[marker_at])) is None:
            continue
        if (row := parser.matcher.any_row(sample, table.place)) is None:
            continue
        cell, standing = qualifier.result(cells, value_at, columns)
        rank = repeats.rank(row, cells, standing, name)
        own = results.setdefault((name, "" if code_at is None else tidy(cells[code_at])), [])
        if rank is not None and not math.isnan(cell.value):
            own.append(_Result(row, cell, columns.text("unit", cells), rank, table.line))
        for at, words in unused.items():
            if len(words) < _MOST_WORDS:
                words.add(cells[at])
    qualifier.finish()
    _require_no_unread_qualifier(parser, unused, columns)
    parsed = _as_matrix(parser, _by_name(results), repeats)
    if not _is_stated(parser) and sum(map(len, results.values())) == len(parsed.rows):
        _require_no_other_marker(parser, unused, marker_at)
    repeats.finish()
    return parsed


class _Names:
    """One spelling for each marker. `keep` may add its unit."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        keep = parser.table.source.keep or []
        self.listed = {parse_marker(name)[0]: name for name in keep if "*" not in name}
        self._is_dropped = any_of(parser.table.source.drop)
        self._spelling: dict[tuple[str, str, float], str] = {}
        self._known: dict[str, str | None] = {}

    def of(self, cell: str) -> str | None:
        """None for a marker that is not wanted."""
        if cell not in self._known:
            name = tidy(cell)
            key, unit, size = parse_marker(name.removesuffix("."))
            listed = self.listed.get(key)
            if (
                listed
                and not self._is_dropped(name)
                and (not unit or listed.casefold() == name.casefold())
            ):
                self._known[cell] = listed
            elif self._parser.is_wanted(name):
                self._known[cell] = self._spelling.setdefault((key, unit, size), name)
            else:
                self._known[cell] = None
        if self._known[cell] == "":
            self._parser.table.problem("the marker has no name.")
        return self._known[cell] or None


def _qualifying_columns(parser: Parser) -> Columns:
    table = parser.table
    columns = Columns()
    for role in ROLES.keys() - {"status", "detection"}:
        if (at := parser.column(role, *ROLES[role])) is not None:
            columns.add(role, at)
    if table.source.status is None:
        found = map(table.find, table.preset.columns.get("status", ROLES["status"]))
        columns.statuses = [at for at in found if at is not None]
    else:
        columns.statuses = [table.index(name) for name in table.source.status if name]
    return columns


def _require_no_unread_qualifier(
    parser: Parser, unused: dict[int, set[str]], columns: Columns
) -> None:
    table = parser.table
    table.line = table.header_line
    for at, cells in unused.items():
        words = {tidy(cell).casefold() for cell in cells} - {""}
        has_signs = any(COMPARATORS.get(word) for word in words if not word.isdigit())
        is_status = re.search("status|flag", table.columns[at], re.IGNORECASE)
        seeming = {
            "unit": len({parse_marker(f"x ({word})")[1:] for word in words if is_unit(word)}) > 1,
            "comparator": has_signs and words <= COMPARATORS.keys(),
            "status": not words <= COMPARATORS.keys()
            and (has_signs or (is_status and "missing" in map(usual_meaning, words))),
        }
        for role, seems in seeming.items():
            if seems and role not in columns.by_role and getattr(table.source, role) is None:
                raise table.fault(
                    f"this seems to hold each result's {role}. In site.toml, give {role} = "
                    f'"{table.columns[at]}", '
                    f'or {role} = "" if it does not.',
                    table.columns[at],
                )


def _require_no_other_marker(parser: Parser, unused: dict[int, set[str]], marker_at: int) -> None:
    """With one row for each sample, the table may as well be a wide one."""
    table = parser.table
    for at, cells in unused.items():
        if table.columns[at] and parser.is_wanted(table.columns[at]) and are_numbers(cells):
            raise table.fault(
                f'is this a marker too? In site.toml, give marker = "" if it is, or marker = '
                f'"{table.columns[marker_at]}" if each row is one result.',
                table.columns[at],
            )


def _by_name(results: dict[tuple[str, str], list[_Result]]) -> dict[str, list[_Result]]:
    """A marker's code joins its name only where two assays share that."""
    codes = Counter(name for name, code in results if code)
    named = defaultdict[str, list[_Result]](list)
    for (name, code), own in results.items():
        if code or codes[name] < 2:
            named[f"{name} ({code})" if codes[name] > 1 else name] += own
    return named


def _as_matrix(parser: Parser, results: dict[str, list[_Result]], repeats: Repeats) -> Parsed:
    table = parser.table
    rows = sorted({result.row for own in results.values() for result in own})
    require_size(table.name, len(rows), len(results))
    matrix = plain_cells(np.full((len(rows), len(results)), np.nan, np.float32))
    markers = []
    for at, (marker, own) in enumerate(results.items()):
        name, factors = in_one_unit(table, marker, [result.unit for result in own])
        markers.append(name)
        found = Cells(*np.reshape([result.cell for result in own], (-1, 3)).T)
        found.values[:] *= factors
        places = np.searchsorted(rows, [result.row for result in own])
        for part, values in zip(matrix, found, strict=True):
            part[places, at] = values
        order = np.argsort(places, kind="stable")
        counts = np.bincount(places)
        for place, end in zip(np.flatnonzero(counts > 1), counts.cumsum()[counts > 1], strict=True):
            group = order[end - counts[place] : end]
            kept = repeats.settled(
                rows[place],
                Cells(*(part[group, None] for part in found)),
                np.array([[own[one].rank] for one in group]),
                [table.rows.place(own[one].line) for one in group],
                [name],
            )
            for part, values in zip(matrix, kept, strict=True):
                part[place, at] = values.item()
    return Parsed(rows, markers, matrix)
