"""A text file or a workbook as numbered rows of text."""

import csv
import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from oncofusion.errors import OncoFusionError, some

COMPRESSED = (".gz", ".bgz")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_LINE_BYTES = 2**26
LARGE_BYTES = 2**25  # a larger text file is streamed, and must be UTF-8
MAX_CELLS = 2 * 10**9
HEAD_ROWS = 60  # within which the header lies
Row = tuple[int, list[str]]


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    if path.stat().st_size > MAX_BYTES:
        raise OncoFusionError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB.")
    try:
        with gzip.open(path) if path.suffix.lower() in COMPRESSED else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise OncoFusionError(f"{path}: not a whole gzip file ({error}).") from None


class Rows:
    def __init__(self, path: Path, sheet: str | None, separator: str | None = None) -> None:
        self.path = path
        self._sheet = sheet
        self.name = f"{path}, sheet {sheet!r}" if sheet else str(path)
        self.delimiter = ""
        self.is_large = False
        self.is_unicode = True
        self.labels: dict[str, dict[str, str]] = {}  # only statistical packages' files have any
        self._text = ""
        if path.suffix.lower() in WORKBOOKS:
            return
        with open_bytes(path) as file:
            content = file.read(LARGE_BYTES + 1)
        self.is_large = len(content) > LARGE_BYTES
        if not self.is_large:
            decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
            self._text = decoded.unicode_markup or ""
            self.is_unicode = (decoded.original_encoding or "utf").startswith("utf")
        if "\0" in self._text:
            raise OncoFusionError(f"{path}: not text. Save it as CSV UTF-8.")
        head = list(islice(self._lines(), 3 if self.is_large else HEAD_ROWS))
        self.delimiter = separator or _likeliest_delimiter(head)

    def place(self, line: int) -> str:
        return f"line {line}"

    def __iter__(self) -> Iterator[Row]:
        if not self.delimiter:
            yield from enumerate(([*map(as_text, row)] for row in self._workbook()), start=1)
            return
        reader = csv.reader(
            self._lines(),
            delimiter=self.delimiter,
            strict=True,
            skipinitialspace=self.delimiter != " ",
        )
        try:
            for row in reader:
                yield reader.line_num, row
        except csv.Error as error:
            raise OncoFusionError(
                f"{self.name}, line {reader.line_num}: not valid CSV ({error}). Is a quotation "
                f"mark unpaired?"
            ) from None

    def _lines(self) -> Iterator[str]:
        if not self.is_large:
            yield from io.StringIO(self._text, newline="")
            return
        with open_bytes(self.path) as file:
            try:
                text = io.TextIOWrapper(file, "utf-8-sig", newline="")
                while line := text.readline(MAX_LINE_BYTES):
                    if len(line) == MAX_LINE_BYTES or file.tell() > MAX_BYTES:
                        raise OncoFusionError(
                            f"{self.path}: a line passes 64 MB, or the whole 16 GB."
                        )
                    yield line
            except UnicodeDecodeError:
                raise OncoFusionError(f"{self.path}: a file over 32 MB must be UTF-8.") from None

    def _workbook(self) -> Iterator[list[object]]:
        with _open_workbook(self.path) as book:
            sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            names = {name.strip().casefold(): name for name in book.sheet_names}
            if self._sheet is None:
                filled = [name for name in book.sheet_names if sheet(name).height]
            else:
                filled = [*filter(None, [names.get(self._sheet.strip().casefold())])]
            if len(filled) != 1:
                raise OncoFusionError(
                    f"{self.name}: name one of the sheets {some(book.sheet_names, 15)} in "
                    f"site.toml."
                )
            yield from cast(Iterator[list[object]], sheet(filled[0]).iter_rows())


def sheet_names(path: Path) -> list[str]:
    with _open_workbook(path) as book:
        return book.sheet_names


@contextmanager
def _open_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(item.file_size for item in archive.infolist()) > MAX_WORKBOOK_BYTES:
                    raise OncoFusionError(
                        f"{path}: over the limit of 1 GB unpacked. Save it as CSV."
                    )
        with CalamineWorkbook.from_path(path) as book:
            yield book
    except (CalamineError, zipfile.BadZipFile) as error:
        raise OncoFusionError(f"{path}: not a workbook that can be read ({error}).") from None


def as_text(cell: object) -> str:
    if cell is None:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _likeliest_delimiter(lines: list[str]) -> str:
    """Spaces, as R writes by default, only where nothing else splits the lines."""
    best = max("\t;,|", key=lambda delimiter: _fit(lines, delimiter))
    filled = sum(bool(line.strip()) for line in lines)
    is_spaced = not _fit(lines, best)[0] and _fit(lines, " ")[0] >= max(2, filled - 1)
    return " " if is_spaced else best


def _fit(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines this delimiter splits alike, and into how many cells."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
    except csv.Error:
        return 0, 0
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
