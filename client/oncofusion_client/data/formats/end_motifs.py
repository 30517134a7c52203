"""Frequencies of the reference's bases at the 5' ends of fragments, from BAM, CRAM or BED."""

import glob
import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.record import Array
from oncofusion_client.data.formats.block import Block, Reading, uncensored
from oncofusion_client.data.formats.genome import (
    Regions,
    build_named_in,
    chromosome,
    import_pysam,
    one_build,
)
from oncofusion_client.data.layout import files_of
from oncofusion_client.data.rows import open_bytes

# samtools view -f 3 -F 3852 -q 30, then pairs that face each other on one autosome.
_REQUIRED_FLAGS = 3
_FORBIDDEN_FLAGS = 3852  # unmapped or its mate so, secondary, failed, duplicate, supplementary
_MIN_QUALITY = 30  # of the mapping: one chance in 1,000 of a wrong place
_LENGTHS = (20, 1000)
_AUTOSOMES = frozenset(map(str, range(1, 23)))
_FRAGMENTS_AT_ONCE = 200_000
_BASE = np.full(256, -(4**7), np.int64)  # an N makes a motif's number negative
_BASE[list(b"ACGTacgt")] = [0, 1, 2, 3] * 2
Fragment = tuple[str, int, int]


def read_end_motifs(reading: Reading) -> Iterator[Block]:
    source = reading.source
    name = str(reading.folder / reading.source.file)
    if not source.reference:
        raise OncoFusionError(f"{name}: give `reference`, a FASTA or 2bit file, in site.toml.")
    regions = Regions(files_of(reading.folder, source.regions)[0]) if source.regions else None
    lengths = sorted(set(source.lengths))
    files = dict(reading.sample_files())
    with _open_reference(files_of(reading.folder, source.reference)[0]) as reference:
        counts = [_count(path, reference, regions, lengths) for path in files.values()]
        build = one_build({build_named_in(str(reference.lengths)): source.reference}, source.build)
    assay = uncensored(
        ["".join(bases) for length in lengths for bases in product("ACGT", repeat=length)],
        np.array([np.concatenate([part / part.sum() for part in own]) for own in counts]),
        quality={"depth": np.array([own[0].sum() / 2 for own in counts], np.float32)},
        build=build,
    )
    yield Block(name, np.array(list(files)), assay)


@contextmanager
def _open_reference(path: Path) -> Iterator[Any]:
    """Through a scratch folder, since the data are read-only and htslib writes an index."""
    pysam = import_pysam()
    with tempfile.TemporaryDirectory() as scratch:
        # Otherwise htslib asks a public server for any sequence that the reference lacks.
        os.environ["REF_PATH"] = os.environ["REF_CACHE"] = f"{scratch}/%s"
        fasta = Path(scratch, path.name)
        try:
            if path.suffix == ".2bit":
                _write_fasta(path, fasta := fasta.with_suffix(".fa"))
            else:
                for given in path.parent.glob(f"{glob.escape(path.name)}*"):
                    Path(scratch, given.name).symlink_to(given.absolute())
            reference = pysam.FastaFile(str(fasta))
        except OSError, ValueError, RuntimeError:
            raise OncoFusionError(f"{path}: not a FASTA, bgzipped FASTA or 2bit file.") from None
        with reference:
            yield reference


def _write_fasta(source: Path, target: Path) -> None:
    import py2bit

    with py2bit.open(str(source)) as genome, target.open("w") as file:
        for contig in genome.chroms():
            file.write(f">{contig}\n{genome.sequence(contig)}\n")


def _count(
    path: Path, reference: Any, regions: Regions | None, lengths: Sequence[int]
) -> list[Array]:
    contigs = {chromosome(name): name for name in reference.references}
    aligned = path.suffix.lower() in (".bam", ".cram", ".sam")
    fragments = _aligned_fragments(path, reference) if aligned else _listed_fragments(path)
    counts = [np.zeros(4**length) for length in lengths]
    while batch := list(islice(fragments, _FRAGMENTS_AT_ONCE)):
        spans = defaultdict(list)
        for contig, start, end in batch:
            if chromosome(contig) in _AUTOSOMES and _LENGTHS[0] <= end - start <= _LENGTHS[1]:
                spans[chromosome(contig)].append((start, end))
        for contig, found in spans.items():
            starts, ends = np.array(found).T
            if contig not in contigs or ends.max() > reference.get_reference_length(
                contigs[contig]
            ):
                raise OncoFusionError(
                    f"{path}: it has fragments on chromosome {contig} that the reference lacks."
                )
            offset = starts.min()
            kept = regions.overlap(contig, starts, ends) if regions else slice(None)
            bases = np.frombuffer(
                reference.fetch(contigs[contig], offset, ends.max()).encode(), np.uint8
            )
            for length, total in zip(lengths, counts, strict=True):
                steps = np.arange(length)
                weights = 4 ** np.arange(length)[::-1]
                left = _BASE[bases[starts[kept, None] - offset + steps]] @ weights
                right = _BASE[bases[ends[kept, None] - offset - 1 - steps]] @ weights
                motifs = np.concatenate([left[left >= 0], 4**length - 1 - right[right >= 0]])
                total += np.bincount(motifs, minlength=len(total))
    if not all(total.any() for total in counts):
        raise OncoFusionError(f"{path}: no fragment passes the filters.")
    return counts


def _aligned_fragments(path: Path, reference: Any) -> Iterator[Fragment]:
    sizes = dict(zip(map(chromosome, reference.references), reference.lengths, strict=True))
    try:
        with import_pysam().AlignmentFile(
            str(path.absolute()), reference_filename=os.fsdecode(reference.filename)
        ) as file:
            for contig, size in zip(map(chromosome, file.references), file.lengths, strict=True):
                # A far shorter sequence is an excerpt, and fragments beyond it are refused later.
                if contig in _AUTOSOMES and size / 2 < sizes.get(contig, size) != size:
                    raise OncoFusionError(
                        f"{path}: it was aligned to another genome build than the reference."
                    )
            waiting: dict[str, Any] = {}
            for read in file.fetch(until_eof=True):
                flags = read.flag
                if (
                    flags & _REQUIRED_FLAGS != _REQUIRED_FLAGS
                    or flags & _FORBIDDEN_FLAGS
                    or read.mapping_quality < _MIN_QUALITY
                ):
                    continue
                own = (
                    read.is_reverse,
                    read.reference_name,
                    read.reference_start,
                    read.reference_end,
                )
                if mate := waiting.pop(read.query_name, None):
                    forward, reverse = sorted([own, mate])
                    if forward[0] != reverse[0] and forward[1] == reverse[1]:
                        yield forward[1], forward[2], reverse[3]
                else:
                    waiting[read.query_name] = own
    except (OSError, ValueError) as error:
        raise OncoFusionError(
            f"{path}: damaged, or made with another reference ({error})."
        ) from None


def _listed_fragments(path: Path) -> Iterator[Fragment]:
    """Mapping quality is in the fourth column or, in a six-column BED, the fifth."""
    with open_bytes(path) as file:
        for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "replace"), start=1):
            if not (cells := line.split()) or line.startswith("#"):
                continue
            try:
                start = int(cells[1])
                end = int(cells[2])
                if start < 0:
                    raise ValueError
                if len(cells) < 4 or int(cells[3 + (len(cells) > 5)]) >= _MIN_QUALITY:
                    yield cells[0], start, end
            except ValueError, IndexError:
                raise OncoFusionError(
                    f"{path}, line {number}: not a chromosome, start, end and quality."
                ) from None
