"""Cells that hold measurements: numbers, gaps, and censored values such as `<16.1`."""

import re
from contextlib import suppress

import numpy as np

from oncofusion.features.measurements import ABOVE, BELOW, MEASURED
from oncofusion.record import Array
from oncofusion_client.data.table import MISSING_WORDS, Table

_NUMBER = re.compile(r"(<=?|>=?|≤|≥)?\s*([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?)")
_LARGEST = 1e30


class NumberReader:
    """Reads one table's numbers, and holds it to one decimal mark."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._decimal_mark = "." if table.delimiter == "," else ""

    def row(self, cells: list[str]) -> tuple[Array, Array]:
        """Values and censoring."""
        if self._decimal_mark == "." and "_" not in "".join(cells):
            with suppress(ValueError):
                values = np.array(cells, np.float64)
                if (np.abs(values) < _LARGEST).all():
                    return values.astype(np.float32), np.zeros(len(cells), np.int8)
        parsed = np.array(list(map(self.cell, cells, self._table.columns))).reshape(-1, 2)
        return parsed[:, 0].astype(np.float32), parsed[:, 1].astype(np.int8)

    def cell(self, text: str, column: str) -> tuple[float, int]:
        text = text.strip().replace("\N{MINUS SIGN}", "-")
        found = _NUMBER.fullmatch(text)
        if not found:
            if text.casefold() in MISSING_WORDS:
                return np.nan, MEASURED
            raise self._table.fault(
                f"{text[:40]!r} is not a number. Leave a missing value empty, and write a value "
                "beyond a detection limit like <16.1 or >5000.",
                column,
            )
        sign, number = found.groups()
        if mark := "," if "," in number else "." if "." in number else "":
            self._decimal_mark = self._decimal_mark or mark
            if mark != self._decimal_mark:
                raise self._table.fault(
                    f"in {text!r}, the {mark!r} may mark decimals or thousands, since this file's "
                    f"decimal mark is {self._decimal_mark!r}. Save it with one decimal mark and "
                    "no thousands separators.",
                    column,
                )
        value = float(number.replace(",", "."))
        if abs(value) >= _LARGEST:
            raise self._table.fault(f"{text[:40]!r} is too large for a measurement.", column)
        return value, MEASURED if not sign else BELOW if sign[0] in "<≤" else ABOVE
