"""Tables with a row for each sample."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from oncofusion.errors import some
from oncofusion.preprocessing.names import parse_marker
from oncofusion_client.data.formats.block import require_size
from oncofusion_client.data.formats.matrix import read_plain_matrix, read_typed_matrix
from oncofusion_client.data.formats.parsed import (
    LABEL_KEYS,
    Parsed,
    Parser,
    outermost,
    plain_cells,
    stacked,
)
from oncofusion_client.data.formats.qualifiers import ROLES, Columns, Qualifier
from oncofusion_client.data.formats.repeats import Repeats
from oncofusion_client.data.formats.units import in_one_unit
from oncofusion_client.data.header import Header, are_numbers
from oncofusion_client.data.numbers import Cells
from oncofusion_client.data.words import column_key

_ROLE_OF = {column_key(name): role for role, names in ROLES.items() for name in names}
_ENDINGS = tuple(_ROLE_OF)


def read_wide(parser: Parser) -> Parsed:
    table = parser.table
    qualifying = _qualifying_columns(parser)
    chosen = _marker_columns(parser, qualifying)
    markers = [table.columns[at] for at in chosen]
    for name in outermost(markers):
        if column_key(name) in LABEL_KEYS:
            raise table.fault("belongs in the table of samples, or the model would learn it.", name)
    qualified = {place: qualifying[at] for place, at in enumerate(chosen) if at in qualifying}
    is_plain = not qualified and all(markers) and table.source.within_days is None
    if is_plain and parser.one_row_each and (whole := _read_whole(parser, chosen, markers)):
        return whole
    return _read_by_row(parser, chosen, qualified)


def _marker_columns(parser: Parser, qualifying: dict[int, Columns]) -> list[int]:
    table = parser.table
    id_at = table.id_column()
    skipped = {id_at, *table.where, *(at for own in qualifying.values() for at in own.all())}
    if table.source.date:
        skipped.add(table.index(table.source.date))
    if not table.columns[0]:
        skipped.add(0)  # the row numbers that pandas and R write
    first = (id_at or 0) if table.preset.markers_follow_id else 0
    candidates = table.header.markers or range(first, len(table.columns))
    return [at for at in candidates if at not in skipped and parser.is_wanted(table.columns[at])]


def _qualifying_columns(parser: Parser) -> dict[int, Columns]:
    """By the column of the marker, after which they are named, as in `CEA unit`."""
    table = parser.table
    found = defaultdict[int, Columns](Columns)
    keys = [column_key(name) for name in table.columns]
    places: dict[str, int] = {}
    for at, key in enumerate(keys):
        for ending in _ENDINGS if key.endswith(_ENDINGS) else ():
            places = places or _places_by_key(table.columns)
            role = _ROLE_OF[ending]
            marker = places.get(key.removesuffix(ending)) if key.endswith(ending) else None
            is_off = getattr(table.source, role) in ("", [])
            is_measurement = role in ("status", "unit") and are_numbers(
                table.header.first_cells(at)
            )
            # A column that the user keeps by name, such as `smoking_status`, is a marker.
            if (
                marker is not None
                and not (is_off or is_measurement)
                and table.columns[at] not in (table.source.keep or ())
            ):
                found[marker].add(role, at)
                found[marker].reads_hl7_codes = False
    if taken := [table.columns[at] for own in found.values() for at in sorted(own.all())]:
        table.report.notes.append(f"{table.name}: these qualify a marker: {some(taken)}.")
    if table.source.status is None:
        for at, verdict in _panel_verdicts(table.header, keys):
            found[at].statuses.append(verdict)
    statuses = [table.index(name) for name in table.source.status or () if name]
    for at, name in enumerate(table.columns if statuses or table.header.limits else ()):
        if at not in statuses and (at in found or parser.is_wanted(name)):
            found[at].statuses += statuses
            found[at].limits = _limits(parser, at)
    return found


def _panel_verdicts(header: Header, keys: list[str]) -> Iterator[tuple[int, int]]:
    """Each marker's column in Olink's wide export, with that of its own panel's QC warning."""
    for verdict, panel in header.panels.items():
        if keys[verdict : verdict + 1] == ["qcwarning"]:
            yield from (
                (at, verdict) for at in header.markers or () if header.panels.get(at) == panel
            )


def _places_by_key(names: list[str]) -> dict[str, int]:
    """`CEA value` is also known as `CEA`."""
    places = {column_key(parse_marker(name)[0]): at for at, name in enumerate(names)}
    bare = {key.removesuffix("value").removesuffix("result"): at for key, at in places.items()}
    return {key: at for key, at in bare.items() if key} | places


def _limits(parser: Parser, at: int) -> dict[str, float]:
    """The strictest of each kind, where several plates have their own."""
    limits = {}
    for kind, rows in parser.table.header.limits.items():
        texts = (
            cells[at] for _, cells in rows if at < len(cells) and cells[at].strip()[:1].isdigit()
        )
        if values := [parser.numbers.cell(text, parser.table.columns[at]).value for text in texts]:
            limits[kind] = min(values) if kind == "uloq" else max(values)
    return limits


def _read_whole(parser: Parser, chosen: list[int], markers: list[str]) -> Parsed | None:
    table = parser.table
    first = 1
    place: Callable[[int], str] = "row {}".format
    matrix = read_plain_matrix(table) if len(chosen) == len(table.columns) - 1 else None
    if not matrix:
        first, place = table.header_line + 1, table.rows.place
        matrix = read_typed_matrix(table, table.id_column(), chosen)
    if not (matrix and all(samples := [table.source.sample_id(name) or "" for name in matrix[0]])):
        return None
    found = [parser.matcher.row(name, place(at)) for at, name in enumerate(samples, start=first)]
    values = matrix[1][[row is not None for row in found]] if None in found else matrix[1]
    return Parsed([row for row in found if row is not None], markers, plain_cells(values))


def _read_by_row(parser: Parser, chosen: list[int], qualified: dict[int, Columns]) -> Parsed:
    table = parser.table
    markers = [table.columns[at] for at in chosen]
    nameless = [at for at in chosen if not table.columns[at]]
    qualifier = Qualifier(table, parser.numbers)
    repeats = Repeats(parser.reading, table, parser.column("date"))
    rows, places, ranks, parsed = list[int](), list[str](), [], list[Cells]()
    units = {place: list[str]() for place, own in qualified.items() if "unit" in own.by_role}
    for sample, cells in table.identified():
        match = parser.matcher.row if parser.one_row_each else parser.matcher.any_row
        if (row := match(sample, table.place)) is None or (
            rank := repeats.rank(row, cells)
        ) is None:
            continue
        for at in nameless:
            if cells[at].strip():
                raise table.fault(f"column {at + 1} has no name. Name or remove it.")
        own = parser.numbers.row(
            ["" if place in qualified else cells[at] for place, at in enumerate(chosen)]
            if qualified
            else [cells[at] for at in chosen],
            markers,
        )
        own_ranks = np.full(len(chosen) if qualified else 1, rank, float)
        for place, columns in qualified.items():
            cell, standing = qualifier.result(cells, chosen[place], columns)
            own.values[place], own.censoring[place], own.marks[place] = cell
            own_ranks[place] = repeats.rank(row, cells, standing)
        for place, column in units.items():
            column.append(qualified[place].text("unit", cells))
        rows.append(row)
        places.append(table.place)
        ranks.append(own_ranks)
        parsed.append(own)
        require_size(table.name, len(rows), len(markers))
    found = stacked(parsed, len(markers))
    for place, column in units.items():
        given = np.flatnonzero(~np.isnan(found.values[:, place]))
        markers[place], factors = in_one_unit(table, markers[place], [column[at] for at in given])
        found.values[given, place] *= factors
    qualifier.finish()
    result = parser.one_each(Parsed(rows, markers, found), repeats, np.array(ranks), places)
    return result.only([at for at, name in enumerate(markers) if name]) if nameless else result
