"""Large text matrices of plain numbers, such as methylation arrays, parsed on every core."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from oncofusion.record import Array
from oncofusion_client.data.formats.block import require_size
from oncofusion_client.data.numbers import LARGEST
from oncofusion_client.data.rows import MOST_LINE_BYTES, open_bytes
from oncofusion_client.data.table import Table, tidy
from oncofusion_client.work.cores import core_count

_BLOCK_BYTES = 2**22
Part = tuple[list[str], Array]


def read_plain_matrix(table: Table) -> Part | None:
    """The first column, and the rest as numbers.

    None if the file is small, or has anything unusual: the general reader then takes it, and names
    any fault.
    """
    source, delimiter = table.source, table.rows.delimiter
    special = source.where or source.missing or source.decimal == "," or delimiter == ";"
    if not table.rows.is_large or special or table.id_column() != 0:
        return None
    width, parts, waiting = len(table.columns) - 1, list[Part](), deque[Future[Part]]()
    try:
        with open_bytes(table.rows.path) as file, ThreadPoolExecutor(core_count()) as cores:
            for _ in range(table.header_line):
                file.readline(MOST_LINE_BYTES)
            lines = 0
            while block := file.read(_BLOCK_BYTES) + file.readline(MOST_LINE_BYTES):
                waiting.append(cores.submit(_parse, block, delimiter.encode(), width))
                if len(waiting) > 2 * core_count():
                    parts.append(waiting.popleft().result())
                    require_size(table.name, lines := lines + len(parts[-1][0]), width)
            parts += [part.result() for part in waiting]
    except ValueError:
        return None
    waiting.clear()
    names = [name for part_names, _ in parts for name in part_names]
    matrix, end = np.empty((len(names), width), np.float32), len(names)
    while parts:  # freeing each part as it is copied keeps the peak near one matrix
        values = parts.pop()[1]
        matrix[end - len(values) : end] = values
        end -= len(values)
    return (names, matrix) if names else None


def _parse(block: bytes, delimiter: bytes, width: int) -> Part:
    """Arrow is quickest on one long column, whatever the table's shape."""
    import pyarrow as pa
    from pyarrow import csv

    names, rests = [], []
    for line in filter(None, block.splitlines()):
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
    return names, values.reshape(len(names), width)
