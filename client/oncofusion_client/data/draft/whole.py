"""A first `site.toml` for a folder of exports, mended until it passes `site check`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w

from oncofusion.disclosure.groups import DEFAULT_MINIMUM
from oncofusion.errors import OncoFusionError
from oncofusion.modalities import END_MOTIF, KINDS, METHYLATION, MUTATION
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.discovery import (
    MAF_SIGNATURE,
    NAMED_TABLES,
    TABLES,
    name_and_kind,
    visible_files,
)
from oncofusion_client.data.draft.columns import Columns, Settings
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.data.layout import AssaySource, Layout, SampleSource
from oncofusion_client.data.opening import open_file
from oncofusion_client.data.presets import PLAIN, first_lines
from oncofusion_client.data.reading_log import GiveUpError, ReadingLog
from oncofusion_client.data.roster import Roster
from oncofusion_client.data.rows import WORKBOOKS, sheet_names
from oncofusion_client.data.samples import read_samples
from oncofusion_client.data.suspects import looks_like
from oncofusion_client.data.table import Table
from oncofusion_client.local.leaks import restating_markers

# The modality, the format, and the key that it needs.
_CALLS = (METHYLATION.name, "methylation_calls", "regions")
_FRAGMENTS = (END_MOTIF.name, "end_motifs", "reference")
_PER_SAMPLE = {
    "**/*.vcf*": (MUTATION.name, "vcf", ""),
    **dict.fromkeys(("**/*.cov*", "*/*.bed*", "*/*.txt*"), _CALLS),
    **dict.fromkeys(("**/*.bam", "**/*.cram", "**/*.frag*"), _FRAGMENTS),
}
# What an error advises, and the guess that follows it.
_CURES: dict[str, Settings] = {
    "not in the table of samples": {"unmatched": "skip"},
    "is already on": {"repeats": "last"},
    "Were they sequenced": {"sequenced": "listed"},
}
_PREFACE = """\
# A draft: check every line, then run `oncofusion site check` on this folder.
# Name each modality after its kind (such as protein), and drop any column that restates the label.
"""
_MOST_SUSPECTS = 5000


class Draft(NamedTuple):
    text: str
    problems: list[str]  # that no guess could mend


def draft_layout(folder: Path) -> Draft:
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    places = list(_tables(folder))
    samples, ids = _samples(folder, places)
    text = _PREFACE + _section("[samples]", samples)
    kept = defaultdict[str, list[Settings]](list)
    problems = []
    for name, guess in _measurements(folder, places, ids):
        title = f"[[modalities.{json.dumps(name)}]]"
        try:
            kept[name].append(_mended(folder, samples, name, kept[name], guess))
            text += _section(title, kept[name][-1])
        except OncoFusionError as error:
            problems.append(str(error).splitlines()[0])
            lines = [f"Left out: {problems[-1]}", *_section(title, guess).strip().splitlines()]
            text += "\n" + "".join(f"# {line}\n" for line in lines)
    if any(kept.values()):
        return Draft(text, [])
    return Draft(text, problems or [f"{folder}: found no table of measurements."])


def _section(title: str, settings: Settings) -> str:
    return f"\n{title}\n{tomli_w.dumps(settings).replace('[columns]', '[samples.columns]')}"


def _tables(folder: Path) -> Iterator[Settings]:
    for path in visible_files(folder):
        kind = name_and_kind(path)[1]
        if path.is_file() and kind in ("", ".maf", *TABLES, *NAMED_TABLES):
            for sheet in sheet_names(path) if kind in WORKBOOKS else [None]:
                yield {"file": path.name} | ({"sheet": sheet} if sheet else {})


def _open(folder: Path, place: Settings, ids: Roster) -> Table[AssaySource]:
    rows = open_file(folder / place["file"], place.get("sheet"))
    return Table(rows, AssaySource(**place), ReadingLog(), ids.__contains__)


def _samples(folder: Path, places: list[Settings]) -> tuple[Settings, Roster]:
    """The table that says most of them, among those that can be read."""
    guesses = []
    for place in places:
        with suppress(OncoFusionError, GiveUpError):
            guess = Columns(_open(folder, place, Roster([]))).as_samples()
            guesses += [place | guess] if guess else []
    for guess in sorted(guesses, key=lambda own: -len(own["columns"])):
        # A field that cannot be read, such as sex as 1 and 2, is left for a person to map.
        for unread in ([], ["sex"], ["age"], ["sex", "age"]):
            columns = {name: own for name, own in guess["columns"].items() if name not in unread}
            report = ReadingLog()
            with report.carrying_on():
                found = read_samples(
                    folder,
                    [SampleSource.model_validate(guess | {"columns": columns})],
                    True,
                    report,
                )
                if not report.problems:
                    return guess | {"columns": columns}, found.roster
    raise OncoFusionError(
        f"{folder}: found no table with an id and a diagnosis for each sample. People's names "
        "cannot "
        "be ids. Add samples.csv, with the columns sample_id and cancer (1 or 0)."
    )


def _measurements(
    folder: Path, places: list[Settings], ids: Roster
) -> Iterator[tuple[str, Settings]]:
    for place in places:
        text = (place.get("sheet") or place["file"].partition(".")[0]).lower()
        name = next((kind for kind in KINDS if kind in text), re.sub(r"\W+", "_", text))
        with suppress(OncoFusionError, GiveUpError):
            table = _open(folder, place, ids)
            if MAF_SIGNATURE.search(first_lines(table.rows)):
                yield MUTATION.name, place | {"format": "maf"}
            elif table.preset is not PLAIN:
                yield (
                    name if name in KINDS else table.preset.modality or name,
                    place | {"preset": table.preset.name},
                )
            elif name != "quality" and (guess := Columns(table).as_measurements(ids)) is not None:
                yield name, place | guess
    yield from _files_per_sample(folder)


def _files_per_sample(folder: Path) -> Iterator[tuple[str, Settings]]:
    """With the folder's BED of regions and its genome, for the formats that need them."""
    helpers = {
        key: found[0].name
        for key, kinds in (("regions", (".bed",)), ("reference", (".fa", ".fasta", ".2bit")))
        if (found := [path for path in visible_files(folder) if name_and_kind(path)[1] in kinds])
    }
    for pattern, (name, kind, needed) in _PER_SAMPLE.items():
        parents = {path.parent.relative_to(folder) for path in folder.glob(pattern)}
        for parent in sorted(parents):
            place = {"file": str(parent / Path(pattern).name), "format": kind}
            yield name, place | {key: file for key, file in helpers.items() if key == needed}


def _mended(
    folder: Path, samples: Settings, name: str, earlier: list[Settings], guess: Settings
) -> Settings:
    """Raises the error that no guess mends."""
    while True:
        layout = Layout.model_validate(
            {"samples": samples, "modalities": {name: [*earlier, guess]}}
        )
        try:
            cohort = read_cohort(folder, report=ReadingLog(), layout=layout)
        except OncoFusionError as error:
            cures = [
                cure
                for advice, cure in _CURES.items()
                if advice in str(error) and cure.keys() - guess
            ]
            if not cures:
                raise
            guess = guess | cures[0]
            continue
        dropped = guess.get("drop", [])
        if "format" in guess or not (
            more := [own for own in _no_markers(cohort, name) if own not in dropped]
        ):
            return guess
        guess = guess | {"drop": dropped + more}


def _no_markers(cohort: Cohort, modality: str) -> list[str]:
    assay = cohort.measurements.assays[modality]
    columns = zip(assay.markers[:_MOST_SUSPECTS], assay.values.T, strict=False)
    restating = restating_markers(assay, np.ones(len(cohort), bool), cohort.cancer, DEFAULT_MINIMUM)
    return [*(name for name, values in columns if looks_like(name, values)), *restating]
