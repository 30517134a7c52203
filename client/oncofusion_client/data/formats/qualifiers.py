"""A result's comparator, status and limits, where they have columns of their own."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from oncofusion.preprocessing.measurements import ABOVE, BELOW, MEASURED, UNKNOWN_LIMIT
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.numbers import MISSING, Cell, NumberReader
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import MISSING_WORDS, tidy, word_key

# The names that each role's column usually has. In a wide table they follow the marker's name.
ROLES = {
    "unit": (
        "unit",
        "units",
        "uom",
        "unit of measure",
        "result unit",
        "result units",
        "value unit",
        "valueuom",
    ),
    "comparator": ("comparator", "operator", "qualifier", "sign", "prefix", "result prefix"),
    "status": ("status", "result status", "flag", "qc", "qc flag", "qc status", "validity"),
    "lower_limit": ("lod", "lloq"),
    "upper_limit": ("uloq",),
    "detection": ("detection pval", "detection p", "detection p value"),
}
# With OMOP's concepts for them.
COMPARATORS = {
    **dict.fromkeys(("<", "<=", "≤", "lt", "le", "less than", "4171756", "4171754"), BELOW),
    **dict.fromkeys((">", ">=", "≥", "gt", "ge", "greater than", "4172704", "4171755"), ABOVE),
    **dict.fromkeys((*MISSING_WORDS, "=", "==", "eq", "equal", "equals", "0", "4172703"), MEASURED),
}


class Standing(IntEnum):
    """Of repeated results, a higher one replaces a lower."""

    PRELIMINARY = 0
    FINAL = 1
    CORRECTED = 2


# HL7's codes of a result's status and of abnormality, and the makers' words.
_STATUSES = {
    "valid": r"valid|pass(ed)?|ok|final|f|complete(d)?|verified|validated|resulted|reported"
    r"|accepted|in range|detected|measured|semi quant\.?|normal|abnormal|critical|high|low"
    r"|hh?|ll?|aa?|n|case|control|cancer|healthy|sample",
    "doubtful": r"warn(ing)?|manual.warn|flag|std/qc [<>] limit|(istd|blank) out of range",
    "preliminary": r"preliminary|prelim|p|r|partial|unverified",
    "corrected": r"corrected|amended|revised|c",
    "missing": r"missing|invalid|fail(ed)?|cancell?ed|rejected|deleted|void(ed)?|error|x|d|w|i"
    r"|entered.in.error"
    r"|pending|not (done|performed|measured)|qns|insufficient.*|excluded?|no intercept"
    r"|missing measurement|incomplete|h(a)?emoly[sz]ed|clotted",
    "undetected": r"(<|below) ?(lod|dl)|bdl|not detected|oor ?<",
    "below": r"(<|below) ?(l?loq|range)|blq|bloq",
    "above": r"(>|above) ?(u?loq|range)|alq|oor ?>",
    "less": r"<=?|≤",
    "greater": r">=?|≥",
}
_MEANINGS = {meaning: re.compile(words) for meaning, words in _STATUSES.items()}
_HL7_CODES = frozenset("prxdwi")  # in a wide table, `HPV status` may be P for positive


def usual_meaning(word: str) -> str:
    """Empty if the status is unknown."""
    found = (meaning for meaning, words in _MEANINGS.items() if words.fullmatch(word))
    return next(found, "valid" if word in MISSING_WORDS else "")


@dataclass
class Columns:
    """Those that qualify one column of values."""

    by_role: dict[str, int] = field(default_factory=dict)
    statuses: list[int] = field(default_factory=list)
    limits: Mapping[str, float] = field(default_factory=dict)  # from rows of "lod", "lloq", "uloq"
    reads_hl7_codes: bool = True

    def add(self, role: str, at: int) -> None:
        if role == "status":
            self.statuses.append(at)
        else:
            self.by_role[role] = at

    def text(self, role: str, cells: list[str]) -> str:
        return tidy(cells[self.by_role[role]]) if role in self.by_role else ""

    def all(self) -> set[int]:
        return {*self.by_role.values(), *self.statuses}


class Qualifier:
    def __init__(self, table: Table[AssaySource], numbers: NumberReader) -> None:
        self._table = table
        self._source = table.source
        self._numbers = numbers
        self._meanings: dict[str, str] = {
            word_key(word): {"below": "undetected"}.get(meaning, meaning)
            for word, meaning in table.source.status_words.items()
        }
        self._counts = Counter[str]()

    def result(self, cells: list[str], value_at: int, columns: Columns) -> tuple[Cell, Standing]:
        meanings = {self._meaning(cells[at], at, columns) for at in columns.statuses}
        self._counts.update(meanings)
        standing = Standing.FINAL
        if "corrected" in meanings or "preliminary" in meanings:
            standing = Standing.CORRECTED if "corrected" in meanings else Standing.PRELIMINARY
        if (
            "missing" in meanings
            or self._number("detection", cells, columns) > self._source.max_detection_p
        ):
            return MISSING, standing
        cell = self._numbers.cell(cells[value_at], self._table.columns[value_at])
        if cell.value == UNKNOWN_LIMIT and usual_meaning(word_key(cells[value_at])) == "below":
            meanings.add("below")
        if "less" in meanings or "greater" in meanings:
            cell = _censored(cell, BELOW if "less" in meanings else ABOVE)
        return self._within_limits(
            self._compared(cell, cells, columns), meanings, cells, columns
        ), standing

    def finish(self) -> None:
        for meaning, fate in (
            ("missing", "count as missing"),
            ("doubtful", "have a warning, and are kept"),
        ):
            if count := self._counts[meaning]:
                self._table.report.notes.append(
                    f"{self._table.name}: by their status, {count:,} results {fate}."
                )

    def _compared(self, cell: Cell, cells: list[str], columns: Columns) -> Cell:
        text = columns.text("comparator", cells)
        side = COMPARATORS.get(word_key(text))
        if side is None or side * cell.side < 0:
            cause = (
                "is no comparator, such as < or >." if side is None else "contradicts the value."
            )
            self._table.problem(
                f"{text[:40]!r} {cause}", self._table.columns[columns.by_role["comparator"]]
            )
        return _censored(cell, side) if side else cell

    def _within_limits(
        self, cell: Cell, meanings: set[str], cells: list[str], columns: Columns
    ) -> Cell:
        """A number that a status only calls imprecise stays, unless its limit is known."""
        lower, upper = (
            self._number(role, cells, columns) for role in ("lower_limit", "upper_limit")
        )
        is_unknown = cell.value == UNKNOWN_LIMIT and cell.side != MEASURED
        limits = columns.limits
        for side, limit, applies in (
            (
                BELOW,
                limits.get("lod", lower),
                "undetected" in meanings
                or (is_unknown and cell.side == BELOW and "below" not in meanings),
            ),
            (BELOW, limits.get("lloq", lower), "below" in meanings),
            (
                ABOVE,
                limits.get("uloq", upper),
                "above" in meanings or (is_unknown and cell.side == ABOVE),
            ),
            (BELOW, lower, bool(self._source.lower_limit) and not cell.side and cell.value < lower),
            (ABOVE, upper, bool(self._source.upper_limit) and not cell.side and cell.value > upper),
        ):
            if not applies or (cell.side and not is_unknown):
                continue
            if not math.isnan(limit):
                return Cell(limit, side)
            if "undetected" in meanings or math.isnan(cell.value) or cell.value == 0:
                return Cell(UNKNOWN_LIMIT, side)
        return cell

    def _number(self, role: str, cells: list[str], columns: Columns) -> float:
        if (at := columns.by_role.get(role)) is None:
            return math.nan
        return self._numbers.cell(cells[at], self._table.columns[at]).value

    def _meaning(self, text: str, at: int, columns: Columns) -> str:
        word = word_key(text)
        if word not in self._meanings:
            is_unclear = word in _HL7_CODES and not columns.reads_hl7_codes
            self._meanings[word] = "" if is_unclear else usual_meaning(word)
            if not self._meanings[word]:
                self._table.problem(
                    f"the status {tidy(text)[:40]!r} is unknown. In site.toml, `status_words` can "
                    'call it "valid", "missing", "below" or "above", and status = [] ignores the '
                    "column.",
                    self._table.columns[at],
                )
        return self._meanings[word]


def _censored(cell: Cell, side: int) -> Cell:
    return cell._replace(value=UNKNOWN_LIMIT if math.isnan(cell.value) else cell.value, side=side)
