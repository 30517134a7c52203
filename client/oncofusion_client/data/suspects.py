"""Columns that read as numbers, and yet are no measurements."""

import re
from collections.abc import Sequence

import numpy as np

from oncofusion.record import Array

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# As a spreadsheet shows a name such as SEPT9 or MARCH1, and as a workbook stores it.
_MADE_A_DATE = re.compile(
    rf"\d{{1,2}}[-. ]+{_MONTH}t?(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?"
    r"|\d{1,2}[/.]\d{1,2}[/.]20\d\d",
    re.IGNORECASE,
)
_SERIAL_DATES = (36_526, 55_000)  # a spreadsheet's numbers for the days of 2000 to 2050
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ID_WORDS = frozenset(
    [
        "id",
        "idx",
        "mrn",
        "barcode",
        "accession",
        "nhs",
        "ssn",
        "zip",
        "postcode",
        "phone",
        "unnamed",
    ]
)
_DATE_WORDS = frozenset(["date", "dob", "datetime", "timestamp", "birth", "birthdate", "birthday"])
_LEAST_VALUES = 8


def names_made_dates(markers: Sequence[str]) -> list[str]:
    found = [name for name in markers if not name.isalnum() and _MADE_A_DATE.fullmatch(name)]
    numbers = [name for name in markers if name.isdecimal()]
    if 10 * len(numbers) <= len(markers):  # or numbers are how this table names its markers
        found += [
            name
            for name in numbers
            if len(name) == 5 and _SERIAL_DATES[0] < int(name) < _SERIAL_DATES[1]
        ]
    return found


def looks_like(name: str, values: Array) -> str | None:
    """An id or a date, by the column's name or by its numbers."""
    words = {word.casefold() for word in _WORD.findall(name)}
    if words & _DATE_WORDS:
        return "a date"
    if words & _ID_WORDS and not any(map(str.isdigit, name.partition(":")[0])):
        return "an id"
    known = values[~np.isnan(values)].astype(np.float64)
    if len(known) < _LEAST_VALUES or (known != np.rint(known)).any():
        return None
    is_serial = ((known > _SERIAL_DATES[0]) & (known < _SERIAL_DATES[1])).all() and np.ptp(
        known
    ) < 8000
    is_written = ((known > 19_000_100) & (known < 21_000_000) & (known % 10_000 < 1234)).all()
    if np.ptp(known) and (is_serial or is_written):
        return "a date"
    is_distinct = len(np.unique(known)) == len(known)
    is_serial_number = np.ptp(known) < 1.2 * len(known) or np.ptp(known) < known.min() / 20
    return "an id" if is_distinct and is_serial_number else None
