"""Comparing cells, names of columns, and the words of site.toml."""

import re
from collections.abc import Callable, Iterable

MISSING_WORDS = frozenset(
    ["", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "missing", "?", "-", "--", "---", "."]
) | {"\N{EN DASH}", "\N{EM DASH}"}
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0+)?(?:e\+0+)?")


def column_key(name: str) -> str:
    """`Sample ID #` and `sample_id` name the same column."""
    return "".join(filter(str.isalnum, name.casefold())) or name.strip()


def tidy(cell: str) -> str:
    return " ".join(cell.split())


def word_key(text: str) -> str:
    """For comparing a cell with a word of site.toml. `1.0` is `1`, but `Z00.0` is not `Z00`."""
    word = tidy(text).casefold()
    whole_number = _WHOLE_NUMBER.fullmatch(word)
    return whole_number[1] if whole_number else word


def any_of(patterns: Iterable[str]) -> Callable[[str], object]:
    """Whether a text is one of these, in which `*` stands for any text. Case does not matter."""
    escaped = [re.escape(tidy(pattern)).replace(r"\*", ".*") for pattern in patterns]
    return re.compile("|".join(escaped) if escaped else "(?!)", re.IGNORECASE).fullmatch
