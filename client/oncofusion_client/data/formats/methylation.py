"""Bismark coverage and bedMethyl files, summed over regions."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from oncofusion.errors import OncoFusionError
from oncofusion.record import Array
from oncofusion_client.data.formats.block import Block, Reading, require_size, uncensored
from oncofusion_client.data.formats.genome import Regions, chromosome
from oncofusion_client.data.layout import files_of
from oncofusion_client.data.rows import open_bytes

_ROWS_AT_ONCE = 10**6


def read_methylation_calls(reading: Reading) -> Iterator[Block]:
    source = reading.source
    name = str(reading.folder / reading.source.file)
    if not source.regions:
        raise OncoFusionError(f"{name}: give `regions`, a BED file, in site.toml.")
    regions = Regions(files_of(reading.folder, source.regions)[0])
    files = dict(reading.sample_files())
    require_size(name, len(files), len(regions.names))
    methylated, reads, sites = np.stack([_sum(path, regions) for path in files.values()], axis=1)
    fractions = np.divide(methylated, reads, out=np.full(reads.shape, np.nan), where=reads > 0)
    quality = {"coverage": (reads.sum(axis=1) / sites.sum(axis=1)).astype(np.float32)}
    assay = uncensored(regions.names, fractions, quality=quality, build=source.build or "")
    yield Block(name, np.array(list(files)), assay)


def _sum(path: Path, regions: Regions) -> Array:
    """[3, regions]: methylated reads, all reads, and covered sites."""
    sums = np.zeros((3, len(regions.names)))
    for calls in _calls(path):
        for contig, part in calls.groupby("contig"):
            if spans := regions.spans.get(chromosome(str(contig))):
                part = part.sort_values("position")
                running = np.cumsum([part.methylated, part.reads, part.reads > 0], axis=1)
                running = np.pad(running, ((0, 0), (1, 0)))
                first, last = (
                    np.searchsorted(part.position, edge) for edge in (spans.starts, spans.ends)
                )
                np.add.at(sums.T, spans.names, (running[:, last] - running[:, first]).T)
    if not sums.any():
        raise OncoFusionError(f"{path}: no call lies in any region. Do the genome builds agree?")
    return sums


def _calls(path: Path) -> Iterator[pd.DataFrame]:
    """Positions count from zero."""
    try:
        with open_bytes(path) as file:
            skipped = next(
                (
                    at
                    for at, line in enumerate(file)
                    if not line.startswith((b"track", b"#", b"chrom\t"))
                ),
                0,
            )
            file.seek(0)
            for rows in pd.read_csv(
                file,
                sep=r"\s+",
                header=None,
                skiprows=skipped,
                dtype={0: str},
                chunksize=_ROWS_AT_ONCE,
            ):
                yield _from_bismark(rows) if rows.shape[1] == 6 else _from_bed_methyl(rows)
    except (ValueError, TypeError, KeyError) as error:
        raise OncoFusionError(
            f"{path}: neither Bismark coverage nor bedMethyl ({error})."
        ) from None


def _from_bismark(rows: pd.DataFrame) -> pd.DataFrame:
    start, end, percent, methylated, unmethylated = rows[[1, 2, 3, 4, 5]].to_numpy(float).T
    reads = methylated + unmethylated
    _require(
        rows, np.abs(percent * reads - 100 * methylated) <= reads, "its percent and counts disagree"
    )
    # Start equals end, unless Bismark was asked to count from zero.
    return pd.DataFrame(
        {
            "contig": rows[0],
            "position": np.where(start == end, start - 1, start),
            "methylated": methylated,
            "reads": reads,
        }
    )


def _from_bed_methyl(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[~rows[3].isin(["h", "a", "f", "c"])]  # modkit's other modifications
    start, reads, percent = rows[[1, 9, 10]].to_numpy(float).T
    _require(
        rows, (reads >= 0) & (percent >= 0) & (percent <= 100), "its percent or depth is wrong"
    )
    return pd.DataFrame(
        {"contig": rows[0], "position": start, "methylated": reads * percent / 100, "reads": reads}
    )


def _require(rows: pd.DataFrame, sound: Array, cause: str) -> None:
    if not sound.all():
        raise ValueError(f"in row {rows.index[sound.argmin()] + 1}, {cause}")
