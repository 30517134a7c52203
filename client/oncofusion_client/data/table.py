"""Delimited text with a `sample_id` column, read row by row."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from oncofusion.errors import OncoFusionError, some

MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
MOST_BYTES = 16 * 2**30
MOST_ROWS = 2_000_000
MOST_COLUMNS = 2_000_000
_MOST_HEADER_CHARACTERS = 2**27


def column_key(name: str) -> str:
    """`Sample ID` and `sample_id` name the same column."""
    return "_".join(name.casefold().split())


class Table:
    def __init__(self, path: Path, file: TextIO) -> None:
        self.path = path
        self.delimiter, header = self._split_header(file.readline(_MOST_HEADER_CHARACTERS))
        self._reader = csv.reader(file, delimiter=self.delimiter, strict=True)
        self.columns = [name.strip() for name in header]
        if len(self.columns) > MOST_COLUMNS:
            raise self.fault(f"more than the limit of {MOST_COLUMNS:,} columns.")
        while not self.columns[-1]:
            self.columns.pop()
        if "" in self.columns:
            raise self.fault(f"column {self.columns.index('') + 1} has no name. Name or remove it.")
        keys = [column_key(name) for name in self.columns]
        repeated = [name for name, count in Counter(self.columns).items() if count > 1]
        if repeated or keys.count("sample_id") > 1:
            raise self.fault(f"more than one column is named {some(repeated or ['sample_id'])}.")
        self._id_column = keys.index("sample_id")
        del self.columns[self._id_column]

    def _split_header(self, line: str) -> tuple[str, list[str]]:
        for delimiter in ",;\t":
            # A wrong delimiter makes one long field, which the csv module may refuse.
            if delimiter in line or len(line) < 100:
                header = next(csv.reader([line], delimiter=delimiter), [])
                if "sample_id" in map(column_key, header):
                    return delimiter, header
        if not line:
            raise OncoFusionError(f"{self.path}: the file is empty.")
        if "\0" in line:
            raise OncoFusionError(f"{self.path}: not UTF-8 text. Save it as CSV UTF-8.")
        raise OncoFusionError(
            f"{self.path}, line 1: no column is named sample_id. The first line must name the "
            "columns, separated by commas, semicolons or tabs."
        )

    @property
    def line(self) -> int:
        return self._reader.line_num + 1

    def fault(self, cause: str, column: str | None = None) -> OncoFusionError:
        place = f"line {self.line}" + (f", column {column!r}" if column else "")
        return OncoFusionError(f"{self.path}, {place}: {cause}")

    def __iter__(self) -> Iterator[tuple[str, list[str]]]:
        """Each row's sample id, and its other cells."""
        width = len(self.columns) + 1
        seen: dict[str, int] = {}
        try:
            for cells in self._reader:
                if not any(cell.strip() for cell in cells):
                    continue
                if len(cells) < width or any(cell.strip() for cell in cells[width:]):
                    raise self.fault(f"{len(cells)} cells, but the header names {width} columns.")
                del cells[width:]
                sample = cells.pop(self._id_column).strip()
                if not sample:
                    raise self.fault("the cell is empty.", "sample_id")
                if sample in seen:
                    raise self.fault(f"the sample {sample!r} is already on line {seen[sample]}.")
                if len(seen) == MOST_ROWS:
                    raise self.fault(f"more than the limit of {MOST_ROWS:,} rows.")
                seen[sample] = self.line
                yield sample, cells
        except csv.Error as error:
            raise self.fault(f"not valid CSV ({error}). Is a quotation mark unpaired?") from None


@contextmanager
def open_table(path: Path) -> Iterator[Table]:
    if path.stat().st_size > MOST_BYTES:
        raise OncoFusionError(f"{path}: larger than the limit of {MOST_BYTES >> 30} GB.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield Table(path, file)
    except UnicodeDecodeError:
        raise OncoFusionError(f"{path}: not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise OncoFusionError(f"{path}, line 1: not valid CSV ({error}).") from None
