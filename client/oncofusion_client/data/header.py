"""Finding a table's header among its first rows, with the rows of units and limits below it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from oncofusion.preprocessing.names import is_unit
from oncofusion_client.data.layout import Source
from oncofusion_client.data.presets import ROW_ABOVE
from oncofusion_client.data.rows import Row
from oncofusion_client.data.words import MISSING_WORDS, column_key, tidy, word_key

ID_KEYS = ("sampleid", "sample", "id")
_LIMIT_ROW = re.compile(r"(LOD|LLOQ|ULOQ)\b", re.IGNORECASE)
_LIKE_AN_ID = re.compile(r"id|sample|patient|subject|^$", re.IGNORECASE)
_LEADING_CELLS = 100  # among which an id or a row's label lies


class HeaderError(Exception):
    """The table adds the file's name."""


@dataclass
class Header:
    line: int
    columns: list[str]
    rest: list[Row]  # of the first rows, those that may hold data
    has_title: bool = False
    markers: list[int] | None = None  # the columns, if a row of their own names them
    limits: dict[str, list[Row]] = field(default_factory=dict)  # "lod", "lloq" or "uloq"
    panels: dict[int, str] = field(default_factory=dict)  # by column, from Olink's row of them

    def first_cells(self, column: int) -> list[str]:
        return [cells[column] for _, cells in self.rest if column < len(cells)]


def find_header(
    head: list[Row], source: Source, ids: Sequence[str], is_sample: Callable[[str], bool]
) -> Header:
    """`ids` are names that the column of ids may have."""
    at = 0 if source.header_line else _header_index(head, ids, source.names_row)
    line, cells = head[at]
    header = Header(line, [tidy(name) for name in cells], head[at + 1 :])
    header.has_title = any(any(map(str.strip, cells)) for _, cells in head[:at])
    if source.names_row:
        _take_names(header, head, at, source)
    while header.columns and not header.columns[-1]:
        header.columns.pop()
    if not header.columns:
        raise HeaderError(f"line {line}, the header, is empty.")
    if _lacks_its_first_name(cells, [own for _, own in header.rest if any(own)]):
        header.columns.insert(0, "")
    _take_units_and_limits(header, is_sample)
    return header


def _header_index(head: list[Row], ids: Sequence[str], names_row: str | None) -> int:
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in head]
    named = (
        at
        for wanted in (ids, [names_row or ""])
        for at, (_, cells) in enumerate(head)
        if {*map(column_key, filter(None, wanted))} & {*map(column_key, cells[:_LEADING_CELLS])}
    )
    least = min(max(filled), max(2, max(filled) / 2))
    at = next(chain(named, (at for at, count in enumerate(filled) if count >= least)))
    # A header may lack only the name of its first column.
    if (
        at
        and not names_row
        and head[at - 1][1][:1] == [""]
        and 0 < filled[at - 1] == filled[at] - 1
    ):
        return at - 1
    return at


def _lacks_its_first_name(header: list[str], below: list[list[str]]) -> bool:
    """R leaves out the name of its column of row names."""
    if len(below) < 2 or any(len(cells) != len(header) + 1 for cells in below[:2]):
        return False
    if any(cells[-1] for cells in below if len(cells) == len(header) + 1):
        return True
    if not any(map(_LIKE_AN_ID.search, header[:_LEADING_CELLS])):
        raise HeaderError("the rows have one cell more than the header. Name the first column.")
    return False


def _take_names(header: Header, head: list[Row], at: int, source: Source) -> None:
    if source.names_row == ROW_ABOVE:
        wanted = column_key(getattr(source, "value", None) or "")
        names = head[at - 1][1] if at else []
        places = [
            place
            for place, name in enumerate(header.columns[: len(names)])
            if wanted in ("", column_key(name)) and names[place].strip()
        ]
    else:
        start, names = _labelled_row(head, source.names_row)
        places = [place for place in range(start + 1, len(names)) if names[place].strip()]
    if not places:
        raise HeaderError(f"no row names the markers, as names_row = {source.names_row!r} says.")
    codes = _labelled_row(head, getattr(source, "code", None))[1] + [""] * len(names)
    uses = Counter(tidy(names[place]) for place in places)
    header.columns += [""] * (len(names) - len(header.columns))
    for place in places:
        name = tidy(names[place])
        is_shared = uses[name] > 1 and codes[place].strip()
        header.columns[place] = f"{name} ({tidy(codes[place])})" if is_shared else name
    header.markers = places
    header.panels = dict(enumerate(_labelled_row(head, "Panel")[1]))


def _labelled_row(head: list[Row], label: str | None) -> tuple[int, list[str]]:
    """The label's place, and the row's cells."""
    for _, cells in head if label else ():
        keys = [*map(column_key, cells[:_LEADING_CELLS])]
        if column_key(label or "") in keys:
            return keys.index(column_key(label or "")), cells
    return 0, []


def _take_units_and_limits(header: Header, is_sample: Callable[[str], bool]) -> None:
    """From the rows above the first sample's."""
    ids = [
        at for at, name in enumerate(header.columns[:_LEADING_CELLS]) if column_key(name) in ID_KEYS
    ]
    for row in [row for row in header.rest if any(row[1])]:
        cells = row[1]
        leading = cells[:_LEADING_CELLS]
        if any(
            is_sample(cell) for cell in ([cells[at] for at in ids if at < len(cells)] or leading)
        ):
            break
        after_id = cells[min(ids, default=0) :]
        if label := next(filter(None, map(_LIMIT_ROW.match, map(str.strip, leading))), None):
            header.limits.setdefault(label[1].casefold(), []).append(row)
        elif any(map(is_unit, after_id[:200])) and not any(map(_is_number, after_id)):
            for at, cell in enumerate(cells[: len(header.columns)]):
                if is_unit(unit := cell.strip("()[] ")):
                    header.columns[at] += f" ({unit})"
        elif any(map(_is_number, after_id[1:])):
            break
        else:
            continue
        header.rest.remove(row)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[<>\s+-]*[\d.,]+(e[+-]?\d+)?\s*", cell, re.IGNORECASE))


def are_numbers(cells: Iterable[str]) -> bool:
    """All but the missing ones, and at least one."""
    given = [cell for cell in cells if word_key(cell) not in MISSING_WORDS]
    return bool(given) and all(map(_is_number, given))
