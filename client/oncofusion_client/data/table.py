"""A table within a file: its header below any title, its rows above any footnotes."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile, islice

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.names import is_unit
from oncofusion_client.data.layout import ROW_NUMBER, Source
from oncofusion_client.data.opening import AnyRows
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.rows import HEAD_ROWS, Row

MISSING_WORDS = frozenset(
    {
        "",
        "na",
        "n/a",
        "#n/a",
        "n.a.",
        "nan",
        "null",
        "none",
        "missing",
        "?",
        "-",
        "--",
        "\N{EN DASH}",
        "\N{EM DASH}",
        ".",
    }
)
MAX_ROWS = MAX_COLUMNS = 2_000_000
_ID_KEYS = ("sampleid", "sample", "id")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0+)?(?:e\+0+)?")


def column_key(name: str) -> str:
    """`Sample ID #` and `sample_id` name the same column."""
    return "".join(filter(str.isalnum, name.casefold())) or name.strip()


def tidy(cell: str) -> str:
    return " ".join(cell.split())


def word_key(text: str) -> str:
    """For comparing a cell with a word of site.toml. `1.0` is `1`, but `Z00.0` is not `Z00`."""
    word = tidy(text).casefold()
    whole_number = _WHOLE_NUMBER.fullmatch(word)
    return whole_number[1] if whole_number else word


class Table:
    def __init__(
        self,
        rows: AnyRows,
        source: Source,
        report: ReadingLog,
        is_sample: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.rows = rows
        self.name = rows.name
        self.source = source
        self.report = report
        self.line = 0
        self._is_sample = is_sample
        self._remaining = iter(rows)
        self._first_cells_are_ids = True
        self.is_only_a_header = False
        if not rows.is_unicode:
            report.inferred.append(f"{self.name} is in a Windows encoding: save it as UTF-8.")
        self.columns = source.header or self._find_header()
        self.header_line = self.line
        if len(self.columns) > MAX_COLUMNS:
            raise self.fault(f"more than the limit of {MAX_COLUMNS:,} columns.")
        self.transposed = self._is_transposed()

    @property
    def place(self) -> str:
        return self.rows.place(self.line)

    def fault(self, cause: str, column: str | None = None) -> OncoFusionError:
        place = self.place + (f", column {column!r}" if column else "")
        return OncoFusionError(f"{self.name}, {place}: {cause}")

    def problem(self, cause: str, column: str | None = None) -> None:
        self.report.problem(self.name, str(self.fault(cause, column)))

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that any has."""
        keys = [column_key(name) for name in self.columns]
        for name in names:
            exact = [index for index, own in enumerate(self.columns) if own == name]
            alike = [index for index, key in enumerate(keys) if key == column_key(name)]
            capitals = [index for index in alike if self.columns[index] == name.upper()]
            matches = exact or (capitals if name == "id" else []) or alike
            if len(matches) > 1:
                raise self.fault(f"more than one column is named {name!r}.")
            if matches:
                return matches[0]
        return None

    def index(self, name: str) -> int:
        if (index := self.find(name)) is None:
            raise self.fault(f"no column is named {name!r}, only {some(self.columns, 12)}.")
        return index

    def id_column(self) -> int | None:
        """None if rows are numbered. With samples in columns, this column names the markers."""
        if self.source.id is not None:
            return None if self.source.id == ROW_NUMBER else self.index(self.source.id)
        named = None if self.transposed else self.find(*_ID_KEYS)
        if named is None and self.columns[0] and not (self.transposed or self._first_cells_are_ids):
            raise self.fault("no column is named sample_id. Rename it, or give `id` in site.toml.")
        return named or 0

    def __iter__(self) -> Iterator[list[str]]:
        """The rows that `where` keeps."""
        width = len(self.columns)
        footnotes = list[int]()
        after_gap = False
        wanted = {
            self.index(name): set(map(word_key, words)) for name, words in self.source.where.items()
        }
        skipped = 0
        for line, cells in self._remaining:
            self.line = line
            if not any(cell.strip() for cell in cells):
                after_gap = True
            elif self.is_footnote(cells, after_gap or bool(footnotes)):
                footnotes.append(self.line)
            elif len(cells) < width or any(cell.strip() for cell in cells[width:]):
                self.problem(f"{len(cells)} cells, but the header names {width} columns.")
            elif self.line > 50 * MAX_ROWS:
                raise self.fault(f"more than the limit of {50 * MAX_ROWS:,} lines.")
            elif all(word_key(cells[index]) in words for index, words in wanted.items()):
                after_gap = False
                yield cells[:width]
            else:
                skipped += 1
        if footnotes:
            self.report.notes.append(
                f"{self.name}: read as notes, not data: lines {some(footnotes)}."
            )
        if skipped:
            self.report.notes.append(f"{self.name}: `where` leaves out {skipped:,} rows.")

    def identified(self) -> Iterator[tuple[str, list[str]]]:
        """Each row, with its sample's id."""
        column = self.id_column()
        for number, cells in enumerate(self, start=1):
            text = str(number) if column is None else tidy(cells[column])
            if sample := self.source.sample_id(text):
                yield sample, cells
            else:
                self.problem(f"{text!r} does not match id_pattern." if text else "the id is empty.")

    def is_footnote(self, cells: list[str], set_apart: bool) -> bool:
        first = tidy(cells[0])
        alone = len(self.columns) > 1 and not any(cell.strip() for cell in cells[1:])
        if not (alone or len(cells) < len(self.columns)) or self._names_a_sample(first):
            return False
        prose = first.startswith(("*", "#", "†", "‡")) or ": " in first
        return prose or (" " in first and (set_apart or first.count(" ") > 3))

    def _names_a_sample(self, cell: str) -> bool:
        return self._is_sample(self.source.sample_id(tidy(cell)) or "")

    def _find_header(self) -> list[str]:
        if stated := self.source.header_line:
            self._remaining = dropwhile(lambda row: row[0] < stated, self._remaining)
        head = list(islice(self._remaining, 4 if self.rows.is_large else HEAD_ROWS))
        filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
        if not any(filled):
            raise OncoFusionError(f"{self.name}: the file is empty.")
        wanted = {column_key(self.source.id)} if self.source.id else set(_ID_KEYS[:1])
        named = (
            at for at, (_, cells) in enumerate(head) if wanted & set(map(column_key, cells[:100]))
        )
        wide = (
            at
            for at, count in enumerate(filled)
            if count >= min(max(filled), max(2, max(filled) / 2))
        )
        at = 0 if stated else next(chain(named, wide))
        if at and head[at - 1][1][:1] == [""] and 0 < filled[at - 1] == filled[at] - 1:
            at -= 1  # a header that lacks only the name of its first column
        (self.line, header) = head[at]
        if any(filled[:at]):
            self.report.inferred.append(f"{self.name} has a title: give header_line = {self.line}.")
        below = [row for row in head[at + 1 :] if any(row[1])]
        columns = [tidy(name) for name in header]
        while columns and not columns[-1]:
            columns.pop()
        if not columns:
            raise self.fault("the header is empty.")
        if len(below) > 1 and all(
            len(cells) == len(header) + 1 and cells[-1] for _, cells in below[:2]
        ):
            columns.insert(0, "")  # R leaves out the name of its column of row names
        rest: list[Row] = head[at + 1 :]
        if (
            below
            and _is_row_of_units(below[0][1])
            and not any(map(self._names_a_sample, below[0][1][:200]))
        ):
            rest.remove(below[0])
            units = [cell.strip("()[] ") for cell in below[0][1]] + [""] * len(columns)
            columns = [
                f"{name} ({unit})" if is_unit(unit) else name
                for name, unit in zip(columns, units, strict=False)
            ]
        self._first_cells_are_ids = any(self._names_a_sample(cells[0]) for _, cells in below)
        self._remaining = chain(rest, self._remaining)
        if not any(cell.strip() for _, cells in rest for cell in cells):
            filled_rows = (row for row in self._remaining if any(map(str.strip, row[1])))
            first = list(islice(filled_rows, 1))
            self.is_only_a_header = not first and not self._names_a_sample(columns[0])
            self._remaining = chain(first, self._remaining)
        return columns

    def _is_transposed(self) -> bool:
        if self.source.samples_in:
            return self.source.samples_in == "columns"
        named = any(map(self._names_a_sample, self.columns[1:200]))
        if named and self._first_cells_are_ids and self.find(*_ID_KEYS) is None:
            raise self.fault("both rows and columns are named like samples. Give `samples_in`.")
        return named and not self._first_cells_are_ids


def _is_row_of_units(cells: list[str]) -> bool:
    return any(map(is_unit, cells[:200])) and not any(map(str.isdigit, "".join(cells)))
