"""Tables of measurements: samples in rows, samples in columns, or a row per value."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from oncofusion.preprocessing.measurements import Assay
from oncofusion.preprocessing.names import is_unit
from oncofusion.record import Array
from oncofusion_client.data.formats.block import Block, Reading, require_size
from oncofusion_client.data.formats.matrix import read_plain_matrix, read_typed_matrix
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.opening import table_openers
from oncofusion_client.data.roster import Matcher
from oncofusion_client.data.table import MAX_ROWS, Table, column_key, tidy

_LABEL_KEYS = frozenset({"cancer", "cancertype", "stage", "patientid", "mrn", "dob", "nhsnumber"})
_MANY_MARKERS = 10**4
Parsed = tuple[list[int], list[str], Array, Array]  # roster rows, markers, values, censoring


def read_tables(reading: Reading) -> Iterator[Block]:
    source = reading.source
    first_markers = None
    for open_rows in table_openers(reading.data, source):
        table = Table(open_rows(), source, reading.report, reading.roster.__contains__)
        if table.is_only_a_header:
            reading.report.notes.append(f"{table.name}: no rows, so no sample has these markers.")
            reading.report.inferred.append(f"{table.name} has no rows: remove it.")
            continue
        matcher = reading.matcher(table.name)
        numbers = NumberReader(table, source.below, source.above)
        long = None if table.transposed else _long_columns(table, source)
        if long:
            rows, markers, values, censoring = _read_long(table, source, matcher, numbers, *long)
        else:
            read = _read_transposed if table.transposed else _read_wide
            rows, markers, values, censoring = read(table, source, matcher, numbers)
        numbers.finish()
        matcher.finish()
        table.line = table.header_line
        assay = Assay([source.rename.get(name, name) for name in markers], values, censoring)
        assay = _set_quality_aside(table, source, assay)
        if not (rows and (assay.markers or assay.quality)):
            raise table.fault("no measurements here.")
        if ids := [name for name in assay.markers[:1000] if name in reading.roster]:
            raise table.fault("a marker is named like a sample.", ids[0])
        first_markers = first_markers or set(assay.markers)
        if set(assay.markers) != first_markers:
            reading.report.inferred.append(
                f"{table.name} has other markers than the files before it: list each in site.toml."
            )
        listed = source.keep is not None and not any("*" in name for name in source.keep)
        shape = (
            "a row per value" if long else f"samples in {'columns' if table.transposed else 'rows'}"
        )
        yield Block(
            f"{table.name} ({shape})",
            np.array(rows),
            replace(assay, open_panel=bool(long) and not listed, build=source.build or ""),
        )


def selector(source: AssaySource) -> Callable[[str], bool]:
    """By `keep` and `drop`, in which `*` stands for any text."""

    def matcher(patterns: list[str]) -> Callable[[str], object]:
        escaped = (re.escape(tidy(pattern)).replace(r"\*", ".*") for pattern in patterns)
        return re.compile("|".join(escaped) or "(?!)", re.IGNORECASE).fullmatch

    kept = matcher(["*"] if source.keep is None else source.keep)
    dropped = matcher(source.drop)
    return lambda name: name in source.quality.values() or bool(kept(name) and not dropped(name))


def _read_wide(
    table: Table, source: AssaySource, matcher: Matcher, numbers: NumberReader
) -> Parsed:
    wanted = selector(source)
    skipped = {table.id_column(), *map(table.index, source.where)}
    if not table.columns[0]:
        skipped.add(0)  # the row numbers that pandas and R write
    chosen = [at for at, name in enumerate(table.columns) if at not in skipped and wanted(name)]
    markers = [table.columns[at] for at in chosen]
    for name in _outermost(markers):
        if not name:
            raise table.fault(
                f"column {chosen[markers.index(name)] + 1} has no name. Name or remove it."
            )
        if column_key(name) in _LABEL_KEYS:
            raise table.fault("belongs in the table of samples, or the model would learn it.", name)
    if len(chosen) == len(table.columns) - 1 and (plain := read_plain_matrix(table)):
        ids, matrix = plain
        found = [
            matcher.row(source.sample_id(name) or name, f"row {at + 1}")
            for at, name in enumerate(ids)
        ]
        return _matched(found, markers, matrix)
    typed = read_typed_matrix(table, table.id_column(), chosen)
    if typed and all(samples := [source.sample_id(name) or "" for name in typed[0]]):
        first = table.header_line + 1
        found = [
            matcher.row(sample, table.rows.place(line))
            for line, sample in enumerate(samples, start=first)
        ]
        return _matched(found, markers, typed[1])
    rows = []
    parsed = []
    for sample, cells in table.identified():
        if (row := matcher.row(sample, table.place)) is not None:
            rows.append(row)
            require_size(table.name, len(rows), len(markers))
            parsed.append(numbers.row([cells[at] for at in chosen], markers))
    return rows, markers, *_stacked(parsed, len(markers))


def _read_transposed(
    table: Table, source: AssaySource, matcher: Matcher, numbers: NumberReader
) -> Parsed:
    names_at = table.id_column() or 0
    wanted = selector(source)
    columns = [at for at in range(len(table.columns)) if at > names_at]
    found = [
        matcher.row(source.sample_id(table.columns[at]) or table.columns[at], f"column {at + 1}")
        for at in columns
    ]
    if source.keep is None and not source.drop:
        plain = read_typed_matrix(table, names_at, columns) or read_plain_matrix(table)
        if plain and _LABEL_KEYS.isdisjoint(map(column_key, _outermost(plain[0]))):
            return _matched(found, plain[0], plain[1].T)
    chosen = [at for at, row in zip(columns, found, strict=True) if row is not None]
    samples = [table.columns[at] for at in chosen]
    markers = list[str]()
    parsed = []
    for cells in table:
        if wanted(name := tidy(cells[names_at])):
            if not name or column_key(name) in _LABEL_KEYS or len(markers) == MAX_ROWS:
                raise table.fault(f"{name!r} cannot name a marker, or there are over {MAX_ROWS:,}.")
            markers.append(name)
            require_size(table.name, len(samples), len(markers))
            parsed.append(numbers.row([cells[at] for at in chosen], samples))
    values, censoring = _stacked(parsed, len(samples))
    return [row for row in found if row is not None], markers, values.T, censoring.T


def _outermost(markers: list[str]) -> list[str]:
    """In an array's many probes, a label that someone pasted in lies at either end."""
    return markers if len(markers) < _MANY_MARKERS else markers[:100] + markers[-100:]


def _long_columns(table: Table, source: AssaySource) -> tuple[int, int] | None:
    if source.marker or source.value:
        return table.index(source.marker or "marker"), table.index(source.value or "value")
    if len(table.columns) > 10:
        return None
    marker = table.find("marker", "analyte", "feature", "variable", "test")
    value = table.find("value", "result", "concentration")
    return None if marker is None or value is None else (marker, value)


def _read_long(
    table: Table,
    source: AssaySource,
    matcher: Matcher,
    numbers: NumberReader,
    marker_at: int,
    value_at: int,
) -> Parsed:
    wanted = selector(source)
    unit_at = table.find("unit", "units")
    named = [name for name in source.keep or [] if "*" not in name]
    spelling = {name.casefold(): name for name in named}
    cells_by_marker: dict[str, dict[int, tuple[float, int]]] = {name: {} for name in named}
    for sample, cells in table.identified():
        if not wanted(name := tidy(cells[marker_at])):
            continue
        name = spelling.setdefault(name.casefold(), name)
        if unit_at is not None and is_unit(cells[unit_at]):
            name = f"{name} ({tidy(cells[unit_at])})"
        if not name:
            table.problem("the marker has no name.")
        elif (row := matcher.row(sample, table.place, name)) is not None:
            value = numbers.cell(cells[value_at], table.columns[value_at])
            cells_by_marker.setdefault(name, {})[row] = value
    rows = sorted({row for column in cells_by_marker.values() for row in column})
    require_size(table.name, len(rows), len(cells_by_marker))
    values = np.full((len(rows), len(cells_by_marker)), np.nan, np.float32)
    censoring = np.zeros(values.shape, np.int8)
    for at, column in enumerate(cells_by_marker.values()):
        places = np.searchsorted(rows, [*column])
        values[places, at], censoring[places, at] = np.reshape([*column.values()], (-1, 2)).T
    return rows, list(cells_by_marker), values, censoring


def _stacked(parsed: list[tuple[Array, Array]], width: int) -> tuple[Array, Array]:
    values, censoring = zip(*parsed, strict=True) if parsed else ([], [])
    shape = (len(parsed), width)
    return np.array(values, np.float32).reshape(shape), np.array(censoring, np.int8).reshape(shape)


def _matched(found: list[int | None], markers: list[str], values: Array) -> Parsed:
    values = values[[row is not None for row in found]] if None in found else values
    return (
        [row for row in found if row is not None],
        markers,
        values,
        np.zeros(values.shape, np.int8),
    )


def _set_quality_aside(table: Table, source: AssaySource, assay: Assay) -> Assay:
    if not source.quality:
        return assay
    if absent := [name for name in source.quality.values() if name not in assay.markers]:
        raise table.fault(f"no column is named {absent[0]!r}.")
    quality = {
        measure: assay.values[:, assay.markers.index(name)]
        for measure, name in source.quality.items()
    }
    kept = [at for at, name in enumerate(assay.markers) if name not in source.quality.values()]
    return Assay(
        [assay.markers[at] for at in kept], assay.values[:, kept], assay.censoring[:, kept], quality
    )
