"""A table within a file: its header below any title, its rows above any footnotes."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, dropwhile, islice, takewhile

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.header import ID_KEYS, Header, HeaderError, find_header
from oncofusion_client.data.layout import ROW_NUMBER, Source
from oncofusion_client.data.opening import AnyRows
from oncofusion_client.data.presets import PLAIN, first_lines, preset_of
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.rows import HEAD_ROWS, Row
from oncofusion_client.data.words import any_of, column_key, tidy, word_key

MAX_ROWS = MAX_COLUMNS = 2_000_000
_OF_IDS = re.compile(r"patient|subject|sample|specimen|participant|[\W_]id$", re.IGNORECASE)


class Table[SourceT: Source = Source]:
    def __init__(
        self,
        rows: AnyRows,
        source: SourceT,
        report: ReadingLog,
        is_sample: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self.rows = rows
        self.name = rows.name
        self.report = report
        self.preset = preset_of(first_lines(rows), source.preset)
        self.source = self.preset.applied_to(source)
        self.line = 0
        self._is_sample = is_sample
        self._is_not_a_sample = any_of(self.source.not_samples)
        self._remaining = iter(rows)
        self._first_cells_are_ids = True
        self.is_only_a_header = False
        if self.preset is not PLAIN and not source.preset:
            report.inferred.append(
                f'{self.name} has a signature: give preset = "{self.preset.name}".'
            )
        if not rows.is_unicode:
            report.inferred.append(f"{self.name} is in a Windows encoding: save it as UTF-8.")
        self._skip_to_the_table()
        self.header = Header(0, source.header, []) if source.header else self._read_header()
        self.columns = self.header.columns
        self.line = self.header_line = self.header.line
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

    @cached_property
    def _keys(self) -> list[str]:
        return [column_key(name) for name in self.columns]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that any has."""
        keys = self._keys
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
        named = None if self.transposed else self._named_id_column()
        if named is None and self.columns[0] and not (self.transposed or self._first_cells_are_ids):
            raise self.fault("no column is named sample_id. Rename it, or give `id` in site.toml.")
        if named is None and not self.transposed and self._first_column_counts_rows():
            raise self.fault("the first column may number the rows. Give `id` in site.toml.")
        return named or 0

    def _first_column_counts_rows(self) -> bool:
        """As R and pandas write them, beside a column that may hold the real ids."""
        numbers = self.header.first_cells(0)[:3]
        is_counting = numbers in (["0", "1", "2"][: len(numbers)], ["1", "2", "3"][: len(numbers)])
        return is_counting and not self.columns[0] and any(map(_OF_IDS.search, self.columns[:100]))

    def _named_id_column(self) -> int | None:
        """Of several that a preset allows, one that holds samples' ids."""
        found = [
            at for name in self.preset.columns.get("id", ()) if (at := self.find(name)) is not None
        ]
        holding = (
            at
            for at in found
            for _, cells in self.header.rest
            if any(map(self._names_a_sample, cells[at : at + 1]))
        )
        return next(chain(holding, found), None) if found else self.find(*ID_KEYS)

    @property
    def where(self) -> dict[int, list[str]]:
        """By column."""
        usual = {
            at: words
            for name, words in self.preset.where.items()
            if (at := self.find(name)) is not None
        }
        return usual | {self.index(name): words for name, words in self.source.where.items()}

    def __iter__(self) -> Iterator[list[str]]:
        """The rows that `where` keeps."""
        width = len(self.columns)
        footnotes = list[int]()
        after_gap = False
        wanted = {at: any_of(map(word_key, words)) for at, words in self.where.items()}
        skipped = 0
        for line, cells in self._remaining:
            self.line = line
            if not any(cell.strip() for cell in cells):
                after_gap = True
            elif self.is_footnote(cells, after_gap or bool(footnotes)):
                footnotes.append(self.line)
            elif (
                self._is_not_a_sample(tidy(cells[0]))
                and not self._names_a_sample(cells[0])
                and len(cells) < width
            ):
                skipped += 1
            elif len(cells) < width or any(cell.strip() for cell in cells[width:]):
                self.problem(f"{len(cells)} cells, but the header names {width} columns.")
            elif self.line > 50 * MAX_ROWS:
                raise self.fault(f"more than the limit of {50 * MAX_ROWS:,} lines.")
            elif all(matches(word_key(cells[at])) for at, matches in wanted.items()):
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
        left_out: dict[str, None] = {}
        for number, cells in enumerate(self, start=1):
            text = str(number) if column is None else tidy(cells[column])
            if self.is_not_a_sample(text):
                left_out[text] = None
            elif sample := self.source.sample_id(text):
                yield sample, cells
            else:
                self.problem(f"{text!r} does not match id_pattern." if text else "the id is empty.")
        if left_out:
            self.report.notes.append(
                f"{self.name}: left out, as they are not samples: {some(left_out)}."
            )

    def is_not_a_sample(self, text: str) -> bool:
        """A standard, a blank or a row of the maker's own, unless the table of samples lists it."""
        is_the_makers = (
            not text and self.preset is not PLAIN and self.line < self.header_line + HEAD_ROWS
        )
        return is_the_makers or bool(self._is_not_a_sample(text) and not self._names_a_sample(text))

    def is_footnote(self, cells: list[str], set_apart: bool) -> bool:
        first = tidy(cells[0])
        alone = len(self.columns) > 1 and not any(cell.strip() for cell in cells[1:])
        if not (alone or len(cells) < len(self.columns)) or self._names_a_sample(first):
            return False
        prose = first.startswith(("*", "#", "†", "‡")) or ": " in first
        return prose or (" " in first and (set_apart or first.count(" ") > 3))

    def _names_a_sample(self, cell: str) -> bool:
        return self._is_sample(self.source.sample_id(tidy(cell)) or "")

    def _skip_to_the_table(self) -> None:
        source = self.source
        if source.after and not any(_has(source.after, row) for row in self._remaining):
            raise OncoFusionError(
                f"{self.name}: no line matches {source.after!r}, after which the table lies."
            )
        if stated := source.header_line:
            self._remaining = dropwhile(lambda row: row[0] < stated, self._remaining)

    def _read_header(self) -> Header:
        source = self.source
        is_brief = self.rows.is_large and self.preset is PLAIN and not source.names_row
        head = list(islice(self._remaining, 4 if is_brief else HEAD_ROWS))
        if not any(cell.strip() for _, cells in head for cell in cells):
            raise OncoFusionError(f"{self.name}: the file is empty.")
        ids = [source.id] if source.id else self.preset.columns.get("id", ID_KEYS[:1])
        try:
            header = find_header(head, source, ids, self._names_a_sample)
        except HeaderError as error:
            raise OncoFusionError(f"{self.name}: {error}") from None
        if header.has_title and self.preset is PLAIN and not source.names_row:
            self.report.inferred.append(
                f"{self.name} has a title: give header_line = {header.line}."
            )
        self._first_cells_are_ids = any(
            cells and self._names_a_sample(cells[0]) for _, cells in header.rest
        )
        self._remaining = chain(header.rest, self._remaining)
        if until := source.until:
            self._remaining = takewhile(lambda row: not _has(until, row), self._remaining)
        first = list(islice((row for row in self._remaining if any(map(str.strip, row[1]))), 1))
        self.is_only_a_header = not first and not self._names_a_sample(header.columns[0])
        self._remaining = chain(first, self._remaining)
        return header

    def _is_transposed(self) -> bool:
        if self.source.samples_in:
            return self.source.samples_in == "columns"
        if self.preset is not PLAIN:
            return False
        named = any(map(self._names_a_sample, self.columns[1:200]))
        if named and self._first_cells_are_ids and self.find(*ID_KEYS) is None:
            raise self.fault("both rows and columns are named like samples. Give `samples_in`.")
        return named and not self._first_cells_are_ids


def _has(pattern: str, row: Row) -> bool:
    return bool(re.search(pattern, "\t".join(cell.strip() for cell in row[1][:100])))
