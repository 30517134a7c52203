"""Genome builds, chromosome names, and BED files of regions."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.record import Array
from oncofusion_client.data.rows import open_bytes

_BUILDS = {
    "GRCh37": re.compile(r"\b249250621\b|grch37|hg19|\bb37\b|^37$", re.IGNORECASE),
    "GRCh38": re.compile(r"\b248956422\b|grch38|hg38|^38$", re.IGNORECASE),
}


def build_named_in(text: str) -> str:
    """By a build's name, or its length of chromosome 1."""
    found = [build for build, pattern in _BUILDS.items() if pattern.search(text)]
    return found[0] if len(found) == 1 else ""


def one_build(builds: dict[str, str], stated: str | None) -> str:
    """`builds` has a file for each build that was seen."""
    seen = {build: file for build, file in [*builds.items(), (stated or "", "site.toml")] if build}
    if len(seen) > 1:
        raise OncoFusionError(
            "The genome builds differ: "
            + ", ".join(f"{file} has {build}" for build, file in seen.items())
            + "."
        )
    return next(iter(seen), "")


def chromosome(name: str) -> str:
    return name.removeprefix("chr")


@dataclass(frozen=True)
class Spans:
    """One chromosome's regions. Positions count from zero, and a region stops before its end."""

    starts: Array
    ends: Array
    names: Array  # indices into the list of names


class Regions:
    """Lines that share a name, such as a gene's exons, make one region."""

    def __init__(self, path: Path) -> None:
        names: dict[str, int] = {}
        spans = defaultdict(list)
        with open_bytes(path) as file:
            for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "replace"), start=1):
                # Between tabs, a name may hold spaces.
                cells = (
                    [own.strip() for own in line.strip().split("\t")]
                    if line.count("\t") > 2
                    else line.split()
                )
                if not any(cells) or cells[0].startswith(("#", "track", "browser")):
                    continue
                if (
                    len(cells) < 3
                    or not "".join(cells[1:3]).isdecimal()
                    or int(cells[1]) >= int(cells[2])
                ):
                    raise OncoFusionError(
                        f"{path}, line {number}: not a chromosome, start and end."
                    )
                place = f"chr{chromosome(cells[0])}:{cells[1]}-{cells[2]}"
                name = cells[3] if cells[3:4] not in ([], ["."], [""]) else place
                spans[chromosome(cells[0])].append(
                    (int(cells[1]), int(cells[2]), names.setdefault(name, len(names)))
                )
        if not names:
            raise OncoFusionError(f"{path}: no regions.")
        self.names = list(names)
        self.spans = {name: Spans(*np.array(sorted(found)).T) for name, found in spans.items()}

    def at(self, contig: str, position: int) -> set[str]:
        if not (spans := self.spans.get(chromosome(contig))):
            return set()
        inside = spans.names[(spans.starts <= position) & (position < spans.ends)]
        return {self.names[index] for index in inside}

    def overlap(self, contig: str, starts: Array, ends: Array) -> Array:
        if not (spans := self.spans.get(chromosome(contig))):
            return np.zeros(len(starts), bool)
        reach = np.append(0, np.maximum.accumulate(spans.ends))
        return reach[np.searchsorted(spans.starts, ends)] > starts


def import_pysam() -> Any:
    try:
        import pysam
    except ImportError:
        raise OncoFusionError(
            "VCF, BAM and CRAM files need `pip install oncofusion[genomics]`."
        ) from None
    pysam.set_verbosity(0)
    return pysam
