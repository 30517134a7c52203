"""What reading a site folder did, and all that is wrong with it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from oncofusion.errors import OncoFusionError

_MAX_PROBLEMS_A_FILE = 15


class GiveUpError(Exception):
    """A file has too many problems to read on."""


class ReadingLog:
    def __init__(self) -> None:
        self.mapping: list[str] = []
        self.files: list[tuple[str, str]] = []  # each one, and why it is not read if it is not
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.doubts: list[str] = []  # stop a hospital, but a simulation may mean them
        # What the rows decided about how all of them are read, and how to state it instead.
        self.inferred: list[str] = []
        self._counts = Counter[str]()

    def problem(self, file: str, text: str) -> None:
        self.problems.append(text)
        self._counts[file] += 1
        if self._counts[file] >= _MAX_PROBLEMS_A_FILE:
            self.problems.append(f"{file}: there may be more problems.")
            raise GiveUpError

    @contextmanager
    def carrying_on(self) -> Iterator[None]:
        """A fault ends this file, and the next is still read."""
        try:
            yield
        except GiveUpError:
            pass
        except OncoFusionError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(
                f"{error.filename}: {error.strerror}." if error.filename else str(error)
            )

    def require_none(self) -> None:
        if self.problems:
            raise OncoFusionError("\n".join(self.problems))
