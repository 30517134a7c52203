"""What one VCF record says of one allele. Each caller writes its counts in its own way."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from oncofusion_client.data.formats.genome import chromosome
from oncofusion_client.data.formats.variants import OTHER, Support, severity

Allele = tuple[str, int, str, str]
_NO_ALLELE = ("<*>", "<NON_REF>", "<X>", "*", ".")  # any other, or one that a deletion spans
_FRACTIONS = ("AF", "VAF", "FA", "VF", "FREQ", "PM")
_BESIDE_A_GENE = re.compile(r"(up|down)stream_gene_variant|intergenic_(variant|region)")


def real_alleles(record: Any) -> list[int]:
    return [index for index, alt in enumerate(record.alts or ()) if alt not in _NO_ALLELE]


def allele_of(record: Any, index: int) -> Allele:
    """Without the last bases, that only another allele of the record needs."""
    ref, alt = record.ref, record.alts[index]
    while min(len(ref), len(alt)) > 1 and ref[-1] == alt[-1]:
        ref, alt = ref[:-1], alt[:-1]
    return chromosome(record.chrom), record.pos, ref, alt


def is_genotyped(record: Any, column: str | None, index: int) -> bool | None:
    """Whether the caller gave this sample this allele. None if it does not say."""
    genotype = (record.samples[column].get("GT") or ()) if column else ()
    called = [own for own in genotype if own is not None]
    return index + 1 in called if called else None


def is_germline(record: Any) -> bool:
    """By VarDict's own verdict, which it does not put among the filters."""
    return "STATUS" in record.info and "germline" in str(record.info["STATUS"]).casefold()


def support(
    record: Any, column: str | None, index: int, stated: str | None = None, in_percent: bool = False
) -> Support:
    """`stated` names the field of fractions, and `in_percent` tells how they are written."""
    read = partial(_from_fields, record, index=index, stated=stated, in_percent=in_percent)
    found = read(record.samples[column]) if column else Support()
    # Beside genotypes, INFO counts the reads of all samples, and its AF may count chromosomes.
    if not found.is_known and (
        column is None or (len(record.samples) == 1 and "AC" not in record.info)
    ):
        return read(record.info, fraction_first=True)
    return found


def _reader(fields: Any) -> Callable[[str], list[float]]:
    def numbers(key: str) -> list[float]:
        value = fields[key] if key in fields else ()  # noqa: SIM401 - pysam's get raises
        values = value if isinstance(value, tuple) else str(value).split(",")
        found = [_number(item) for item in values]
        return [] if all(map(math.isnan, found)) else found

    return numbers


def _number(item: object) -> float:
    with suppress(ValueError):
        number = float(str(item).removesuffix("%")) / (100 if str(item).endswith("%") else 1)
        return number if math.isfinite(number) else math.nan
    return math.nan


def _from_fields(
    record: Any,
    fields: Any,
    index: int,
    stated: str | None,
    in_percent: bool,
    fraction_first: bool = False,
) -> Support:
    numbers = _reader(fields)

    def own(key: str) -> float:
        """Of a field with a number for each alternative allele."""
        values = numbers(key)
        return values[index] if len(values) == len(record.alts) else math.nan

    depth = (numbers("DP") or [math.nan])[0]
    key = next(filter(numbers, [stated] if stated else _FRACTIONS), None)
    fraction = (
        own(key) / (100 if in_percent and "%" not in str(fields[key]) else 1) if key else math.nan
    )
    if not math.isnan(fraction) and (stated or fraction_first):
        return Support.of(math.nan, depth, fraction)
    reads, total = _counts(record, numbers, own, index)
    if math.isnan(reads):
        return Support.of(reads, depth, fraction)
    # Some callers' AD counts the variant's strands, or only filtered reads. AF and DP then differ.
    if abs(fraction * depth - total) <= 1 < depth - total and reads < total:
        return Support.of(total, depth)
    found = Support.of(reads, depth if math.isnan(total) else total)
    return found._replace(fraction=fraction) if math.isnan(found.fraction) else found


def _counts(
    record: Any, numbers: Callable[[str], list[float]], own: Callable[[str], float], index: int
) -> tuple[float, float]:
    """The allele's reads, and all reads."""
    alt = record.alts[index]
    depths = numbers("AD")
    if numbers("VD"):  # VarDict
        return own("VD"), math.nan
    if len(depths) == len(record.alleles):
        return depths[index + 1], sum(depths)
    if depths:  # VarScan
        return own("AD"), sum(depths) + (numbers("RD") or [math.nan])[0]
    if numbers("AO"):  # FreeBayes and Ion Torrent
        return own("AO"), sum(numbers("AO")) + (numbers("RO") or [math.nan])[0]
    if numbers("TIR") and numbers("TAR"):  # Strelka's indels
        return numbers("TIR")[0], numbers("TIR")[0] + numbers("TAR")[0]
    if len(alt) == 1 and all(
        numbers(f"{base}U") for base in {*"ACGT", alt}
    ):  # and its substitutions
        return numbers(f"{alt}U")[0], sum(numbers(f"{base}U")[0] for base in "ACGT")
    if len(bases := numbers("BCOUNT")) == 4 and alt in list("ACGT"):  # SomaticSniper
        return bases["ACGT".index(alt)], sum(bases)
    if len(strands := numbers("DP4")) == 4 and len(real_alleles(record)) == 1:
        return strands[2] + strands[3], sum(strands)
    return own("NV"), own("NR")  # Platypus


def severities(record: Any, index: int) -> dict[str, int]:
    """By gene, from SnpEff's ANN, VEP's CSQ, or a plain GENE field."""
    info = record.info
    if not (key := next((key for key in ("ANN", "CSQ") if key in info), None)):
        genes = info["GENE"] if "GENE" in info else ()  # noqa: SIM401 - pysam's get raises
        return dict.fromkeys(
            [genes] if isinstance(genes, str) else filter(None, genes or ()), OTHER
        )
    layout = (record.header.info[key].description or "").rpartition(":")[2]
    if "|" not in layout:
        raise ValueError(f"its header does not give the fields of {key}")
    fields = [name.strip(" '\"") for name in layout.split("|")]
    texts = info[key].split(",") if isinstance(info[key], str) else filter(None, info[key] or ())
    entries = [dict(zip(fields, text.split("|"), strict=False)) for text in texts]
    own = _entries_of(record, index, entries)
    effects = [
        (
            entry.get("Gene_Name") or entry.get("SYMBOL", ""),
            entry.get("Annotation") or entry.get("Consequence", "") if own else "",
        )
        for entry in own or entries
    ]
    found: dict[str, int] = {}
    for gene, effect in [own for own in effects if not _BESIDE_A_GENE.fullmatch(own[1])] or effects[
        :1
    ]:
        found[gene] = max(found.get(gene, OTHER), severity(effect))
    return found


def _entries_of(record: Any, index: int, entries: list[dict[str, str]]) -> list[dict[str, str]]:
    if len(record.alts) == 1:
        return entries
    if all(entry.get("ALLELE_NUM") for entry in entries):
        return [entry for entry in entries if entry["ALLELE_NUM"] == str(index + 1)]
    alleles = [record.ref, *(record.alts[at] for at in real_alleles(record))]
    # VEP drops the first base where all the alleles share it and some differ in length.
    is_trimmed = "Consequence" in entries[0] and len({own[0] for own in alleles}) == 1 < len(
        {*map(len, alleles)}
    )
    written = {entry.get("Allele") for entry in entries}
    trimmed = [alt[1:] or "-" for alt in record.alts]
    names = trimmed if is_trimmed and written <= {*trimmed, "*"} else record.alts
    return [entry for entry in entries if entry.get("Allele") == names[index]]
