"""Called variants as markers: each gene's allele fraction and worst consequence, and the burden."""

import math
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oncofusion.errors import some
from oncofusion_client.data.formats.block import Block, Reading, require_size, uncensored
from oncofusion_client.data.formats.genome import Regions

OTHER, ALTERING, TRUNCATING = 1, 2, 3
# Whole terms of the Sequence Ontology, of MAF and of ANNOVAR.
_SEVERITIES = {
    TRUNCATING: re.compile(
        r"frame_?shift(_variant|_del(etion)?|_ins(ertion)?|_substitution)?|nonsense(_mutation)?"
        r"|stop_?gain(ed)?|stop_?los[st]|start_?los[st]|nonstop(_mutation)?|splice_site|splicing"
        r"|splice_(donor|acceptor)(_variant)?|translation_start_site|transcript_ablation"
        r"|exon_loss_variant"
    ),
    ALTERING: re.compile(
        r"missense(_variant|_mutation)?|nonsynonymous(_snv)?|protein_altering_variant"
        r"|(conservative_|disruptive_)?(in_?frame|nonframeshift)(_\w+)?"
    ),
}
_PASSES = frozenset({"pass", ".", ""})


class Support(NamedTuple):
    """For one allele in one sample. Each is NaN where the file does not say."""

    reads: float = math.nan
    fraction: float = math.nan
    depth: float = math.nan

    @classmethod
    def of(cls, reads: float, depth: float, fraction: float = math.nan) -> Support:
        if math.isnan(fraction):
            fraction = reads / depth if depth > 0 else 0.0 if reads == 0 else math.nan
        return cls(fraction * depth if math.isnan(reads) else reads, fraction, depth)

    @property
    def is_absent(self) -> bool:
        return self.reads == 0 or self.fraction == 0

    @property
    def is_known(self) -> bool:
        return not (math.isnan(self.reads) and math.isnan(self.fraction))


@dataclass(frozen=True)
class Variant:
    severities: Mapping[str, int]  # by gene
    fraction: float  # NaN if the file gives none


@dataclass
class Calls:
    """One sequenced sample. Having no variant is a result."""

    variants: dict[Hashable, Variant] = field(default_factory=dict)  # one that comes twice is one
    depths: list[float] = field(default_factory=list)


@dataclass
class Found:
    """All that a modality's files of variants hold."""

    panel: Regions | None
    samples: dict[int, Calls] = field(default_factory=dict)  # by row of the roster
    builds: dict[str, str] = field(default_factory=dict)  # a file for each that was seen


def severity(consequences: str) -> int:
    terms = [term.strip().replace(" ", "_") for term in re.split("[&,;+]", consequences.casefold())]
    return max(
        (own for own, words in _SEVERITIES.items() if any(map(words.fullmatch, terms))),
        default=OTHER,
    )


def within(
    panel: Regions, contig: str, position: int, annotated: Mapping[str, int]
) -> dict[str, int]:
    """A region that the annotation does not name takes the worst consequence of any gene."""
    worst = max(annotated.values(), default=OTHER)
    return {gene: annotated.get(gene, worst) for gene in panel.at(contig, position)}


def passes(filters: Collection[str], accepted: Collection[str]) -> bool:
    return {name.casefold() for name in filters} <= _PASSES | {name.casefold() for name in accepted}


def in_white_cells(white: Support, plasma_fraction: float) -> bool:
    """One read, or under a tenth of the plasma's fraction, is put down to error."""
    has_reads = white.fraction > 0 if math.isnan(white.reads) else round(white.reads) >= 2
    return has_reads and not white.fraction < plasma_fraction / 10


def variant_block(name: str, reading: Reading, found: Found, build: str) -> Block:
    samples = found.samples
    stated = reading.source.keep or (found.panel.names if found.panel else None)
    variants = [variant for calls in samples.values() for variant in calls.variants.values()]
    genes = stated or sorted({gene for variant in variants for gene in variant.severities} - {""})
    require_size(name, len(samples), 2 * len(genes))
    column = {gene: index for index, gene in enumerate(genes)}
    classes = np.zeros((len(samples), len(genes)), np.float32)
    fractions = np.full(classes.shape, np.nan, np.float32)
    for row, calls in enumerate(samples.values()):
        for variant in calls.variants.values():
            for gene in variant.severities.keys() & column.keys():
                at = row, column[gene]
                fractions[at] = np.fmax(fractions[at], variant.fraction)
                classes[at] = np.maximum(classes[at], variant.severities[gene])
    fractions[classes == 0] = 0
    measures = {"fraction": fractions, "consequence": classes}
    if not _has_fractions(name, reading, variants):
        del measures["fraction"]
    depth = np.array([np.median(calls.depths or np.nan) for calls in samples.values()], np.float32)
    assay = uncensored(
        [*(f"{gene} {measure}" for measure in measures for gene in genes), "burden"],
        np.column_stack([*measures.values(), [len(calls.variants) for calls in samples.values()]]),
        quality={} if np.isnan(depth).all() else {"depth": depth},
        build=build,
        open_panel=not stated,
        unlisted=np.nan if stated else 0.0,
    )
    return Block(name, np.array(list(samples), np.intp), assay)


def _has_fractions(name: str, reading: Reading, variants: list[Variant]) -> bool:
    """Without them, a column would be missing in every carrier and 0 in everyone else."""
    unknown = [variant for variant in variants if math.isnan(variant.fraction)]
    if 2 * len(unknown) > len(variants):
        reading.report.notes.append(
            f"{name}: no allele fraction was found for most variants, so only their consequences "
            "are used. In site.toml, `value` can name the column or field that holds it."
        )
        reading.report.inferred.append(f"{name} has no allele fractions: give `value`.")
        return False
    if unknown:
        genes = some({gene: None for variant in unknown for gene in variant.severities})
        reading.report.notes.append(
            f"{name}: {len(unknown):,} variants have no allele fraction, in {genes}."
        )
    return True
