"""Cells that hold measurements: numbers, gaps, and censored values such as `<16.1`."""

import math
import re
from collections.abc import Sequence
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.measurements import ABOVE, BELOW, MEASURED, UNKNOWN_LIMIT
from oncofusion.record import Array
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import MISSING_WORDS, word_key

LARGEST = 1e30  # well within single precision, also after a change of unit
_SIGNS = {"<": BELOW, "<=": BELOW, "≤": BELOW, ">": ABOVE, ">=": ABOVE, "≥": ABOVE}
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
# Results beyond a limit that they do not give.
_WORDS = {
    BELOW: re.compile(
        r"(<|below )\s?(l?l?o[dq]|l?dl|min|range)|bdl|blq|bloq|not detected|oor ?<|< ?oor"
    ),
    ABOVE: re.compile(r"(>|above )\s?(u?l?o[dq]|max|range)|alq|aloq|oor ?>|> ?oor"),
}
# A laboratory's remark that a result lies outside its reference interval.
_FLAG = re.compile(r"(?<=[\d%])(\s*[(\[]?(hh?|ll?|high|low|hi|lo|[↑↓]+)[)\]]?| [(\[]?[an][)\]]?)$")
_OTHER_MARK = {".": ",", ",": "."}
_MAX_REMEMBERED_CELLS = 10**5


class Mark(IntFlag):
    """What a cell had beside its number, and only its whole column can explain."""

    PERCENT = 1
    STAR = 2


class Cell(NamedTuple):
    value: float
    side: int = MEASURED
    mark: int = 0

    @property
    def plain(self) -> float:
        return self.value / 100 if self.mark & Mark.PERCENT else self.value


class Cells(NamedTuple):
    """Arrays of one shape."""

    values: Array
    censoring: Array
    marks: Array


MISSING = Cell(math.nan)


class NumberReader:
    """Reads one table's numbers, and holds it to one decimal mark.

    `1,250` is taken as a decimal at first. `finish` objects if nothing in the file bears that out.
    """

    def __init__(
        self,
        table: Table[Any],
        below: Sequence[str] = (),
        above: Sequence[str] = (),
        extrapolated: Sequence[str] = (),
    ) -> None:
        self._table = table
        self.mark: str = table.source.decimal or ""
        self._missing = MISSING_WORDS | set(map(word_key, table.source.missing))
        signs = _SIGNS | dict.fromkeys(extrapolated, MEASURED)
        signs |= dict.fromkeys(below, BELOW) | dict.fromkeys(above, ABOVE)
        self._signs = sorted(
            ((sign.casefold(), side) for sign, side in signs.items()), reverse=True
        )
        self._usual_mark = "," if table.rows.delimiter == ";" else "."
        self._doubts: dict[str, OncoFusionError] = {}
        self._known: dict[str, Cell] = {}

    def row(self, cells: list[str], columns: Sequence[str]) -> Cells:
        quick = self.mark == "." and not self._table.source.missing and "_" not in "".join(cells)
        values = np.array([*map(_plain, cells)]) if quick else np.full(len(cells), np.nan)
        censoring, marks = np.zeros((2, len(cells)), np.int8)
        for at in np.flatnonzero(~(np.abs(values) < LARGEST)).tolist():
            values[at], censoring[at], marks[at] = self.cell(cells[at], columns[at])
        return Cells(values.astype(np.float32), censoring, marks)

    def cell(self, text: str, column: str) -> Cell:
        if text not in self._known:
            try:
                parsed = self.parsed(text, column)
            except ValueError as error:
                self._table.problem(f"{text.strip()[:40]!r} {error}", column)
                return MISSING
            if len(self._known) > _MAX_REMEMBERED_CELLS:
                return parsed
            self._known[text] = parsed
        return self._known[text]

    def finish(self) -> None:
        for mark, doubt in self._doubts.items():
            if mark != (self.mark or self._usual_mark):
                raise doubt

    def parsed(self, written: str, column: str) -> Cell:
        """Raises ValueError, where `cell` notes a problem and goes on."""
        text = " ".join(written.casefold().replace("\N{MINUS SIGN}", "-").split())
        if word_key(text) in self._missing:
            return MISSING
        for side, words in _WORDS.items():
            if words.fullmatch(text) or ((text, side) in self._signs and text not in _SIGNS):
                return Cell(UNKNOWN_LIMIT, side)
        side = MEASURED
        mark = 0
        text = _FLAG.sub("", text)
        for sign, meaning in self._signs:
            if text.startswith(sign) or (sign not in _SIGNS and text.endswith(sign)):
                text = text.removeprefix(sign).removesuffix(sign).strip()
                side = meaning
                mark = Mark.STAR * (sign == "*")
                break
        mark |= Mark.PERCENT * text.endswith("%")
        text = text.removesuffix("%").strip()
        number = self._with_point(text, written.strip(), column)
        if not _NUMBER.fullmatch(number):
            raise ValueError(
                "is not a number. Leave a missing value empty, and write a censored one like "
                "<16.1. site.toml can name other marks (`below`, `above`, `extrapolated`), or "
                "drop the column."
            )
        if abs(value := float(number)) >= LARGEST:
            raise ValueError("is too large for a measurement.")
        return Cell(value, side, mark)

    def _with_point(self, text: str, written: str, column: str) -> str:
        mark = "," if "," in text else "." if "." in text else ""
        if grouped := _GROUPED.fullmatch(text):
            separator, decimal = grouped.groups()
            doubtful = separator == mark and not decimal and text.count(separator) == 1
            if doubtful and self._table.source.decimal != _OTHER_MARK[mark]:
                if mark not in self._doubts:
                    self._doubts[mark] = self._table.fault(
                        f"in {written!r}, the {mark!r} may mark decimals or thousands. Save the "
                        f"file without thousands separators, or give `decimal` in site.toml.",
                        column,
                    )
                return text.replace(",", ".")
            text = text.replace(separator, "")
            mark = decimal or ""
        number = text.replace(",", ".")
        if mark and _NUMBER.fullmatch(number):
            self.mark = self.mark or mark
            if mark != self.mark:
                raise ValueError(
                    f"has the decimal mark {mark!r}, and other cells have {self.mark!r}."
                )
        return number


def _plain(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
