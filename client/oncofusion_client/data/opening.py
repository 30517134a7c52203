"""The tables that a layout names, from a folder or from memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from oncofusion_client.data.layout import Source, files_of
from oncofusion_client.data.rows import Rows
lazy from oncofusion_client.data.frames import FrameRows, Frames, parquet_rows

type SiteData = Path | Frames
type AnyRows = Rows | FrameRows


def table_openers(data: SiteData, source: Source) -> list[Callable[[], AnyRows]]:
    """One for each table, so that a fault in one need not hide those of the others."""
    if isinstance(data, Path):
        return [partial(open_file, path, source.sheet) for path in files_of(data, source.file)]
    return [partial(data.rows, source.file)]


def open_file(path: Path, sheet: str | None = None) -> AnyRows:
    if path.suffix.lower() != ".parquet":
        return Rows(path, sheet)

    return parquet_rows(path)


def name_of(data: SiteData, table: str) -> str:
    return str(data / table) if isinstance(data, Path) else data.name_of(table)
