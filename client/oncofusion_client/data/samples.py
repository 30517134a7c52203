"""The table of samples: who each came from, and their diagnosis."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.dates import parse_date
from oncofusion_client.data.icd10 import cancer_type
from oncofusion_client.data.layout import Extract, SampleSource, extract
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.opening import SiteData, name_of, table_openers
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.roster import Matcher, Roster
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import MISSING_WORDS, any_of, column_key, tidy, word_key

_CANCER_WORDS = ("1", "yes", "y", "true", "cancer", "case")
_CONTROL_WORDS = ("0", "no", "n", "false", "control", "healthy", "no cancer")
_FEMALE_WORDS = ("female", "f", "woman")
_MALE_WORDS = ("male", "m", "man")
_UNKNOWN_WORDS = MISSING_WORDS | {"unknown"}
_STAGE = re.compile(r"(?:stage\s*)?(iv|i{1,3}|[0-4])(?:\.0+)?\s?(?:[a-c]\d?)?", re.IGNORECASE)
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_OLDEST = 130
_MAX_LISTED_WORDS = 50
FIELDS = ("patient_id", "cancer", "cancer_type", "stage", "sex", "age", "batch")
_FIELD_OF = {column_key(name): name for name in FIELDS} | {"gender": "sex"}
_FIELD_OF |= dict.fromkeys(("birthdate", "dateofbirth", "dob"), "birth_date")
_DATES = ("birth_date", "collection_date", "diagnosis_date")
Value = str | float


@dataclass
class Samples:
    """In the order of the file."""

    roster: Roster
    fields: dict[str, dict[int, Value]] = field(default_factory=dict)  # by name, then by row
    date_formats: dict[str, str | None] = field(default_factory=dict)  # by field
    left_out: list[int] = field(default_factory=list)  # rows

    def date(self, name: str, row: int) -> datetime | None:
        """Dates are read only when something needs them. Raises ValueError."""
        text = str(self.fields.get(name, {}).get(row, ""))
        return parse_date(text, self.date_formats.get(name))

    def collected(self, row: int) -> datetime:
        if date := self.date("collection_date", row):
            return date
        raise ValueError(
            f"the table of samples has no collection_date for {self.roster.ids[row]!r}."
        )


def read_samples(
    data: SiteData, sources: list[SampleSource], labelled: bool, report: ReadingLog
) -> Samples:
    """The first source lists the samples, and the others add to what is known of them."""
    samples = Samples(Roster([], is_open=True))
    for source in sources:
        for open_rows in table_openers(data, source):
            with report.carrying_on():
                table = Table(open_rows(), source, report, samples.roster.__contains__)
                _read_table(table, table.source, samples, labelled)
        samples.roster.is_open = False
    if sources and not report.problems:
        name = name_of(data, sources[0].file)
        labels = samples.fields.get("cancer")
        if not samples.roster.ids:
            raise OncoFusionError(f"{name}: no rows below the header.")
        if labelled and labels is None:
            raise OncoFusionError(f"{name}: no column is named cancer. It holds 1 or 0.")
        if labelled and (
            unlabelled := [
                text for row, text in enumerate(samples.roster.ids) if row not in (labels or ())
            ]
        ):
            raise OncoFusionError(f"{name}: no label for {some(unlabelled)}.")
        _add_ages(samples, name, any("birth_date" in own.columns for own in sources), report)
        for window in filter(None, (own.diagnosis_window for own in sources if labelled)):
            _apply_window(samples, name, window, report)
    return samples


def _add_ages(samples: Samples, file: str, is_stated: bool, report: ReadingLog) -> None:
    """At the blood draw, where no age is given."""
    if not samples.fields.keys() >= {"birth_date", "collection_date"}:
        if is_stated:
            raise OncoFusionError(f"{file}: an age from birth_date needs collection_date too.")
        return
    ages = samples.fields.setdefault("age", {})
    for row, sample in enumerate(samples.roster.ids):
        try:
            if not math.isnan(float(ages.get(row, math.nan))):
                continue
            born, drawn = (samples.date(name, row) for name in _DATES[:2])
            if born and drawn:
                years = drawn.year - born.year - ((drawn.month, drawn.day) < (born.month, born.day))
                if not 0 <= years <= _OLDEST:
                    raise ValueError(f"the dates give an age of {years}. Is the century right?")
                ages[row] = float(years)
        except ValueError as error:
            if is_stated:
                raise OncoFusionError(f"{file}, sample {sample!r}: {error}") from None
            report.notes.append(f"{file}: no age from here on. For {sample!r}, {error}")
            report.inferred.append(f"{file} has dates that cannot be read: give date_format.")
            return


def _apply_window(samples: Samples, file: str, window: list[int], report: ReadingLog) -> None:
    outside = []
    for row, label in samples.fields["cancer"].items():
        try:
            if not label:
                continue
            if not (diagnosed := samples.date("diagnosis_date", row)):
                raise ValueError("diagnosis_window needs a diagnosis_date for every cancer.")
            if (
                not min(window)
                <= (diagnosed.date() - samples.collected(row).date()).days
                <= max(window)
            ):
                outside.append(row)
        except ValueError as error:
            raise OncoFusionError(f"{file}, sample {samples.roster.ids[row]!r}: {error}") from None
    samples.left_out += outside
    if outside:
        ids = some(samples.roster.ids[row] for row in outside)
        report.notes.append(f"{file}: left out, as diagnosed outside diagnosis_window: {ids}.")


def _read_table(
    table: Table[SampleSource], source: SampleSource, samples: Samples, labelled: bool
) -> None:
    columns = {
        name: (table.index(found.column), found.pattern)
        for name, found in _columns(table, source).items()
        if labelled or name not in ("cancer", "cancer_type", "stage")
    }
    mapped = ", ".join(
        f"{name} from {table.columns[at]!r}" for name, (at, _) in columns.items() if name in FIELDS
    )
    table.report.mapping.append(f"samples: {table.name}: {mapped or 'ids only'}")
    matcher = Matcher(samples.roster, source, table.report, table.name)
    numbers = NumberReader(table)
    parsed: dict[tuple[str, str], Value] = {}
    labels = Counter[tuple[Value, str]]()
    samples.date_formats |= dict.fromkeys(columns, source.date_format)
    if source.repeats not in ("stop", "first"):
        raise table.fault('in a table of samples, repeats can only be "stop" or "first".')
    for sample, cells in _by_sample(table):
        is_spread = table.preset.merges_rows
        if (row := (matcher.any_row if is_spread else matcher.row)(sample, table.place)) is None:
            continue
        for name, (index, pattern) in columns.items():
            text = extract(pattern, tidy(cells[index])) or ""
            if is_spread and not text:
                continue
            try:
                if (value := parsed.get((name, text))) is None:
                    label = table.rows.labels.get(table.columns[index], {}).get(text)
                    value = parsed[name, text] = _labelled(name, text, label, source, numbers)
                if name == "cancer":
                    labels[value, text] += 1
                earlier = samples.fields.setdefault(name, {}).setdefault(row, value)
                if earlier is not value and earlier != value and name in FIELDS:
                    raise ValueError(f"differs from {earlier!r}, which came earlier.")
            except ValueError as error:
                table.problem(f"{text[:40]!r} {error}", table.columns[index])
    if labels:
        _report_labels(table, source, labels)
    numbers.finish()
    matcher.finish()


def _by_sample(table: Table[SampleSource]) -> Iterator[tuple[str, list[str]]]:
    if not table.transposed:
        yield from table.identified()
        return
    for name in table.columns[1:]:  # only the ids, for labels that a pattern takes from them
        if sample := table.source.sample_id(name):
            yield sample, [name]
        else:
            table.problem(f"{name!r} does not match id_pattern.")


def _columns(table: Table[SampleSource], source: SampleSource) -> dict[str, Extract]:
    """With no mapping, every named column is kept: any may define a subgroup."""
    if table.transposed:
        return {
            name: found.model_copy(update={"column": table.columns[0]})
            for name, found in source.columns.items()
        }
    known = _FIELD_OF | {column_key(name): name for name in _DATES}
    names = [known.get(column_key(name), name) for name in table.columns]
    own = {
        name: Extract(column=column)
        for index, (name, column) in enumerate(zip(names, table.columns, strict=True))
        if column
        and name not in source.columns
        and (
            name in FIELDS
            or (name in _DATES and names.count(name) == 1)
            or (not source.columns and index != table.id_column() and names.count(name) == 1)
        )
    }
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name in own]:
        raise table.fault(f"more than one column gives {repeated[0]!r}.")
    return own | source.columns


def _labelled(
    name: str, code: str, label: str | None, source: SampleSource, numbers: NumberReader
) -> Value:
    """In a statistical package's file, a code's label says what it means, unless site.toml does."""
    words = (*source.cancer_words, *source.control_words) if name == "cancer" else ()
    if label and name != "age" and word_key(code) not in map(word_key, words):
        try:
            return _value(name, tidy(label), source, numbers)
        except ValueError as error:
            if name == "cancer" and label != code:  # 0 may well stand for "Malignant"
                raise ValueError(f"is labelled {label[:40]!r}, which {error}") from None
    return _value(name, code, source, numbers)


def _value(name: str, text: str, source: SampleSource, numbers: NumberReader) -> Value:
    word = word_key(text)
    unknown = word in _UNKNOWN_WORDS or word in map(word_key, source.missing)
    if name == "cancer":
        stated = source.cancer_words or source.control_words
        sides = (
            (source.control_words, source.cancer_words)
            if stated
            else (_CONTROL_WORDS, _CANCER_WORDS)
        )
        if (label := _side(word, sides, unknown)) is None:
            raise ValueError(
                "is neither 1 nor 0. site.toml can give cancer_words and control_words."
            )
        return label
    if name == "age":
        age = math.nan if unknown else numbers.cell(text, name)[0]
        if age < 0 or age > _OLDEST:
            raise ValueError("is not an age in years.")
        return age
    if unknown or (name == "sex" and word == "other"):
        return ""
    if name == "sex":
        sex = _side(
            word, (source.female_words or _FEMALE_WORDS, source.male_words or _MALE_WORDS), False
        )
        if sex is None:
            raise ValueError("is not female, male, F, M or empty.")
        return ("female", "male")[sex]
    if name == "cancer_type":
        return cancer_type(text)
    if name == "stage" and (found := _STAGE.fullmatch(word)):
        return _ROMAN.get(found[1], found[1].upper())
    return text


def _side(word: str, sides: tuple[Sequence[str], Sequence[str]], unknown: bool) -> int | None:
    """A whole word comes before a pattern such as `C*`, and `*` alone takes all others."""
    keys = [[word_key(own) for own in words] for words in sides]
    tests: list[list[object]] = [
        [word in own for own in keys],
        [not unknown and any_of(set(own) - {"*"})(word) for own in keys],
        [not unknown and "*" in own for own in keys],
    ]
    for passed in tests:
        matching = [side for side, passes in enumerate(passed) if passes]
        if len(matching) > 1:
            raise ValueError("matches both lists of words in site.toml.")
        if matching:
            return matching[0]
    return None


def _report_labels(
    table: Table[SampleSource], source: SampleSource, labels: Counter[tuple[Value, str]]
) -> None:
    """`labels` counts the samples by class and by the word in their cell."""
    for label, title in enumerate(("controls", "cancers")):
        words = [
            f"{word!r} ({count:,})" for (own, word), count in labels.most_common() if own == label
        ]
        unlisted = len(words) - _MAX_LISTED_WORDS
        listed = ", ".join(words[:_MAX_LISTED_WORDS]) + f" and {unlisted} more" * (unlisted > 0)
        table.report.mapping.append(f"  {title}: {listed or 'none'}")
    seen = {word_key(word) for _, word in labels}
    stated = [*source.control_words, *source.cancer_words]
    if "*" in stated and (
        unused := [word for word in stated if "*" not in word and word_key(word) not in seen]
    ):
        table.report.notes.append(f"{table.name}: no label is {some(unused)} of site.toml.")
