"""A modality's VCF and MAF files, as one block."""

from collections.abc import Iterator
from dataclasses import replace

from oncofusion_client.data.formats.block import Block, Reading
from oncofusion_client.data.formats.genome import Regions, one_build
from oncofusion_client.data.formats.maf import read_mafs
from oncofusion_client.data.formats.variants import Found, variant_block
from oncofusion_client.data.formats.vcf import read_vcfs
from oncofusion_client.data.layout import files_of


def read_variants(reading: Reading) -> Iterator[Block]:
    source = reading.source
    found = Found(Regions(files_of(reading.folder, source.regions)[0]) if source.regions else None)
    sources = [source, *reading.more_sources]
    for own in sources:
        (read_vcfs if own.format == "vcf" else read_mafs)(replace(reading, source=own), found)
    name = " and ".join(str(reading.folder / own.file) for own in sources)
    yield variant_block(name, reading, found, one_build(found.builds, source.build))
