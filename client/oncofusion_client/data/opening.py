"""The tables that a layout names, from a folder or from memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from oncofusion_client.data.layout import Source, files_of
from oncofusion_client.data.rows import Rows
lazy from oncofusion_client.data.frames import FrameRows, Frames, package_rows, parquet_rows

PACKAGE_FILES = {
    ".sav": "sav",
    ".zsav": "sav",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}

type SiteData = Path | Frames
type AnyRows = Rows | FrameRows


def table_openers(data: SiteData, source: Source) -> list[Callable[[], AnyRows]]:
    """One for each table, so that a fault in one need not hide those of the others."""
    if isinstance(data, Path):
        return [
            partial(open_file, path, source.sheet, source.separator)
            for path in files_of(data, source.file)
        ]
    return [partial(data.rows, source.file)]


def open_file(path: Path, sheet: str | None = None, separator: str | None = None) -> AnyRows:
    suffix = path.suffix.lower()
    if suffix in PACKAGE_FILES:
        return package_rows(path, PACKAGE_FILES[suffix])
    return parquet_rows(path) if suffix == ".parquet" else Rows(path, sheet, separator)


def name_of(data: SiteData, table: str) -> str:
    return str(data / table) if isinstance(data, Path) else data.name_of(table)
