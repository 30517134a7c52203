"""VCF files, through pysam: one per sample, or one with a column per sample."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.formats.block import Block, Reading
from oncofusion_client.data.formats.genome import (
    Regions,
    build_named_in,
    chromosome,
    import_pysam,
    one_build,
)
from oncofusion_client.data.formats.variants import (
    Calls,
    Variant,
    in_white_cells,
    panel_of,
    passes,
    variant_block,
)
from oncofusion_client.data.layout import files_of

_PLASMA = r"plasma|cfdna|ctdna|tumou?r"
_WHITE_CELLS = r"normal|wbc|buffy|germline|pbmc"
Allele = tuple[str, int, str, str]


def read_vcfs(reading: Reading) -> Iterator[Block]:
    source = reading.source
    panel = panel_of(reading)
    name = str(reading.folder / reading.source.file)
    paths = files_of(reading.folder, source.white_cell_files) if source.white_cell_files else []
    white_files = {reading.sample_of(path): path for path in paths}
    matcher = reading.matcher(name)
    samples = dict[int, Calls]()
    builds = {}
    for path in files_of(reading.folder, source.file):
        with _open(path) as file:
            builds[build_named_in(str(file.header))] = str(path)
            columns, white_column = _columns(reading, path, list(file.header.samples))
            rows = {
                column: matcher.row(sample, f"file {path.name}")
                for column, sample in columns.items()
            }
            calls = {column: Calls() for column, row in rows.items() if row is not None}
            samples |= {row: calls[column] for column, row in rows.items() if row is not None}
            known = {column: _alleles(white_files.get(columns[column])) for column in calls}
            if white_files and (
                alone := [columns[key] for key in calls if columns[key] not in white_files]
            ):
                reading.report.notes.append(f"{path}: no white-cell file for {some(alone)}.")
            for record in file:
                _add(record, calls, white_column, known, panel, source.filters)
    matcher.finish()
    variants = [variant for own in samples.values() for variant in own.variants]
    if variants and not panel and not any(variant.genes for variant in variants):
        raise OncoFusionError(
            f"{name}: no variant names its gene. Annotate them, or give `regions`."
        )
    yield variant_block(name, reading, samples, panel, one_build(builds, source.build))


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with import_pysam().VariantFile(str(path.absolute())) as file:
            yield file
    except (ValueError, OSError, RuntimeError) as error:
        raise OncoFusionError(f"{path}: not a VCF that can be read ({error}).") from None


def _columns(reading: Reading, path: Path, names: list[str]) -> tuple[dict[str, str], str | None]:
    """The sample of each plasma column, and the column of white cells."""
    source = reading.source
    sample = reading.sample_of(path)
    white = [
        name for name in names if re.search(source.white_cells or _WHITE_CELLS, name, re.IGNORECASE)
    ]
    others = [name for name in names if name not in white]
    if not (source.plasma or white) and others and all(name in reading.roster for name in others):
        return {name: name for name in others}, None
    plasma = [name for name in others if re.search(source.plasma or _PLASMA, name, re.IGNORECASE)]
    plasma = plasma or ([] if source.plasma else others)
    if len(plasma) != 1 or len(white) > 1 or len(others) > 1:
        raise OncoFusionError(
            f"{path}: among the columns {some(names) or '(none)'}, which is the plasma, and which "
            f"the white cells? Give `plasma` and `white_cells` in site.toml."
        )
    return {plasma[0]: plasma[0] if plasma[0] in reading.roster else sample}, next(
        iter(white), None
    )


def _add(
    record: Any,
    calls: dict[str, Calls],
    white_column: str | None,
    known: dict[str, set[Allele]],
    panel: Regions | None,
    accepted: list[str],
) -> None:
    for index, alt in enumerate(record.alts or ()):
        for column, own in calls.items():
            _, fraction, depth = _support(record, column, index)
            own.depths += [depth] if depth > 0 else []
            genotype = record.samples[column].get("GT") or ()
            called = fraction > 0 or (math.isnan(fraction) and index + 1 in genotype)
            if (
                not (called and passes(record.filter.keys(), accepted))
                or _allele(record, alt) in known[column]
            ):
                continue
            if white_column and in_white_cells(
                *_support(record, white_column, index)[:2], fraction
            ):
                continue
            genes, consequence = _annotation(record, alt)
            genes = panel.at(record.chrom, record.start) if panel else genes
            if genes or not panel:
                own.variants.append(Variant(genes, fraction, consequence))


def _support(record: Any, column: str, index: int) -> tuple[float, float, float]:
    """Reads with the alternative allele, their fraction, and the depth. Callers differ."""
    call = record.samples[column]

    def numbers(key: str) -> list[float]:
        value = call.get(key)
        values = value if isinstance(value, tuple) else (value,)
        return [] if None in values else [float(item) for item in values]

    alt = record.alts[index]
    depths = numbers("AD")
    reads = math.nan
    depth = math.nan
    if len(depths) == len(record.alleles):
        reads = depths[index + 1]
        depth = sum(depths)
    elif depths and numbers("RD"):  # VarScan
        reads = depths[0]
        depth = depths[0] + numbers("RD")[0]
    elif numbers("TIR"):  # Strelka's indels
        reads = numbers("TIR")[0]
        depth = numbers("TIR")[0] + numbers("TAR")[0]
    elif numbers(f"{alt}U"):  # Strelka's substitutions
        reads = numbers(f"{alt}U")[0]
        depth = sum(numbers(f"{base}U")[0] for base in "ACGT")
    elif len(fractions := numbers("AF") or numbers("VAF") or numbers("FA")) > index:
        depth = (numbers("DP") or [math.nan])[0]
        return (
            fractions[index] * depth if depth > 0 else 2 * bool(fractions[index]),
            fractions[index],
            depth,
        )
    return reads, reads / depth if depth else 0.0, depth


def _annotation(record: Any, alt: str) -> tuple[set[str], str]:
    """From SnpEff's ANN, VEP's CSQ, or a plain GENE field."""
    info = record.info
    if key := next((key for key in ("ANN", "CSQ") if key in info), None):
        layout = record.header.info[key].description.partition(":")[2]
        fields = [name.strip(" '\"") for name in layout.split("|")]
        texts = [info[key]] if isinstance(info[key], str) else info[key]
        entries = [dict(zip(fields, text.split("|"), strict=False)) for text in texts]
        entries = [entry for entry in entries if entry.get("Allele") == alt] or entries
        effects = [
            (
                entry.get("Gene_Name") or entry.get("SYMBOL", ""),
                entry.get("Annotation") or entry.get("Consequence", ""),
            )
            for entry in entries
        ]
        effects = [
            effect for effect in effects if not re.search("stream|intergenic", effect[1])
        ] or effects[:1]
        return {gene for gene, _ in effects if gene}, " ".join(effect for _, effect in effects)
    gene = info["GENE"] if "GENE" in info else ()  # noqa: SIM401 - pysam's get raises
    return {gene} if isinstance(gene, str) else set(gene), ""


def _allele(record: Any, alt: str) -> Allele:
    return chromosome(record.chrom), record.pos, record.ref, alt


def _alleles(path: Path | None) -> set[Allele]:
    if path is None:
        return set()
    with _open(path) as file:
        return {_allele(record, alt) for record in file for alt in record.alts or ()}
