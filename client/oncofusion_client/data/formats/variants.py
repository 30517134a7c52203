"""Called variants as markers: each gene's allele fraction and worst consequence, and the burden."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from oncofusion_client.data.formats.block import Block, Reading, require_size, uncensored
from oncofusion_client.data.formats.genome import Regions
from oncofusion_client.data.layout import files_of

_TRUNCATING = re.compile(
    r"frame_?shift|nonsense|stop_gained|splice_(site|donor|acceptor)|start_lost|translation_start|nonstop|stop_lost",
    re.IGNORECASE,
)
_ALTERING = re.compile(r"missense|in_?frame|protein_altering", re.IGNORECASE)
_PASSES = frozenset({"pass", ".", ""})


@dataclass(frozen=True)
class Variant:
    genes: Collection[str]
    fraction: float  # NaN if the file gives none
    consequence: str


@dataclass
class Calls:
    """One sequenced sample. Having no variant is a result."""

    variants: list[Variant] = field(default_factory=list)
    depths: list[float] = field(default_factory=list)


def passes(filters: Collection[str], accepted: Collection[str]) -> bool:
    return {name.casefold() for name in filters} <= _PASSES | {name.casefold() for name in accepted}


def in_white_cells(reads: float, fraction: float, plasma_fraction: float) -> bool:
    """One read, or under a tenth of the plasma's fraction, is put down to error."""
    return reads >= 2 and not fraction < plasma_fraction / 10


def panel_of(reading: Reading) -> Regions | None:
    return Regions(files_of(reading.folder, name)[0]) if (name := reading.source.regions) else None


def variant_block(
    name: str, reading: Reading, samples: dict[int, Calls], panel: Regions | None, build: str
) -> Block:
    stated = reading.source.keep or (panel.names if panel else None)
    variants = [variant for calls in samples.values() for variant in calls.variants]
    genes = stated or sorted({gene for variant in variants for gene in variant.genes})
    require_size(name, len(samples), 2 * len(genes))
    column = {gene: index for index, gene in enumerate(genes)}
    fractions, classes = np.zeros((2, len(samples), len(genes)), np.float32)
    for row, calls in enumerate(samples.values()):
        for variant in calls.variants:
            severity = (
                3
                if _TRUNCATING.search(variant.consequence)
                else 1 + bool(_ALTERING.search(variant.consequence))
            )
            for at in (column[gene] for gene in variant.genes if gene in column):
                fractions[row, at] = np.maximum(fractions[row, at], variant.fraction)
                classes[row, at] = np.maximum(classes[row, at], severity)
    burden = [len(calls.variants) for calls in samples.values()]
    depth = np.array([np.median(calls.depths or np.nan) for calls in samples.values()], np.float32)
    assay = uncensored(
        [
            *(f"{gene} fraction" for gene in genes),
            *(f"{gene} consequence" for gene in genes),
            "burden",
        ],
        np.column_stack([fractions, classes, burden]),
        quality={} if np.isnan(depth).all() else {"depth": depth},
        build=build,
        open_panel=not stated,
        unlisted=np.nan if stated else 0.0,
    )
    return Block(name, np.array(list(samples), np.intp), assay)
