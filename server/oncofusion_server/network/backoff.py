"""When to try again."""

import time

_SHORTEST_SECONDS = 0.25
_SHARE_OF_OUTAGE = 0.1
_LONGEST_SECONDS = 300.0  # each try costs a site a line in its audit log


class Backoff:
    """Waits a tenth of the outage so far: a short one ends promptly, and a long one is quiet."""

    def __init__(self) -> None:
        self._first_failure: float | None = None
        self._next_try = 0.0

    def failed(self) -> None:
        now = time.monotonic()
        if self._first_failure is None:
            self._first_failure = now
        wait = _SHARE_OF_OUTAGE * (now - self._first_failure)
        self._next_try = now + min(max(wait, _SHORTEST_SECONDS), _LONGEST_SECONDS)

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_try
