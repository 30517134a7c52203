"""Tables of plain numbers, read whole: typed columns as they are, and large text on every core."""

import re
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import cast

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import csv

from oncofusion.record import Array
from oncofusion_client.data.formats.block import require_size
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import LARGEST
from oncofusion_client.data.rows import COMPRESSED, MAX_CELLS, MAX_LINE_BYTES, Rows, open_bytes
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import tidy
from oncofusion_client.local.cores import core_count

_BLOCK_BYTES = 2**22


def read_typed_matrix(
    table: Table[AssaySource], name_column: int | None, value_columns: list[int]
) -> tuple[list[str], Array] | None:
    """Each row's name, and [rows, value columns], from a DataFrame or a Parquet file.

    None if any cell needs a closer look: the general reader then takes it, and names any fault.
    """
    rows = table.rows
    source = table.source
    is_special = table.where or source.header or source.not_samples or table.header_line != 1
    if isinstance(rows, Rows) or is_special or name_column is None:
        return None
    values = rows.numbers(value_columns)
    names = [tidy(name) for name in rows.texts(name_column)]
    if values is None or not all(names) or (np.abs(values) >= LARGEST).any():
        return None
    empty_rows = np.flatnonzero(np.isnan(values).all(axis=1))
    if any(table.is_footnote([names[row]], set_apart=True) for row in empty_rows):
        return None
    for word in source.missing:
        with suppress(ValueError):  # a word that is no number cannot be in these columns
            values[values == np.float32(word)] = np.nan
    return names, values


def read_plain_matrix(table: Table[AssaySource]) -> tuple[list[str], Array] | None:
    """The first column, and the rest as numbers.

    None if the file is small, or has anything unusual: the general reader then takes it, and names
    any fault.
    """
    source = table.source
    delimiter = table.rows.delimiter
    special = (
        table.where
        or source.missing
        or source.not_samples
        or source.decimal == ","
        or delimiter in "; "
    )
    is_large_text = isinstance(table.rows, Rows) and table.rows.is_large
    if not is_large_text or special or table.id_column() != 0:
        return None
    path = cast(Rows, table.rows).path
    width = len(table.columns) - 1
    # Pages that are never written cost nothing, so reserve room for the most that could come.
    most_cells = min(
        MAX_CELLS, path.stat().st_size * (4 if path.suffix.lower() in COMPRESSED else 1) // 2
    )
    matrix = np.empty((most_cells // width + 1, width), np.float32)
    filled = 0
    names = list[str]()
    waiting = deque[Future[list[str]]]()
    try:
        with open_bytes(path) as file, ThreadPoolExecutor(core_count()) as cores:
            for _ in range(table.header_line):
                file.readline(MAX_LINE_BYTES)
            while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
                lines = list(filter(None, block.splitlines()))
                if source.until and lines and re.search(source.until.encode(), lines[-1][:100]):
                    lines.pop()
                rows = matrix[filled : filled + len(lines)]
                filled = filled + len(lines)
                require_size(table.name, filled, width)
                waiting.append(cores.submit(_parse, lines, delimiter.encode(), rows))
                if len(waiting) > 2 * core_count():
                    names += waiting.popleft().result()
            names += [name for part in waiting for name in part.result()]
    except ValueError:
        return None
    return (names, matrix[:filled]) if names else None


def _parse(lines: list[bytes], delimiter: bytes, rows: Array) -> list[str]:
    """Fills `rows`. Arrow is quickest on one long column, whatever the table's shape."""

    names = []
    rests = []
    width = rows.shape[1]
    for line in lines:
        name, _, rest = line.partition(delimiter)
        names.append(tidy(name.decode().strip('"')))
        rests.append(rest)
    cells = np.frombuffer(bytearray(b"\n").join([*rests, b""]), np.uint8)
    separators = cells == delimiter[0]
    ends = np.cumsum([0, *(len(rest) + 1 for rest in rests)])
    if not all(names) or any(
        np.count_nonzero(separators[a:b]) != width - 1 for a, b in pairwise(ends)
    ):
        raise ValueError("not a plain matrix")
    cells -= separators.view(np.uint8) * np.uint8(delimiter[0] - ord("\n") & 255)
    column = csv.read_csv(
        pa.py_buffer(cells),
        csv.ReadOptions(use_threads=False, column_names=["x"], block_size=2**18),
        csv.ParseOptions(quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"x": pa.float32()}),
        memory_pool=pa.system_memory_pool(),
    )["x"]
    values = np.concatenate([part.to_numpy(zero_copy_only=False) for part in column.chunks])
    if (np.abs(values) >= LARGEST).any():
        raise ValueError("not a plain matrix")
    rows[:] = values.reshape(rows.shape)
    return names
