"""What one source measured, and the joining of such blocks into a modality."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.preprocessing.measurements import Assay
from oncofusion.preprocessing.names import Panel
from oncofusion.record import Array
from oncofusion_client.data.layout import AssaySource, files_of
from oncofusion_client.data.opening import SiteData
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.roster import Matcher, Roster
from oncofusion_client.data.rows import MAX_CELLS

_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Reading:
    data: SiteData
    source: AssaySource
    roster: Roster
    report: ReadingLog
    modality: str = ""
    collected: Callable[[int], datetime] = lambda row: datetime.min  # by row; raises ValueError
    more_sources: Sequence[AssaySource] = ()  # of variants, that are counted with this one

    @property
    def folder(self) -> Path:
        if not isinstance(self.data, Path):
            raise OncoFusionError(f"The format {self.source.format} is read only from files.")
        return self.data

    def matcher(self, file: str) -> Matcher:
        return Matcher(self.roster, self.source, self.report, file)

    def sample_of(self, path: Path) -> str:
        """The id in a file's name: what id_pattern finds, or else the name less its endings."""
        if self.source.id_pattern:
            return self.source.sample_id(path.name) or path.name
        stem = path.name
        while stem not in self.roster and "." in stem:
            stem = stem.rpartition(".")[0]
        return stem

    def sample_files(self) -> Iterator[tuple[int, Path]]:
        """For formats with a file per sample."""
        matcher = self.matcher(str(self.folder / self.source.file))
        paths = files_of(self.folder, self.source.file)
        rows = [matcher.row(self.sample_of(path), f"file {path.name}") for path in paths]
        matcher.finish()
        yield from ((row, path) for row, path in zip(rows, paths, strict=True) if row is not None)


@dataclass(frozen=True)
class Block:
    name: str
    rows: Array  # in the roster, of each row of the assay
    assay: Assay


def uncensored(markers: list[str], values: Array, **more: Any) -> Assay:
    return Assay(
        markers, values.astype(np.float32, copy=False), np.zeros(values.shape, np.int8), **more
    )


def require_size(name: str, samples: int, markers: int) -> None:
    if samples * markers > MAX_CELLS:
        raise OncoFusionError(f"{name}: more than the limit of {MAX_CELLS:,} values.")


def join(blocks: list[Block], place_of_row: Array) -> Assay:
    """One assay with a row for every sample. No two blocks may give the same cell."""
    first = blocks[0].assay
    samples = len(place_of_row)
    for block in blocks:
        if pair := block.assay.panel.repeated():
            raise OncoFusionError(f"{block.name}: {pair[0]!r} and {pair[1]!r} name one marker.")
    builds = {block.assay.build: block.name for block in blocks if block.assay.build}
    if len(builds) > 1:
        raise OncoFusionError(f"The genome builds differ: {builds}.")
    markers = (
        first.markers
        if len(blocks) == 1
        else [*Panel.union(block.assay.markers for block in blocks).names]
    )
    require_size(blocks[0].name, samples, len(markers))
    if len(blocks) == 1 and len(first.values) == samples:
        return _in_order(first, np.argsort(place_of_row[blocks[0].rows]))
    values = np.full((samples, len(markers)), np.nan, np.float32)
    censoring = np.zeros(values.shape, np.int8)
    quality = dict[str, Array]()
    for block in blocks:
        rows = place_of_row[block.rows]
        assay = block.assay
        for measure, column in assay.quality.items():
            quality.setdefault(measure, np.full(samples, np.nan, np.float32))[rows] = column
        if len(blocks) == 1:
            values[rows] = assay.values
            if assay.censoring.any():
                censoring[rows] = assay.censoring
        elif assay.markers:
            own, flags = assay.columns(markers)
            given = ~np.isnan(own)
            if (twice := given & ~np.isnan(values[rows])).any():
                marker = markers[twice.any(axis=0).argmax()]
                raise OncoFusionError(
                    f"{block.name}: another file gives {marker!r} for the same sample."
                )
            values[rows] = np.where(given, own, values[rows])
            censoring[rows] = censoring[rows] + flags
    return replace(
        first,
        markers=markers,
        values=values,
        censoring=censoring,
        quality=quality,
        build=next(iter(builds), ""),
        is_logged=any(block.assay.is_logged for block in blocks),
        open_panel=any(block.assay.open_panel for block in blocks),
    )


def _in_order(assay: Assay, order: Array) -> Assay:
    """In place, since a methylation matrix may fill half the memory."""
    if (order != np.arange(len(order))).any():
        step = 1 + _CELLS_AT_ONCE // len(order)
        for array in (assay.values, assay.censoring)[: 1 + bool(assay.censoring.any())]:
            for start in range(0, array.shape[1], step):
                array[:, start : start + step] = array[order, start : start + step]
    return replace(assay, quality={name: column[order] for name, column in assay.quality.items()})
