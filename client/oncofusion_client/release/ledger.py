"""The site's privacy spending, across all its studies. Nothing is ever refunded or deleted."""

import errno
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from oncofusion.privacy.accounting import Charge, epsilon_of
from oncofusion.storage.files import WriteError
from oncofusion.storage.records import UnreadableError

FORMAT_VERSION = 1
_CHARGES = TypeAdapter(list[Charge])
_SCHEMA = f"""
CREATE TABLE releases (id TEXT PRIMARY KEY, study TEXT NOT NULL, charges TEXT NOT NULL);
CREATE TABLE reservations (study TEXT PRIMARY KEY, charges TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""
# SQLite's faults that are the disk's, and not the ledger's. Each name starts its finer ones.
_WRITE_FAILURES = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class Spending(NamedTuple):
    """What one release cost."""

    study: str
    charges: list[Charge]


class Ledger:
    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path = path
        self._durable = durable
        self._logged: set[str] = set()

    def create(self) -> None:
        try:
            with closing(sqlite3.connect(self.path)) as database:
                database.executescript(_SCHEMA)
        except sqlite3.OperationalError as error:
            raise self._write_error(error) from None

    def require(self, logged: Iterable[str]) -> None:
        """From now on, the ledger must hold these releases, which the audit log has."""
        self._logged.update(logged)
        with self._transaction():
            pass

    def charge(self, release: str, study: str, charges: list[Charge]) -> None:
        """Charging one release twice, as when it is sent again, counts once."""
        with self._transaction() as database:
            row = (release, study, _CHARGES.dump_json(charges).decode())
            database.execute("INSERT OR IGNORE INTO releases VALUES (?, ?, ?)", row)
        self._logged.add(release)

    def reserve(self, study: str, charges: Iterable[Charge]) -> None:
        """Hold budget for an approved study. No charges frees what it has not spent."""
        with self._transaction() as database:
            row = (study, _CHARGES.dump_json(list(charges)).decode())
            database.execute("REPLACE INTO reservations VALUES (?, ?)", row)

    def releases(self) -> dict[str, Spending]:
        with self._transaction() as database:
            rows = database.execute("SELECT id, study, charges FROM releases").fetchall()
        return {
            release: Spending(study, _CHARGES.validate_json(charges))
            for release, study, charges in rows
        }

    def spent(self) -> dict[str, list[Charge]]:
        """By study. One that has spent nothing has an empty list."""
        return self._charges("SELECT study, charges FROM releases")

    def committed(self, delta: float) -> dict[str, list[Charge]]:
        """What each study has spent, or may yet."""
        reserved = self._charges("SELECT study, charges FROM reservations")
        spent = self.spent()
        return {
            study: max(reserved[study], spent[study], key=lambda own: epsilon_of(own, delta))
            for study in {*reserved, *spent}
        }

    def _charges(self, query: str) -> dict[str, list[Charge]]:
        by_study = defaultdict[str, list[Charge]](list)
        with self._transaction() as database:
            for study, charges in database.execute(query).fetchall():
                by_study[study] += _CHARGES.validate_json(charges)
        return by_study

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            address = f"{self.path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, timeout=60)) as database, database:
                database.execute(f"PRAGMA synchronous = {'EXTRA' if self._durable else 'OFF'}")
                if database.execute("PRAGMA user_version").fetchone() != (FORMAT_VERSION,):
                    raise self._fault("is empty, or from a newer OncoFusion")
                held = {release for (release,) in database.execute("SELECT id FROM releases")}
                if lost := len(self._logged - held):
                    raise self._fault(f"is behind the audit log by {lost} releases")
                yield database
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(_WRITE_FAILURES) and self.path.is_file():
                raise self._write_error(error) from None
            raise self._fault(f"is missing or damaged ({error})") from None

    def _write_error(self, error: sqlite3.Error) -> WriteError:
        return WriteError(errno.EIO, str(error), str(self.path))

    def _fault(self, cause: str) -> UnreadableError:
        return UnreadableError(
            f"{self.path}: the privacy ledger {cause}, so this site releases nothing. Restore it, "
            "or stop the site and run `oncofusion site budget --rebuild`."
        )
