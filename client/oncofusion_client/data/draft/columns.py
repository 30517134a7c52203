"""Guesses at what one table's columns hold."""

import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np

from oncofusion.preprocessing.names import is_unit
from oncofusion_client.data.formats.qualifiers import ROLES
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.roster import Roster
from oncofusion_client.data.suspects import looks_like
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import column_key, tidy

Settings = dict[str, Any]

_FIELDS = {
    "cancer": r"^(cancer$|label|status|class|diagnosis$|target|outcome|group)"
    r"|(tumou?r|sample).type|^cancer",
    "cancer_type": r"(cancer|tumou?r).?(type|tissue)|icd",
    "stage": r"stage",
    "sex": r"^(sex|gender)",
    "age": r"^age\b",
    "batch": r"batch",
}
_CONTROLS = re.compile(
    r"^(0|n|no|false|negative)$|(?<!ab)(?<!not )normal|(?<!un)healthy|control\b|controls|benign"
    r"|\bno[nt]?.?(cancer|tumou?r|malignan)|(cancer|tumou?r).?free",
    re.IGNORECASE,
)
# What a diagnosis or another model gave, which would hand the label to the model.
_NO_MARKER = re.compile(
    r"score|result|predict|index|patient|diagnos|stage|grade|tnm|histolog|patholog|icd|metasta"
    r"|tumou?r.?size|surviv|outcome|death|recurr|^(row|no|number|plate|well|run|order|year|time)$",
    re.IGNORECASE,
)
_PERSON = re.compile(r"name|initials|birth|dob|address|e.?mail|phone|date", re.IGNORECASE)
_LIKE_A_NAME = re.compile(r"[^\W\d]+([ ,.'-]+[^\W\d]+)*\.?")
_MARKER = re.compile(r"marker|analyte|test|assay|component|parameter|loinc|feature", re.IGNORECASE)
_VALUE = re.compile(r"value|result|conc", re.IGNORECASE)
_BESIDE_A_VALUE = re.compile(r"id$|time|date|code|flag|status|range|ref|limit", re.IGNORECASE)
_CELLS = 10**6
_LEAST_TIES = 3  # of a run's limit


class Columns:
    """A table's first rows."""

    def __init__(self, table: Table[AssaySource]) -> None:
        self._table = table
        rows = list(islice(table, 1 + _CELLS // len(table.columns)))
        self.cells = {
            name: [tidy(row[at]) for row in rows]
            for at, name in enumerate(table.columns)
            if name or not at
        }
        self._rows = len(rows)

    def id_column(self, samples: Roster | None = None) -> str | None:
        """One that holds the samples' ids if they are known, and never one of people's names."""
        usable = [name for name, column in self.cells.items() if not _holds_names(name, column)]
        if samples:
            found = {
                name: sum(cell in samples for cell in set(self.cells[name])) for name in usable
            }
            named = sorted(
                usable,
                key=lambda name: (-found[name], not re.search("sample|id", name, re.IGNORECASE)),
            )
            return named[0] if named and found[named[0]] else None
        unique = [
            name
            for name in usable
            if len(set(self.cells[name])) == self._rows > 1
            and not any("." in cell and _is_number(cell) for cell in self.cells[name])
        ]
        ranked = (
            name
            for word in ("sample", "id|patient", "")
            for name in unique
            if re.search(word, name, re.IGNORECASE)
        )
        return next(ranked, None)

    def fields(self) -> dict[str, str]:
        return {
            field: min(found, key=lambda name: column_key(name) != column_key(field))
            for field, pattern in _FIELDS.items()
            if (
                found := [
                    name
                    for name in self.cells
                    if re.search(pattern, name, re.IGNORECASE) and "date" not in name.lower()
                ]
            )
        }

    def as_samples(self) -> Settings:
        """Empty if it lists none."""
        fields = self.fields()
        diagnosis = fields.get("cancer", "")
        labels = self._table.rows.labels.get(diagnosis, {})
        words = {labels.get(cell, cell) for cell in self.cells.get(diagnosis, [])}
        controls = sorted(filter(_CONTROLS.search, words))
        if (id_column := self.id_column()) is None or not controls:
            return {}
        patients = (
            name
            for name in self.cells
            if re.fullmatch(r"(patient|subject)\W?_?id\W*", name, re.IGNORECASE)
        )
        if (patient := next(patients, None)) and patient != id_column:
            fields["patient_id"] = patient
        return {
            "id": id_column,
            "control_words": controls,
            "cancer_words": ["*"],
            "columns": fields,
        }

    def as_measurements(self, samples: Roster) -> Settings | None:
        """None if it holds none."""
        if self._table.transposed:
            return {"samples_in": "columns"}
        if (id_column := self.id_column(samples)) is None:
            return None
        starred = [
            cell for column in self.cells.values() for cell in column if re.match(r"\*+\d", cell)
        ]
        marks = _star_meaning(starred)
        if long := self._long_columns():
            return {"id": id_column} | long | marks
        numbers = NumberReader(self._table, extrapolated=["*", "**"])
        fields = self.fields().values()
        dropped = [
            name
            for name, column in self.cells.items()
            if name != id_column
            and (
                name in fields
                or _NO_MARKER.search(name)
                or not _holds_markers(name, column, numbers)
            )
        ]
        if not self.cells.keys() - {*dropped, id_column}:
            return None
        return {"id": id_column, "drop": dropped} | marks

    def _long_columns(self) -> Settings:
        words = [
            name
            for name, column in self.cells.items()
            if _MARKER.search(name)
            and len(set(column)) < self._rows
            and not all(map(_is_number, column))
            and "date" not in name.lower()
        ]
        values = [
            name
            for name, column in self.cells.items()
            if _VALUE.search(name)
            and not _BESIDE_A_VALUE.search(name)
            and 2 * sum(map(_is_number, column)) > self._rows
        ]
        if not (words and values):
            return {}
        found = {
            "marker": min(words, key=lambda name: "name" not in name.lower()),
            "value": values[0],
        }
        for name, column in self.cells.items():
            if column_key(name) not in {
                column_key(own) for names in ROLES.values() for own in names
            }:
                if any(map(is_unit, set(column))):
                    found.setdefault("unit", name)
                elif {"<", ">"} & set(column):
                    found.setdefault("comparator", name)
        return found


def _is_number(cell: str) -> bool:
    return bool(
        re.match(r"[<>*≤≥=\s]*[+-]?[\d.,]+(e[+-]?\d+)?%?( ?[a-z]{1,2})?$", cell, re.IGNORECASE)
    )


def _holds_names(name: str, column: list[str]) -> bool:
    is_of_samples = re.search("sample|specimen|file", name, re.IGNORECASE)
    has_words = 2 * sum(bool(_LIKE_A_NAME.fullmatch(cell)) for cell in column) > len(column)
    return bool(
        (_PERSON.search(name) and not is_of_samples)
        or (has_words and not column_key(name).endswith("id"))
    )


def _holds_markers(name: str, column: list[str], numbers: NumberReader) -> bool:
    try:
        values = np.array([numbers.parsed(cell, name).value for cell in column])
    except ValueError:
        return False
    return not (np.isnan(values).all() or looks_like(name, values))


def _star_meaning(starred: list[str]) -> Settings:
    """A run's limit is printed again and again. An extrapolated value is one sample's."""
    if not starred:
        return {}
    repeated = sum(count for count in Counter(starred).values() if count >= _LEAST_TIES)
    return (
        {"below": ["*"], "above": ["**"]}
        if 2 * repeated > len(starred)
        else {"extrapolated": ["*"]}
    )
