"""Matching the ids in any file to the site's samples."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.layout import Source
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.table import MAX_ROWS


class Roster:
    """Ids match whatever their letter case. An open roster takes in every id that it meets."""

    def __init__(self, ids: Iterable[str], is_open: bool = False) -> None:
        self.ids = list(ids)
        self.is_open = is_open
        self._exact = {name: row for row, name in enumerate(self.ids)}
        self._folded = {name.casefold(): row for name, row in self._exact.items()}

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._folded or (not self.is_open and name in self._as_r_names)

    @cached_property
    def _as_r_names(self) -> dict[str, list[int]]:
        """As names of columns, R turns `P-01` into `P.01`, and `7` into `X7`."""
        rows = defaultdict(list)
        for row, name in enumerate(self.ids):
            rows["X" * name[:1].isdigit() + re.sub(r"[^\w.]", ".", name)].append(row)
        return dict(rows)

    def row(self, name: str) -> int | None:
        row = self._exact.get(name, self._folded.get(name.casefold()))
        if row is None and not self.is_open and (alike := self._as_r_names.get(name)):
            if len(alike) > 1:
                raise OncoFusionError(
                    f"The id {name!r} could be {some(self.ids[at] for at in alike)}."
                )
            return alike[0]
        if row is None and self.is_open:
            if (row := len(self.ids)) == MAX_ROWS:
                raise OncoFusionError(f"More than the limit of {MAX_ROWS:,} samples.")
            self._exact[name] = self._folded[name.casefold()] = row
            self.ids.append(name)
        return row


class Matcher:
    """One file's ids. None that is unknown or repeated is left out in silence."""

    def __init__(self, roster: Roster, source: Source, report: ReadingLog, file: str) -> None:
        self._roster = roster
        self._source = source
        self._report = report
        self._file = file
        self._seen: dict[object, str] = {}
        self._unknown: dict[str, str] = {}
        self._repeated: list[str] = []
        self._has_matched = False

    def row(self, sample: str, place: str, within: object = None) -> int | None:
        """None if the entry is to be left out. A sample may come once for each `within`."""
        if (row := self.any_row(sample, place)) is None:
            return None
        if (row, within) not in self._seen:
            self._seen[row, within] = place
            return row
        if self._source.repeats == "first":
            self._repeated.append(sample)
        else:
            earlier = self._seen[row, within]
            self._report.problem(
                self._file,
                f"{self._file}, {place}: the sample {sample!r} is already on {earlier}. If that "
                "is right, `repeats` in site.toml says which to keep.",
            )
        return None

    def any_row(self, sample: str, place: str) -> int | None:
        """For a reader that settles repeats itself."""
        if (row := self._roster.row(sample)) is None:
            self._unknown.setdefault(sample, place)
        self._has_matched |= row is not None
        return row

    def finish(self) -> None:
        notes = self._report.notes
        if self._repeated:
            notes.append(f"{self._file}: later entries are left out for {some(self._repeated)}.")
        if not self._unknown:
            return
        if self._source.unmatched == "skip" and self._has_matched:
            notes.append(f"{self._file}: left out, as they are not samples: {some(self._unknown)}.")
            return
        unpadded = {name.lstrip("0") for name in self._roster.ids}
        advice = (
            "Leading zeros differ: did a spreadsheet remove them?"
            if any(name.lstrip("0") in unpadded for name in self._unknown)
            else 'To leave such rows out, set unmatched = "skip" in site.toml.'
        )
        place = next(iter(self._unknown.values()))
        raise OncoFusionError(
            f"{self._file}, {place}: not in the table of samples: {some(self._unknown)}. {advice}"
        )
