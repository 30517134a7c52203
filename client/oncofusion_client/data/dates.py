"""Dates, which are never guessed at: 01/02/2024 is two different days."""

from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from oncofusion_client.data.words import MISSING_WORDS, tidy

_UNAMBIGUOUS = ("%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y")


@lru_cache(maxsize=2**16)
def parse_date(text: str, date_format: str | None) -> datetime | None:
    """None if it is missing. ISO dates need no format, and a workbook's come as those."""
    text = tidy(text)
    if text.casefold() in MISSING_WORDS:
        return None
    for form in [date_format] if date_format else _UNAMBIGUOUS:
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=None)
    with suppress(ValueError):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    cure = ' For another form, give date_format = "%d/%m/%Y" or the like in site.toml.'
    example = date_format or "2024-02-01"
    raise ValueError(f"{text[:40]!r} is not a date like {example}." + cure * (not date_format))
