"""Cells that hold measurements: numbers, gaps, and censored values such as `<16.1`."""

import math
import re
from collections.abc import Sequence

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.measurements import ABOVE, BELOW, MEASURED
from oncofusion.record import Array
from oncofusion_client.data.table import MISSING_WORDS, Table, word_key

LARGEST = 1e30  # well within single precision, also after a change of unit
_SIGNS = {"<": BELOW, "<=": BELOW, "≤": BELOW, ">": ABOVE, ">=": ABOVE, "≥": ABOVE}
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_UNDETECTED = re.compile(r"<\s?l?l?o[dq]|bdl|blq|bloq|not detected")
_OTHER_MARK = {".": ",", ",": "."}
_MAX_REMEMBERED_CELLS = 10**5


class NumberReader:
    """Reads one table's numbers, and holds it to one decimal mark.

    `1,250` is taken as a decimal at first. `finish` objects if nothing in the file bears that out.
    """

    def __init__(self, table: Table, below: Sequence[str] = (), above: Sequence[str] = ()) -> None:
        self._table = table
        self.mark: str = table.source.decimal or ""
        self._missing = MISSING_WORDS | set(map(word_key, table.source.missing))
        signs = _SIGNS | dict.fromkeys(below, BELOW) | dict.fromkeys(above, ABOVE)
        self._signs = sorted(
            ((sign.casefold(), side) for sign, side in signs.items()), reverse=True
        )
        self._usual_mark = "," if table.rows.delimiter == ";" else "."
        self._doubts: dict[str, OncoFusionError] = {}
        self._known: dict[str, tuple[float, int]] = {}

    def row(self, cells: list[str], columns: Sequence[str]) -> tuple[Array, Array]:
        """Values and censoring."""
        quick = self.mark == "." and not self._table.source.missing and "_" not in "".join(cells)
        values = np.array([*map(_plain, cells)]) if quick else np.full(len(cells), np.nan)
        censoring = np.zeros(len(cells), np.int8)
        for index in np.flatnonzero(~(np.abs(values) < LARGEST)).tolist():
            values[index], censoring[index] = self.cell(cells[index], columns[index])
        return values.astype(np.float32), censoring

    def cell(self, text: str, column: str) -> tuple[float, int]:
        if text not in self._known:
            try:
                parsed = self._parse(text, column)
            except ValueError as error:
                self._table.problem(f"{text.strip()[:40]!r} {error}", column)
                return math.nan, MEASURED
            if len(self._known) > _MAX_REMEMBERED_CELLS:
                return parsed
            self._known[text] = parsed
        return self._known[text]

    def finish(self) -> None:
        for mark, doubt in self._doubts.items():
            if mark != (self.mark or self._usual_mark):
                raise doubt

    def _parse(self, written: str, column: str) -> tuple[float, int]:
        text = " ".join(written.casefold().replace("\N{MINUS SIGN}", "-").split())
        if word_key(text) in self._missing:
            return math.nan, MEASURED
        if _UNDETECTED.fullmatch(text) or ((text, BELOW) in self._signs and text not in _SIGNS):
            return 0.0, BELOW
        side = MEASURED
        for sign, meaning in self._signs:
            if text.startswith(sign) or (sign not in _SIGNS and text.endswith(sign)):
                text = text.removeprefix(sign).removesuffix(sign).strip()
                side = meaning
                break
        divisor = 100 if text.endswith("%") else 1
        text = text.removesuffix("%").strip()
        number = self._with_point(text, written.strip(), column)
        if not _NUMBER.fullmatch(number):
            raise ValueError(
                "is not a number. Leave a missing value empty, and write a censored one like "
                "<16.1. site.toml can name other marks, or drop the column."
            )
        if abs(value := float(number)) >= LARGEST:
            raise ValueError("is too large for a measurement.")
        return value / divisor, side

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
