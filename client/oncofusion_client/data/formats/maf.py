"""MAF files: a row per variant, for many samples."""

import math
from collections.abc import Iterator

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.formats.block import Block, Reading
from oncofusion_client.data.formats.genome import build_named_in, one_build
from oncofusion_client.data.formats.variants import (
    Calls,
    Variant,
    in_white_cells,
    panel_of,
    passes,
    variant_block,
)
from oncofusion_client.data.layout import Source, files_of
from oncofusion_client.data.numbers import NumberReader
from oncofusion_client.data.opening import open_file
from oncofusion_client.data.table import Table, tidy

_COUNTS = ("t_alt_count", "t_ref_count", "t_depth", "n_alt_count", "n_depth", "Start_Position")
_TEXTS = ("Hugo_Symbol", "Variant_Classification", "FILTER", "NCBI_Build", "Chromosome")


def read_mafs(reading: Reading) -> Iterator[Block]:
    source = reading.source.model_copy(update={"id": reading.source.id or "Tumor_Sample_Barcode"})
    name = str(reading.folder / source.file)
    panel = panel_of(reading)
    samples: dict[int, Calls] = {}
    builds = {}
    for path in files_of(reading.folder, source.file):
        table = Table(open_file(path, source.sheet), source, reading.report)
        table.index("Chromosome" if panel else "Hugo_Symbol")
        matcher = reading.matcher(table.name)
        numbers = NumberReader(table)
        at = {key: table.find(key) for key in _COUNTS + _TEXTS}
        at["fraction"] = (
            table.index(source.value) if source.value else table.find("t_vaf", "tumor_f", "vaf")
        )
        for sample, cells in table.identified():
            if (row := matcher.row(sample, table.place, table.line)) is None:
                continue
            text = {key: "" if index is None else tidy(cells[index]) for key, index in at.items()}
            alt, ref, depth, white, white_depth, start = (
                numbers.cell(text[key], key)[0] for key in _COUNTS
            )
            depth = alt + ref if math.isnan(depth) else depth
            fraction = numbers.cell(text["fraction"], "allele fraction")[0] / (
                100 if source.scale == "percent" else 1
            )
            fraction = alt / depth if math.isnan(fraction) and depth else fraction
            if fraction > 1:
                raise table.fault(
                    f'an allele fraction of {fraction:g}. For percent, set scale = "percent".'
                )
            builds[build_named_in(text["NCBI_Build"])] = f"{path}, line {table.line}"
            calls = samples.setdefault(row, Calls())
            calls.depths += [depth] if depth > 0 else []
            genes = {text["Hugo_Symbol"]} - {"", "Unknown"}
            if panel and not (
                start > 0 and (genes := panel.at(text["Chromosome"], int(start) - 1))
            ):
                continue
            germline = in_white_cells(white, white / (white_depth or math.nan), fraction)
            if passes(text["FILTER"].split(";"), source.filters) and not germline:
                calls.variants.append(Variant(genes, fraction, text["Variant_Classification"]))
        numbers.finish()
        matcher.finish()
    samples = {row: Calls() for row in _sequenced(reading, name, samples)} | samples
    yield variant_block(name, reading, samples, panel, one_build(builds, source.build))


def _sequenced(reading: Reading, name: str, listed: dict[int, Calls]) -> list[int]:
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
