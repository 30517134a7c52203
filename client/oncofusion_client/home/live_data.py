"""A running site's cohort: kept in memory, and read again when a file changes."""

import hashlib
import json
import logging
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.study.plan import Plan
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.discovery import read_layout
from oncofusion_client.data.folder import read_study_cohort
from oncofusion_client.data.layout import Layout, files_of
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.home.home import SeenNames, SiteHome


@dataclass(frozen=True)
class Loaded:
    cohort: Cohort  # without the excluded patients
    digest: str

    def names(self) -> dict[str, list[str]]:
        """All text from the data that a reply can hold."""
        cohort = self.cohort
        names = {
            "cancer types": sorted(set(cohort.cancer_type) - {""}),
            "stages": sorted(set(cohort.stage) - {""}),
        }
        for modality, assay in cohort.measurements.assays.items():
            names[f"{modality!r} markers"] = assay.markers
            names[f"{modality!r} quality measures"] = sorted(assay.quality)
        return {title: listed for title, listed in names.items() if listed}

    def seen(self) -> SeenNames:
        return SeenNames(digest=self._names_digest(False), columns=self._names_digest(True))

    def was_seen(self, seen: SeenNames, plan: Plan) -> bool:
        """Whether the operator has seen every name that this plan lets leave."""
        now = self.seen()
        return seen.columns == now.columns if plan.privacy else seen.digest == now.digest

    def _names_digest(self, columns_only: bool) -> str:
        """A private study releases no name that comes from a patient's row."""
        skipped = ("cancer types", "stages") if columns_only else ()
        names = {key: sorted(listed) for key, listed in self.names().items() if key not in skipped}
        return hashlib.sha256(json.dumps(names).encode()).hexdigest()


class LiveData:
    def __init__(self, home: SiteHome) -> None:
        self._home = home
        self._cached: tuple[object, Loaded] | None = None

    def current(self) -> Loaded:
        folder = self._home.data_folder
        excluded = self._home.excluded()
        state = (_file_states(folder), excluded)
        if self._cached is None or self._cached[0] != state:
            self._cached = None  # frees the old cohort first
            self._cached = state, _load(folder, excluded)
        return self._cached[1]


def _load(folder: Path, excluded: set[str]) -> Loaded:
    cohort = read_study_cohort(folder, excluded, report := ReadingLog())
    for note in report.notes:
        logging.getLogger("oncofusion.site").warning("%s", note)
    if report.doubts:
        raise OncoFusionError("\n".join(report.doubts))
    return Loaded(cohort, cohort.digest())


def _file_states(folder: Path) -> list[tuple[Path, int, int, int]]:
    layout = read_layout(folder) if (folder / "site.toml").exists() else Layout()
    sources = [*layout.samples, *layout.quality, *chain(*layout.modalities.values())]
    paths = {
        *folder.rglob("*"),
        *(path for source in sources for path in files_of(folder, source.file)),
    }
    found = ((path, path.stat()) for path in sorted(paths) if path.is_file())
    return [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in found]
