"""The table of samples: who each came from, and their diagnosis."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.layout import Extract, SampleSource, extract
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.opening import SiteData, name_of, table_openers
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.roster import Matcher, Roster
from oncofusion_client.data.table import MISSING_WORDS, Table, column_key, tidy, word_key

_CANCER_WORDS = ("1", "yes", "y", "true", "cancer", "case")
_CONTROL_WORDS = ("0", "no", "n", "false", "control", "healthy")
_FEMALE_WORDS = ("female", "f", "woman")
_MALE_WORDS = ("male", "m", "man")
_UNKNOWN_WORDS = MISSING_WORDS | {"unknown"}
_STAGE = re.compile(r"(?:stage\s*)?(iv|i{1,3}|[0-4])(?:\.0+)?\s?(?:[a-c]\d?)?", re.IGNORECASE)
_ROMAN = {"1": "I", "2": "II", "3": "III", "4": "IV"}
_OLDEST = 130
_MAX_LISTED_WORDS = 50
FIELDS = ("patient_id", "cancer", "cancer_type", "stage", "sex", "age", "batch")
_FIELD_OF = {column_key(name): name for name in FIELDS} | {"gender": "sex"}
Value = str | float


@dataclass
class Samples:
    """In the order of the file."""

    roster: Roster
    fields: dict[str, dict[int, Value]] = field(default_factory=dict)  # by name, then by row


def read_samples(
    data: SiteData, sources: list[SampleSource], labelled: bool, report: ReadingLog
) -> Samples:
    """The first source lists the samples, and the others add to what is known of them."""
    samples = Samples(Roster([], is_open=True))
    for source in sources:
        for open_rows in table_openers(data, source):
            with report.carrying_on():
                table = Table(open_rows(), source, report, samples.roster.__contains__)
                _read_table(table, source, samples, labelled)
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
    return samples


def _read_table(table: Table, source: SampleSource, samples: Samples, labelled: bool) -> None:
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
    for sample, cells in _by_sample(table):
        if (row := matcher.row(sample, table.place)) is None:
            continue
        for name, (index, pattern) in columns.items():
            text = extract(pattern, tidy(cells[index])) or ""
            try:
                if (value := parsed.get((name, text))) is None:
                    value = parsed[name, text] = _value(name, text, source, numbers)
                if name == "cancer":
                    labels[value, text] += 1
                earlier = samples.fields.setdefault(name, {}).setdefault(row, value)
                if earlier is not value and earlier != value and name in FIELDS:
                    raise ValueError(f"differs from {earlier!r} in an earlier table.")
            except ValueError as error:
                table.problem(f"{text[:40]!r} {error}", table.columns[index])
    if labels:
        _report_labels(table, source, labels)
    numbers.finish()
    matcher.finish()


def _by_sample(table: Table) -> Iterator[tuple[str, list[str]]]:
    if not table.transposed:
        yield from table.identified()
        return
    for name in table.columns[1:]:  # only the ids, for labels that a pattern takes from them
        if sample := table.source.sample_id(name):
            yield sample, [name]
        else:
            table.problem(f"{name!r} does not match id_pattern.")


def _columns(table: Table, source: SampleSource) -> dict[str, Extract]:
    """With no mapping, every named column is kept: any may define a subgroup."""
    if table.transposed:
        return {
            name: found.model_copy(update={"column": table.columns[0]})
            for name, found in source.columns.items()
        }
    names = [_FIELD_OF.get(column_key(name), name) for name in table.columns]
    own = {
        name: Extract(column=column)
        for index, (name, column) in enumerate(zip(names, table.columns, strict=True))
        if column
        and name not in source.columns
        and (
            name in FIELDS
            or (not source.columns and index != table.id_column() and names.count(name) == 1)
        )
    }
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name in own]:
        raise table.fault(f"more than one column gives {repeated[0]!r}.")
    return own | source.columns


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
    if name == "stage" and (found := _STAGE.fullmatch(word)):
        return _ROMAN.get(found[1], found[1].upper())
    return text


def _side(word: str, sides: tuple[Sequence[str], Sequence[str]], unknown: bool) -> int | None:
    """A side with the word `*` takes all others."""
    for wanted in (word,) if unknown else (word, "*"):
        matching = [side for side, words in enumerate(sides) if wanted in map(word_key, words)]
        if len(matching) > 1:
            raise ValueError("matches both lists of words in site.toml.")
        if matching:
            return matching[0]
    return None


def _report_labels(table: Table, source: SampleSource, labels: Counter[tuple[Value, str]]) -> None:
    """`labels` counts the samples by class and by the word in their cell."""
    for label, title in enumerate(("controls", "cancers")):
        words = [
            f"{word!r} ({count:,})" for (own, word), count in labels.most_common() if own == label
        ]
        unlisted = len(words) - _MAX_LISTED_WORDS
        listed = ", ".join(words[:_MAX_LISTED_WORDS]) + f" and {unlisted} more" * (unlisted > 0)
        table.report.mapping.append(f"  {title}: {listed or 'none'}")
    seen = {word_key(word) for _, word in labels} | {"*"}
    stated = [*source.control_words, *source.cancer_words]
    if "*" in stated and (unused := [word for word in stated if word_key(word) not in seen]):
        table.report.notes.append(f"{table.name}: no label is {some(unused)} of site.toml.")
