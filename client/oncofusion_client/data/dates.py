"""Dates, which are never guessed at: 01/02/2024 is two different days."""

from datetime import datetime
from functools import lru_cache

from oncofusion_client.data.words import MISSING_WORDS, tidy


@lru_cache(maxsize=2**16)
def parse_date(text: str, date_format: str | None) -> datetime | None:
    """None if it is missing. ISO dates need no format, and a workbook's come as those."""
    text = tidy(text)
    if text.casefold() in MISSING_WORDS:
        return None
    try:
        if date_format and not (
            text[:4].isdigit() and text[4:5] == "-" and date_format[:2] != "%Y"
        ):
            return datetime.strptime(text, date_format).replace(tzinfo=None)
        return datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        cure = ' For another form, give date_format = "%d/%m/%Y" or the like in site.toml.'
        example = date_format or "2024-02-01"
        raise ValueError(
            f"{text[:40]!r} is not a date like {example}." + cure * (not date_format)
        ) from None
