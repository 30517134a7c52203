"""VCF files, through pysam: one or two for each sample, or one with a column for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.formats.block import Reading
from oncofusion_client.data.formats.genome import build_named_in, import_pysam
from oncofusion_client.data.formats.variants import (
    Calls,
    Found,
    Support,
    Variant,
    in_white_cells,
    passes,
    within,
)
from oncofusion_client.data.formats.vcf_records import (
    Allele,
    allele_of,
    is_genotyped,
    is_germline,
    real_alleles,
    severities,
    support,
)
from oncofusion_client.data.layout import files_of
from oncofusion_client.data.rows import open_bytes

_PLASMA = ("plasma|cfdna|ctdna", "tumou?r")  # the first is preferred
_WHITE_CELLS = "normal|wbc|buffy|germline|pbmc"
_KIND_OF_VARIANT = re.compile(r"(?<![a-z])(snv|snp|indel)s?(?![a-z])", re.IGNORECASE)
_PRESENT = Support(reads=2)  # called in white cells, with no counts

WhiteAlleles = dict[Allele, Support]


def read_vcfs(reading: Reading, found: Found) -> None:
    source = reading.source
    name = str(reading.folder / source.file)
    white_files = defaultdict[str, list[Path]](list)
    for path in (
        files_of(reading.folder, source.white_cell_files) if source.white_cell_files else ()
    ):
        white_files[reading.sample_of(path).casefold()].append(path)
    matcher = reading.matcher(name)
    for path in files_of(reading.folder, source.file):
        with _open(path) as file:
            found.builds[build_named_in(str(file.header))] = str(path)
            samples, white_column = _columns(reading, path, file.header)
            # A caller may write substitutions and indels to two files.
            part = (_KIND_OF_VARIANT.findall(path.name) or [""])[-1].casefold()
            calls = {
                column: found.samples.setdefault(row, Calls())
                for column, sample in samples.items()
                if (row := matcher.row(sample, f"file {path.name}", part)) is not None
            }
            own_files = {
                column: white_files.get(samples[column].casefold(), []) for column in calls
            }
            if white_files and (alone := [samples[key] for key in calls if not own_files[key]]):
                reading.report.notes.append(f"{path}: no white-cell file for {some(alone)}.")
            white = {column: _white_alleles(paths) for column, paths in own_files.items()}
            for record in file:
                for column, own in calls.items():
                    _add(reading, found, own, record, column, white_column, white[column])
    matcher.finish()
    variants = [variant for own in found.samples.values() for variant in own.variants.values()]
    if variants and not found.panel and not any(any(own.severities) for own in variants):
        raise OncoFusionError(
            f"{name}: no variant names its gene. Annotate them, or give `regions`."
        )


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """From a nameless copy, since pysam fails on plain gzip and on empty lines."""
    try:
        with open_bytes(path) as content, TemporaryFile() as copy:
            copy.writelines(line for line in content if line.strip() or path.suffix == ".bcf")
            copy.seek(0)
            with import_pysam().VariantFile(copy) as file:
                yield file
    except (ValueError, OSError, RuntimeError, TypeError, IndexError) as error:
        # pysam's own words say nothing where the header or a record's columns are incomplete.
        cause = "it is incomplete" if isinstance(error, TypeError | IndexError) else error
        raise OncoFusionError(f"{path}: not a VCF that can be read ({cause}).") from None


def _columns(reading: Reading, path: Path, header: Any) -> tuple[dict[str | None, str], str | None]:
    """The sample of each plasma column, and the column of white cells. There may be no column."""
    source = reading.source
    names = list(header.samples)
    sample = reading.sample_of(path)
    declared = {record.key: record.value for record in header.records}

    def matching(*patterns: str | None) -> list[str]:
        found = (
            [name for name in names if re.search(own, name, re.IGNORECASE)]
            for own in patterns
            if own
        )
        return next(filter(None, found), [])

    def named(key: str) -> list[str]:
        return [name for name in names if name == declared.get(key)]

    white = matching(source.white_cells) or named("normal_sample")
    known = [name for name in names if name in reading.roster and name not in white]
    is_joint = len(known) > 1 and (known == names or sample not in reading.roster)
    if is_joint and not (source.plasma or white):
        return {name: name for name in names}, None
    if len(names) < 2 and not white:
        return (
            {names[0]: known[0] if known and sample not in reading.roster else sample}
            if names
            else {None: sample}
        ), None
    white = white or [
        name for name in matching(_WHITE_CELLS) if name not in known[:1] or len(known) > 1
    ]
    names = [name for name in names if name not in white]
    plasma = (
        matching(source.plasma)
        if source.plasma
        else named("tumor_sample") or matching(*_PLASMA) or known or names
    )
    leaves_one_unread = len(names) > 1 and not (white or source.plasma)
    if len(plasma) != 1 or len(white) > 1 or leaves_one_unread:
        raise OncoFusionError(
            f"{path}: among the columns {some(header.samples)}, which is the plasma, and which "
            f"the white cells? Give `plasma` and `white_cells` in site.toml."
        )
    return {plasma[0]: plasma[0] if plasma[0] in reading.roster else sample}, next(
        iter(white), None
    )


def _add(
    reading: Reading,
    found: Found,
    calls: Calls,
    record: Any,
    column: str | None,
    white_column: str | None,
    white_alleles: WhiteAlleles,
) -> None:
    source = reading.source
    own_filters = (record.samples[column].get("FT") if column else None) or ()
    filters = [
        *record.filter,
        *(own_filters.split(";") if isinstance(own_filters, str) else filter(None, own_filters)),
    ]
    for index in real_alleles(record):
        plasma = support(record, column, index, source.value, source.scale == "percent")
        if plasma.fraction > 1 or plasma.fraction < 0:
            raise ValueError(
                f"an allele fraction of {plasma.fraction:g} at {record.chrom}:{record.pos}. For "
                'percent, set scale = "percent"'
            )
        calls.depths += [plasma.depth] if plasma.depth > 0 else []
        genotyped = is_genotyped(record, column, index)
        # Among several samples' columns, one with neither a genotype nor counts has no call.
        is_called = (
            (plasma.is_known or "GT" not in record.format) if genotyped is None else genotyped
        )
        if not is_called or plasma.is_absent or not passes(filters, source.filters):
            continue
        if is_germline(record):
            continue
        allele = allele_of(record, index)
        whites = [white_alleles.get(allele, Support())]
        whites += [_in_column(record, white_column, index)] if white_column else []
        if any(in_white_cells(white, plasma.fraction) for white in whites):
            continue
        genes = severities(record, index)
        if found.panel and not (genes := within(found.panel, record.chrom, record.start, genes)):
            continue
        calls.variants[allele] = Variant(genes, plasma.fraction)


def _in_column(record: Any, column: str | None, index: int) -> Support:
    found = support(record, column, index)
    return _PRESENT if not found.is_known and is_genotyped(record, column, index) else found


def _white_alleles(paths: list[Path]) -> WhiteAlleles:
    """A record with neither counts nor a genotype is a call."""
    alleles = {}
    for path in paths:
        with _open(path) as file:
            names = list(file.header.samples)
            white = [name for name in names if re.search(_WHITE_CELLS, name, re.IGNORECASE)]
            if len(names) > 1 and len(white) != 1:
                raise OncoFusionError(
                    f"{path}: which of {some(names)} holds the white cells? Keep only that column."
                )
            column = next(iter(white or names), None)
            for record in file:
                for index in real_alleles(record):
                    own = _in_column(record, column, index)
                    is_bare = not own.is_known and "GT" not in record.format
                    alleles[allele_of(record, index)] = _PRESENT if is_bare else own
    return alleles
