"""Tables with a column for each sample, as arrays' are."""

import re

import numpy as np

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
from oncofusion_client.data.formats.repeats import Repeats
from oncofusion_client.data.numbers import Cells
from oncofusion_client.data.table import MAX_ROWS
from oncofusion_client.data.words import column_key, tidy

_DETECTION = re.compile(
    r"(.*?)[\W_]*detection[\W_]*p(?:[\W_]*val(?:ue)?s?)?(?:\.\d+)?", re.IGNORECASE
)
_BETA = re.compile(r"[\W_]avg[\W_]beta$", re.IGNORECASE)  # as GenomeStudio ends a sample's column


def read_transposed(parser: Parser) -> Parsed:
    table = parser.table
    names_at = table.id_column() or 0
    detection = _detection_columns(table.columns, names_at)
    match = parser.matcher.row if parser.one_row_each else parser.matcher.any_row
    found = {}
    for at, name in enumerate(table.columns):
        if at > names_at and at not in detection.values() and not table.is_not_a_sample(name):
            name = _BETA.sub("", name)
            found[at] = match(table.source.sample_id(name) or name, f"column {at + 1}")
    rows = {at: row for at, row in found.items() if row is not None}
    tested = [at for at in rows if at in detection]
    markers, cells = _read_columns(parser, names_at, [*rows, *(detection[at] for at in tested)])
    for offset, place in enumerate(np.searchsorted([*rows], tested), start=len(rows)):
        failed = cells.values[offset] > table.source.max_detection_p
        cells.values[place, failed] = np.nan
    parsed = Parsed([*rows.values()], markers, Cells(*(part[: len(rows)] for part in cells)))
    order = {"first": 1, "last": -1}.get(table.source.repeats, 0) * np.arange(len(rows))[:, None]
    repeats = Repeats(parser.reading, table, None)
    return parser.one_each(parsed, repeats, order, [f"column {at + 1}" for at in rows])


def _detection_columns(columns: list[str], names_at: int) -> dict[int, int]:
    """By the sample's column: the one that it is named after, or else the one before it."""
    places = {_BETA.sub("", name): at for at, name in enumerate(columns)}
    return {
        places.get(found[1], at - 1) if found[1] else at - 1: at
        for at, name in enumerate(columns)
        if at > names_at + 1 and (found := _DETECTION.fullmatch(name))
    }


def _read_columns(parser: Parser, names_at: int, chosen: list[int]) -> tuple[list[str], Cells]:
    """The markers, and [columns, markers]."""
    table = parser.table
    if table.source.keep is None and not table.source.drop:
        whole = read_typed_matrix(table, names_at, chosen)
        if (
            not whole
            and (whole := read_plain_matrix(table))
            and chosen != [*range(1, len(table.columns))]
        ):
            whole = whole[0], whole[1][:, np.array(chosen, np.intp) - 1]
        if whole and LABEL_KEYS.isdisjoint(map(column_key, outermost(whole[0]))):
            return whole[0], plain_cells(whole[1].T)
    samples = [table.columns[at] for at in chosen]
    markers = list[str]()
    parsed = []
    for cells in table:
        if parser.is_wanted(name := tidy(cells[names_at])):
            if not name or column_key(name) in LABEL_KEYS or len(markers) == MAX_ROWS:
                raise table.fault(f"{name!r} cannot name a marker, or there are over {MAX_ROWS:,}.")
            markers.append(name)
            require_size(table.name, len(samples), len(markers))
            parsed.append(parser.numbers.row([cells[at] for at in chosen], samples))
    return markers, Cells(*(part.T for part in stacked(parsed, len(samples))))
