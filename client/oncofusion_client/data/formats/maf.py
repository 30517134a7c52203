"""MAF files: a row per variant, for many samples."""

import math
import re

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.formats.block import Reading
from oncofusion_client.data.formats.genome import build_named_in, chromosome
from oncofusion_client.data.formats.variants import (
    Calls,
    Found,
    Support,
    Variant,
    in_white_cells,
    passes,
    severity,
    within,
)
from oncofusion_client.data.layout import AssaySource, Source, files_of
from oncofusion_client.data.numbers import MISSING, NumberReader
from oncofusion_client.data.opening import open_file
from oncofusion_client.data.suspects import names_made_dates
from oncofusion_client.data.table import Table
from oncofusion_client.data.words import tidy

# The names that each column has, in the specification and in pipelines that extend it.
_NUMBERS = {
    "alt": ("t_alt_count", "t_alt_count_fragment", "tumor_alt_count", "t_alt"),
    "ref": ("t_ref_count", "t_ref_count_fragment", "tumor_ref_count", "t_ref"),
    "depth": ("t_depth", "t_total_count", "t_total_count_fragment", "tumor_depth"),
    "fraction": (
        "t_vaf",
        "tumor_f",
        "vaf",
        "tumor_vaf",
        "t_vaf_fragment",
        "t_var_freq",
        "t_af",
        "allele_fraction",
    ),
    "white_alt": ("n_alt_count", "n_alt_count_fragment", "normal_alt_count"),
    "white_ref": ("n_ref_count", "n_ref_count_fragment", "normal_ref_count"),
    "white_depth": ("n_depth", "n_total_count", "normal_depth"),
    "white_fraction": ("n_vaf", "normal_vaf"),
    "start": ("Start_Position",),
}
_TEXTS = (
    *("Hugo_Symbol", "Variant_Classification", "FILTER", "NCBI_Build", "Chromosome"),
    *("Reference_Allele", "Tumor_Seq_Allele2", "Mutation_Status", "Validation_Status", "judgement"),
)
_NOT_SOMATIC = frozenset({"germline", "wildtype", "loh", "uncalled", "invalid", "reject"})
_SCALES_APART = 30  # between a stated fraction and that of the counts


def read_mafs(reading: Reading, found: Found) -> None:
    stated = reading.source
    usual = {"id": stated.id or "Tumor_Sample_Barcode", "missing": [*stated.missing, "__UNKNOWN__"]}
    source = stated.model_copy(update=usual)
    listed = set[int]()
    for path in files_of(reading.folder, source.file):
        table = Table(open_file(path, source.sheet, source.separator), source, reading.report)
        listed |= _read_maf(reading, table, found)
    for row in _sequenced(reading, str(reading.folder / source.file), listed):
        found.samples.setdefault(row, Calls())


def _read_maf(reading: Reading, table: Table[AssaySource], found: Found) -> set[int]:
    """Returns the rows of the samples that it lists."""
    source = table.source
    table.index("Chromosome" if found.panel else "Hugo_Symbol")
    matcher = reading.matcher(table.name)
    reader = NumberReader(table)
    columns = {key: table.find(*names) for key, names in _NUMBERS.items()}
    if source.value:
        columns["fraction"] = table.index(source.value)
    texts = {key: table.find(key) for key in _TEXTS}
    listed = set()
    for sample, cells in table.identified():
        if (row := matcher.any_row(sample, table.place)) is None:
            continue
        listed.add(row)
        text = {key: "" if at is None else tidy(cells[at]) for key, at in texts.items()}
        read = {
            key: MISSING if at is None else reader.cell(cells[at], table.columns[at])
            for key, at in columns.items()
        }
        numbers = {
            key: cell.value / 100 if "fraction" in key and source.scale == "percent" else cell.plain
            for key, cell in read.items()
        }
        plasma, white = (_support(numbers, prefix) for prefix in ("", "white_"))
        if not (math.isnan(plasma.fraction) or 0 <= plasma.fraction <= 1):
            raise table.fault(
                f'an allele fraction of {plasma.fraction:g}. For percent, set scale = "percent".'
            )
        if plasma.reads > 0 and plasma.fraction * plasma.depth > _SCALES_APART * plasma.reads:
            raise table.fault(
                f"{plasma.reads:g} of {plasma.depth:g} reads are no allele fraction of "
                f'{plasma.fraction:g}. For percent, set scale = "percent".'
            )
        if names_made_dates([gene := text["Hugo_Symbol"]]):
            raise table.fault(f"{gene!r} is a date. Spreadsheets do that to genes such as SEPT9.")
        found.builds[build_named_in(text["NCBI_Build"])] = f"{table.name}, {table.place}"
        calls = found.samples.setdefault(row, Calls())
        calls.depths += [plasma.depth] if plasma.depth > 0 else []
        genes = {"" if gene == "Unknown" else gene: severity(text["Variant_Classification"])}
        start = numbers["start"]
        if found.panel and not (
            start > 0 and (genes := within(found.panel, text["Chromosome"], int(start) - 1, genes))
        ):
            continue
        if _is_somatic(text, source) and not (
            plasma.is_absent or in_white_cells(white, plasma.fraction)
        ):
            allele = (
                chromosome(text["Chromosome"]),
                start,
                text["Reference_Allele"],
                text["Tumor_Seq_Allele2"],
            )
            key = allele if start > 0 and all(allele) else (table.name, table.line)
            calls.variants[key] = Variant(genes, plasma.fraction)
    reader.finish()
    matcher.finish()
    return listed


def _support(numbers: dict[str, float], prefix: str) -> Support:
    alt, ref, depth, fraction = (
        numbers[prefix + key] for key in ("alt", "ref", "depth", "fraction")
    )
    return Support.of(alt, alt + ref if math.isnan(depth) else depth, fraction)


def _is_somatic(text: dict[str, str], source: AssaySource) -> bool:
    statuses = {
        text[key].casefold() for key in ("Mutation_Status", "Validation_Status", "judgement")
    }
    return passes(re.split("[;,]", text["FILTER"]), source.filters) and not statuses & _NOT_SOMATIC


def _sequenced(reading: Reading, name: str, listed: set[int]) -> list[int]:
    """A MAF does not say whether a sample without rows had no variant, or no sequencing."""
    ids = reading.roster.ids
    stated = reading.source.sequenced
    if stated == "all":
        return list(range(len(ids)))
    if stated is None and (absent := [text for row, text in enumerate(ids) if row not in listed]):
        raise OncoFusionError(
            f"{name}: no rows for {some(absent)}. Were they sequenced? In site.toml, set "
            f"`sequenced` "
            'to "all", to "listed" (only those with rows), or to a table of ids.'
        )
    if stated in (None, "listed"):
        return []
    path = files_of(reading.folder, str(stated))[0]
    table = Table(open_file(path), Source(file=str(stated)), reading.report)
    matcher = reading.matcher(table.name)
    rows = [matcher.row(sample, table.place) for sample, _ in table.identified()]
    matcher.finish()
    return [row for row in rows if row is not None]
