"""Keeping a running study's status true, also while nothing can be written."""

import logging
import statistics
import time
from collections import deque
from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise

from oncofusion.security.audit import BrokenLogError
from oncofusion.storage.locks import Flag
from oncofusion_server.home.studies import Order, Status, Study, cannot_write
from oncofusion_server.network.backoff import Backoff

log = logging.getLogger("oncofusion.coordinator")
_SECONDS_BETWEEN_REPORTS = 0.2
_ROUNDS_TIMED = 10
# A round this late has lost a site, and the pace so far says nothing about the time left.
_OVERDUE_ROUNDS = 3
_OVERDUE_SECONDS = 5.0


class OrderChangedError(Exception):
    """The operator has stopped, resumed, restarted or purged the study."""


class Progress:
    def __init__(self, study: Study, order: Order) -> None:
        self._study = study
        self._order = order
        self._status = study.status()
        self._reported_at = 0.0
        self._round_starts = deque[float](maxlen=_ROUNDS_TIMED)
        self._overdue_at = 0.0
        self._site_outage = ""
        self.note(
            revision=order.revision, state="running", reason="", data_changed=False, retrying=False
        )

    def note(self, **changes: object) -> None:
        self._status = self._status.changed(**changes)

    def on_stage(self, stage: str, done: int = 0, rounds: int = 0) -> None:
        left = None
        if stage == "training":
            starts = self._round_starts
            starts.append(time.monotonic())
            if len(starts) > 1:
                pace = statistics.median(later - earlier for earlier, later in pairwise(starts))
                left = pace * (rounds - done)
                self._overdue_at = starts[-1] + _OVERDUE_ROUNDS * pace + _OVERDUE_SECONDS
        self.note(stage=stage, rounds_done=done, rounds=rounds, seconds_left=left)

    def on_wait(self, sites: Collection[str], outage: str = "") -> None:
        """`outage` is why the study is paused until a site can go on, if it is."""
        self.note(awaited=sorted(sites))
        if time.monotonic() > self._overdue_at:
            self.note(seconds_left=None)
        if outage != self._site_outage:
            self._site_outage = outage
            self.note(retrying=bool(outage))
            self.enter("paused" if outage else "running", outage)
        if time.monotonic() - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self.require_same_order()
            self._save()

    def enter(self, state: str, reason: str = "") -> None:
        """Make a change of state known: in the audit log, the status and the log."""
        self.note(state=state, reason=reason, seconds_left=None)
        self.insist(partial(self._record, state, reason))
        self._save()
        log.info("%s is %s. %s", self._study.name, state, reason)

    def require_same_order(self) -> None:
        if not self._study.is_current(self._order):
            raise OrderChangedError

    def insist(self, write: Callable[[], object]) -> None:
        """If `write` fails, pause the study with the reason, and try until it succeeds."""
        try:
            write()
        except OSError as error:
            self._outlast(error, write)

    def _outlast(self, error: OSError, write: Callable[[], object]) -> None:
        study = self._study
        reason = cannot_write(error)
        log.error("%s is paused until it can go on. %s", study.name, reason)
        self.note(seconds_left=None)
        paused = self._status.changed(state="paused", reason=reason, retrying=True)
        unsaved = Flag(study.folder)
        backoff = Backoff()
        steps = (
            write,
            partial(self._record, "outage", reason),
            partial(self._status.save, study.status_file),
        )
        try:
            for step in steps:
                while not _succeeds(step):
                    shown = Status.if_readable(study.status_file) == paused
                    unsaved.show(not (shown or _succeeds(partial(paused.save, study.status_file))))
                    backoff.failed()
                    while not backoff.is_due():
                        self.require_same_order()
                        time.sleep(_SECONDS_BETWEEN_REPORTS)
        finally:
            unsaved.show(False)
        log.info("%s goes on.", study.name)

    def _save(self) -> None:
        """Compares with the file itself, which also mends one that was damaged."""
        path = self._study.status_file
        if Status.if_readable(path) != self._status:
            self.insist(partial(self._status.save, path))

    def _record(self, event: str, reason: str) -> None:
        try:
            self._study.home.audit.record(event, study=self._study.name, reason=reason)
        except BrokenLogError as error:  # no data leave a coordinator, so its studies need not wait
            log.error("%s", error)


def _succeeds(write: Callable[[], object]) -> bool:
    try:
        write()
    except OSError:
        return False
    return True
