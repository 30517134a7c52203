"""Tables of measurements: samples in rows, samples in columns, or a row per value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.measurements import Assay
from oncofusion_client.data.formats.block import Block, Reading, join
from oncofusion_client.data.formats.long import long_columns, read_long
from oncofusion_client.data.formats.marks import settle_marks
from oncofusion_client.data.formats.parsed import Parser
from oncofusion_client.data.formats.transposed import read_transposed
from oncofusion_client.data.formats.wide import read_wide
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.opening import table_openers
from oncofusion_client.data.percent import with_stated_scale
from oncofusion_client.data.presets import PLAIN
from oncofusion_client.data.suspects import names_made_dates
from oncofusion_client.data.table import Table


def read_tables(reading: Reading) -> Iterator[Block]:
    report = reading.report
    first_markers = None
    for open_rows in table_openers(reading.data, reading.source):
        table = Table(open_rows(), reading.source, report, reading.roster.__contains__)
        if table.is_only_a_header:
            report.notes.append(f"{table.name}: no rows, so no sample has these markers.")
            report.inferred.append(f"{table.name} has no rows: remove it.")
            continue
        block = _read_table(reading, table)
        first_markers = first_markers or set(block.assay.markers)
        if set(block.assay.markers) != first_markers:
            report.inferred.append(
                f"{table.name} has other markers than the files before it: list each."
            )
        if table.source.detection:
            _drop_undetected(reading, block, table.source.detection)
        yield with_stated_scale(block, table.source)


def _read_table(reading: Reading, table: Table[AssaySource]) -> Block:
    source = table.source
    parser = Parser(reading, table)
    if long := long_columns(parser):
        shape = "a row per value"
        rows, markers, cells = read_long(parser, *long)
    else:
        shape = f"samples in {'columns' if table.transposed else 'rows'}"
        rows, markers, cells = (read_transposed if table.transposed else read_wide)(parser)
    parser.numbers.finish()
    parser.matcher.finish()
    table.line = table.header_line
    if cells.marks.any():
        settle_marks(table, markers, cells, kind_of(reading.modality).may_be_percent)
    markers = [source.rename.get(name, name) for name in markers]
    assay = _set_quality_aside(table, Assay(markers, cells.values, cells.censoring))
    if not (rows and (assay.markers or assay.quality)):
        raise table.fault("no measurements here.")
    if ids := [name for name in assay.markers[:1000] if name in reading.roster]:
        raise table.fault("a marker is named like a sample.", ids[0])
    if dates := names_made_dates(assay.markers):
        raise OncoFusionError(
            f"{table.name}: {some(dates)} is a date, and not a marker. Spreadsheets do that to "
            "names "
            "such as SEPT9. Export the table again, or give `rename` in site.toml."
        )
    listed = source.keep is not None and not any("*" in name for name in source.keep)
    shape += f", {table.preset.name}" * (table.preset is not PLAIN)
    assay = replace(assay, open_panel=bool(long) and not listed, build=source.build or "")
    return Block(f"{table.name} ({shape})", np.array(rows), assay)


def _drop_undetected(reading: Reading, block: Block, file: str) -> None:
    """By a second table, of p-values, that is laid out like the first."""
    source = reading.source.model_copy(update={"file": file, "detection": None, "scale": None})
    tables = list(read_tables(replace(reading, source=source, modality="")))
    chances = join(tables, np.arange(len(reading.roster.ids))).columns(block.assay.markers)[0]
    block.assay.values[chances[block.rows] > source.max_detection_p] = np.nan


def _set_quality_aside(table: Table[AssaySource], assay: Assay) -> Assay:
    columns = table.source.quality
    if not columns:
        return assay
    if absent := [name for name in columns.values() if name not in assay.markers]:
        raise table.fault(f"no column is named {absent[0]!r}.")
    quality = {
        measure: assay.values[:, assay.markers.index(name)] for measure, name in columns.items()
    }
    kept = [at for at, name in enumerate(assay.markers) if name not in columns.values()]
    return Assay(
        [assay.markers[at] for at in kept], assay.values[:, kept], assay.censoring[:, kept], quality
    )
