"""Methylation calls of Bismark, methylKit and bedMethyl, summed over regions."""

import re
from collections.abc import Iterator
from itertools import takewhile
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
_HEADING = re.compile(rb"(\xef\xbb\xbf)?(track|#|chrom\s|\"?chrBase)")
_MOST_UNCALLED = 50  # percent of reads that are neither C nor T
_ENCODE_COLUMNS = 14  # at most. Its fourth is any name
_MODIFICATION = re.compile(r"[a-zA-Z]|\d\w*m\w*|5[a-z]+C|CH[GH]")
_5MC = ("m", "C", "5mC", "27551")  # `C` is any modification of it, which bisulfite sees too


def read_methylation_calls(reading: Reading) -> Iterator[Block]:
    source = reading.source
    name = str(reading.folder / reading.source.file)
    if not source.regions:
        raise OncoFusionError(f"{name}: give `regions`, a BED file, in site.toml.")
    regions = Regions(files_of(reading.folder, source.regions)[0])
    files = dict(reading.sample_files())
    require_size(name, len(files), len(regions.names))
    methylated, reads, sites = np.stack(
        [_sum_of_file(path, regions, source.counted_from) for path in files.values()], axis=1
    )
    fractions = np.divide(methylated, reads, out=np.full(reads.shape, np.nan), where=reads > 0)
    quality = {"coverage": (reads.sum(axis=1) / sites.sum(axis=1)).astype(np.float32)}
    assay = uncensored(
        regions.names, fractions, quality=quality, build=source.build or "", notation="fraction"
    )
    yield Block(name, np.array(list(files)), assay)


def _sum_of_file(path: Path, regions: Regions, counted_from: int | None) -> Array:
    """A line that ends one past its start is a cytosine from 0, or a merged CpG from 1."""
    if counted_from is None and (
        hint := re.search(r"merged_cpg|\.zero\.|\.bedgraph", path.name.casefold())
    ):
        counted_from = int(hint[0] == "merged_cpg")
    if counted_from is not None:
        return _sum(path, regions, counted_from)
    doubts: list[bool] = []
    from_zero = _sum(path, regions, 0, doubts)
    if doubts and all(doubts) and not np.array_equal(from_zero, _sum(path, regions, 1)):
        raise OncoFusionError(
            f"{path}: each end is its start plus 1, and it matters here whether these count from "
            "0, "
            "or from 1 as Bismark's merged CpGs do. Give counted_from = 0 or 1 in site.toml."
        )
    return from_zero


def _sum(
    path: Path, regions: Regions, counted_from: int, doubts: list[bool] | None = None
) -> Array:
    """[3, regions]: methylated reads, all reads, and covered sites."""
    sums = np.zeros((3, len(regions.names)))
    for calls in _calls(path, counted_from):
        if doubts is not None:
            doubts.append(calls.attrs.get("is_ambiguous", False))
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


def _calls(path: Path, counted_from: int) -> Iterator[pd.DataFrame]:
    """Their positions count from zero."""
    try:
        with open_bytes(path) as file:
            heading = list(takewhile(_HEADING.match, file))
            file.seek(0)
            is_bed = any(line.startswith(b"track") for line in heading)
            options = {"header": None, "skiprows": len(heading), "chunksize": _ROWS_AT_ONCE}
            for rows in pd.read_csv(file, sep=r"\s+", dtype={0: str}, **options):
                if rows.shape[1] == 6:
                    yield _from_coverage(rows, 0 if is_bed else counted_from, is_bed)
                elif rows.shape[1] != 7:
                    yield _from_bed_methyl(rows)
                else:
                    yield (
                        _from_report(rows) if rows[2].dtype.kind == "O" else _from_methyl_kit(rows)
                    )
    except (ValueError, TypeError, KeyError) as error:
        raise OncoFusionError(
            f"{path}: not calls of Bismark, methylKit or bedMethyl ({error})."
        ) from None


def _frame(contig: pd.Series, position: Array, methylated: Array, reads: Array) -> pd.DataFrame:
    is_sound = (position >= 0) & (methylated >= 0) & (methylated <= reads) & np.isfinite(reads)
    _require(contig, is_sound, "its position or its counts are wrong")
    return pd.DataFrame(
        {
            "contig": contig.astype(str),
            "position": position,
            "methylated": methylated,
            "reads": reads,
        }
    )


def _from_coverage(rows: pd.DataFrame, counted_from: int, is_certain: bool) -> pd.DataFrame:
    start, end, percent, methylated, unmethylated = rows[[1, 2, 3, 4, 5]].to_numpy(float).T
    reads = methylated + unmethylated
    _require(
        rows, np.abs(percent * reads - 100 * methylated) <= reads, "its percent and counts disagree"
    )
    # A start that equals its end counts from 1, and a CpG that spans two bases counts from 0.
    calls = _frame(
        rows[0], start - (start == end) - counted_from * (end - start == 1), methylated, reads
    )
    has_neighbours = (np.diff(start) == 1).any()  # which merged CpGs never are
    calls.attrs["is_ambiguous"] = (end - start == 1).all() and not (is_certain or has_neighbours)
    return calls


def _from_report(rows: pd.DataFrame) -> pd.DataFrame:
    """Bismark's report of every cytosine, with its context."""
    _require(rows, rows[2].isin(["+", "-"]).to_numpy(), "it has no strand")
    position, methylated, unmethylated = rows[[1, 3, 4]].to_numpy(float).T
    return _frame(rows[0], position - 1, methylated, methylated + unmethylated)[rows[5] == "CG"]


def _from_methyl_kit(rows: pd.DataFrame) -> pd.DataFrame:
    position, reads, percent, other = rows[[2, 4, 5, 6]].to_numpy(float).T
    _require(
        rows, np.abs(percent + other - 100) < _MOST_UNCALLED, "freqC and freqT are no percents"
    )
    return _frame(rows[1], position - 1, reads * percent / 100, reads)


def _from_bed_methyl(rows: pd.DataFrame) -> pd.DataFrame:
    """modkit names a modification, and may add a motif, as in `m,CG,0`. Only 5mC in CpGs counts."""
    names = rows[3].fillna(".").astype(str)
    wanted = {name for name in names.unique() if _is_5mc(name, rows.shape[1] > _ENCODE_COLUMNS)}
    rows = rows[names.isin(wanted)]
    if any("," in name for name in wanted):  # a position comes once for each motif that it is in
        rows = rows.drop_duplicates([0, 1, 5])
    start, reads, percent = rows[[1, 9, 10]].to_numpy(float).T
    return _frame(rows[0], start, reads * percent / 100, reads)


def _is_5mc(name: str, is_modkit: bool) -> bool:
    code, _, motif = name.partition(",")
    if motif and "CG" not in motif:
        return False
    is_a_modification = _MODIFICATION.fullmatch(code) or (is_modkit and code.isdecimal())
    return code in _5MC or not is_a_modification


def _require(rows: pd.DataFrame | pd.Series, sound: Array, cause: str) -> None:
    if not sound.all():
        raise ValueError(f"in row {rows.index[sound.argmin()] + 1}, {cause}")
