"""Faults that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable


class OncoFusionError(Exception):
    """The message names the file or site, the place and the cause."""


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names for a message: `'a', 'b' and 7 more`."""
    listed = [repr(str(name)) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
