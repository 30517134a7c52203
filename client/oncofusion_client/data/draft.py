"""A first `site.toml` for a folder of exports. It is a guess, for a person to check."""

import json
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import tomli_w

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import END_MOTIF, KINDS, METHYLATION, MUTATION
from oncofusion_client.data.layout import Source
from oncofusion_client.data.opening import open_file
from oncofusion_client.data.reading_log import GiveUpError, ReadingLog
from oncofusion_client.data.rows import WORKBOOKS, sheet_names
from oncofusion_client.data.table import MISSING_WORDS, Table, tidy

_FIELDS = {
    "cancer": r"^(cancer|label|status|class|diagnosis|target|outcome|group)|(tumou?r|sample).type",
    "cancer_type": r"(cancer|tumou?r).(type|tissue)",
    "stage": r"stage",
    "sex": r"^(sex|gender)",
    "age": r"^age\b",
    "batch": r"batch",
}
_CONTROLS = re.compile(r"^(0|n|no|false)$|normal|healthy|control|benign|non.?cancer", re.IGNORECASE)
_OUTPUTS = re.compile(r"score|result|predict|index|^idx$|patient|\bid\b", re.IGNORECASE)
_NUMERIC = re.compile(r"[<>*≤≥=\s]*[+-]?[\d.,]+(e[+-]?\d+)?%?", re.IGNORECASE)
_PER_SAMPLE = {
    "*.vcf": "vcf",
    "*.vcf.gz": "vcf",
    "*.cov.gz": "methylation_calls",
    "*.bam": "end_motifs",
    "*.cram": "end_motifs",
}
_MODALITY = {
    "vcf": MUTATION.name,
    "methylation_calls": METHYLATION.name,
    "end_motifs": END_MOTIF.name,
}
_PREFACE = """\
# A draft: check every line, then run `oncofusion site check` on this folder.
# Name each modality after its kind (such as protein), and drop any column that restates the label.
"""


def draft_layout(folder: Path) -> str:
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    samples = []
    modalities = dict[str, list[dict[str, object]]]()
    for path in sorted(folder.iterdir()):
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix == ".maf":
            modalities.setdefault(MUTATION.name, []).append({"file": path.name, "format": "maf"})
        elif suffix in ("", ".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS) and path.is_file():
            for sheet in sheet_names(path) if suffix in WORKBOOKS else [None]:
                with suppress(OncoFusionError, GiveUpError):
                    place = {"file": path.name} | ({"sheet": sheet} if sheet else {})
                    described, measured = _examine(
                        Table(open_file(path, sheet), Source.model_validate(place), ReadingLog())
                    )
                    samples += [place | described] if described else []
                    text = (sheet or path.name.partition(".")[0]).lower()
                    name = next((kind for kind in KINDS if kind in text), re.sub(r"\W+", "_", text))
                    if measured:
                        modalities.setdefault(name, []).append(place | measured)
    for pattern, kind in _PER_SAMPLE.items():
        for parent in sorted({path.parent.relative_to(folder) for path in folder.rglob(pattern)}):
            modalities.setdefault(_MODALITY[kind], []).append(
                {"file": str(parent / pattern), "format": kind}
            )
    if not modalities:
        raise OncoFusionError(f"{folder}: found no table of measurements.")
    fullest = max(
        samples, key=lambda item: len(str(item["columns"])), default={"file": "samples.csv"}
    )
    parts = [("[samples]", fullest)]
    parts += [
        (f"[[modalities.{json.dumps(name)}]]", part)
        for name, own in modalities.items()
        for part in own
    ]
    return _PREFACE + "".join(
        f"\n{title}\n{tomli_w.dumps(part).replace('[columns]', '[samples.columns]')}"
        for title, part in parts
    )


def _examine(table: Table) -> tuple[dict[str, object], dict[str, object]]:
    """Settings for the table as a list of samples, and as measurements. Either may be empty."""
    rows = list(islice(table, 1 + 10**6 // len(table.columns)))
    cells = {name: [tidy(row[at]) for row in rows] for at, name in enumerate(table.columns)}
    if rows and all(re.fullmatch(r"cg\d+|chr\w+:[\d-]+", row[0]) for row in rows[:5]):
        return {}, {"samples_in": "columns"}
    unique = [name for name, column in cells.items() if len(set(column)) == len(rows) > 1]
    ids = [
        name
        for word in ("sample", "id|patient", "")
        for name in unique
        if re.search(word, name, re.IGNORECASE)
    ]
    if not ids:
        return {}, {}
    columns = {
        field: found[0]
        for field, pattern in _FIELDS.items()
        if (found := [name for name in cells if re.search(pattern, name, re.IGNORECASE)])
    }
    controls = sorted(filter(_CONTROLS.search, set(cells.get(columns.get("cancer", "\0"), []))))
    described: dict[str, object] = {
        "id": ids[0],
        "control_words": controls,
        "cancer_words": ["*"],
        "columns": columns,
    }
    dropped = [
        name
        for name, column in cells.items()
        if name in columns.values()
        or _OUTPUTS.search(name)
        or not all(_NUMERIC.fullmatch(cell) or cell.casefold() in MISSING_WORDS for cell in column)
    ]
    measured: dict[str, object] = {
        "id": ids[0],
        "drop": [name for name in dropped if name != ids[0]],
    }
    if any(cell.startswith("*") for name in cells.keys() - dropped for cell in cells[name]):
        measured |= {"below": ["*"], "above": ["**"]}
    return described if controls else {}, measured if cells.keys() - {*dropped, ids[0]} else {}
