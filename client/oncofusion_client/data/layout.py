"""Where a site's data are: as `site.toml` says, or as the files' names suggest."""

import glob
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import COVARIATES, KINDS, MUTATION
from oncofusion.settings import Settings, read_settings
from oncofusion_client.data.rows import WORKBOOKS, sheet_names

ROW_NUMBER = "#"
_TABLES = (".csv", ".tsv", ".parquet", *WORKBOOKS)


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}.") from None
    return pattern


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


Pattern = Annotated[str, AfterValidator(_compiles)]
Words = Annotated[list[str], BeforeValidator(_listed)]


class Source(Settings):
    file: str
    sheet: str | None = None
    header: list[str] | None = None  # for a file that has none
    header_line: int | None = Field(None, ge=1)
    id: str | None = None
    id_pattern: Pattern | None = None
    samples_in: Literal["rows", "columns"] | None = None
    where: dict[str, Words] = {}
    missing: Words = []
    decimal: Literal[".", ","] | None = None
    unmatched: Literal["stop", "skip"] = "stop"
    repeats: Literal["stop", "first"] = "stop"

    def sample_id(self, text: str) -> str | None:
        return extract(self.id_pattern, text)


class Extract(Settings):
    column: str
    pattern: Pattern | None = None


Column = Annotated[
    Extract, BeforeValidator(lambda given: {"column": given} if isinstance(given, str) else given)
]


class SampleSource(Source):
    columns: dict[str, Column] = {}
    cancer_words: Words = []
    control_words: Words = []
    female_words: Words = []
    male_words: Words = []


class AssaySource(Source):
    format: Literal["table", "vcf", "maf", "methylation_calls", "end_motifs"] = "table"
    keep: Words | None = None
    drop: Words = []
    rename: dict[str, str] = {}
    quality: dict[str, str] = {}  # the column of each measure
    below: Words = []
    above: Words = []
    marker: str | None = None  # with `value`, the columns of a long table
    value: str | None = None
    scale: Literal["percent", "as written"] | None = None
    build: Literal["GRCh37", "GRCh38"] | None = None
    regions: str | None = None
    reference: str | None = None
    lengths: list[Literal[4, 6]] = Field([4], min_length=1)
    plasma: str | None = None
    white_cells: str | None = None
    white_cell_files: str | None = None
    filters: Words = []
    sequenced: str | None = None


class Layout(Settings):
    samples: Annotated[list[SampleSource], BeforeValidator(_listed)] = []
    modalities: dict[str, Annotated[list[AssaySource], BeforeValidator(_listed)]] = {}
    quality: Annotated[list[AssaySource], BeforeValidator(_listed)] = []


def extract(pattern: str | None, text: str) -> str | None:
    """The pattern's groups joined by hyphens, or its whole match."""
    if pattern is None:
        return text
    found = re.search(pattern, text)
    return found and ("-".join(filter(None, found.groups())) or found[0])


def files_of(folder: Path, pattern: str) -> list[Path]:
    path = folder / pattern
    wild = str(Path(glob.escape(str(folder)), pattern))  # Path.glob takes no absolute pattern
    found = [path] if path.is_file() else sorted(map(Path, glob.glob(wild)))  # noqa: PTH207
    if not (
        found := [item for item in found if item.suffix not in (".tbi", ".csi", ".bai", ".crai")]
    ):
        raise OncoFusionError(f"{path}: no such file.")
    return found


def read_layout(folder: Path) -> Layout:
    """What `site.toml` leaves out, of samples or of modalities, is found by name."""
    if not folder.is_dir():
        raise OncoFusionError(f"{folder}: no such folder.")
    path = folder / "site.toml"
    stated = read_settings(path, Layout) if path.exists() else Layout()
    if COVARIATES in stated.modalities:
        raise OncoFusionError(f"{path}: the modality name {COVARIATES!r} is taken.")
    if stated.samples and stated.modalities:
        return stated
    used = {source.file for source in stated.samples}
    found = _by_name(
        folder,
        lambda name, file: (
            file not in used and (name in ("samples", "quality") or not stated.modalities)
        ),
    )
    samples = found.pop("samples", None)
    quality = found.pop("quality", None)
    return Layout(
        samples=stated.samples or ([SampleSource(**samples)] if samples else []),
        modalities=stated.modalities
        or {name: [AssaySource(**entry)] for name, entry in found.items()},
        quality=stated.quality or ([AssaySource(**quality)] if quality else []),
    )


def _by_name(folder: Path, wanted: Callable[[str, str], bool]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for path in sorted(folder.iterdir()):
        plain = Path(path.name.lower().removesuffix(".gz"))
        name = plain.stem.strip()
        entries = {}
        if path.name.startswith((".", "~$")):
            continue
        if plain.suffix in _TABLES and re.search(r"( \(\d+\)|[ _-]copy)$", name):
            raise OncoFusionError(f"{path}: this looks like a second copy. Remove or rename it.")
        if path.is_dir() and name == MUTATION.name:
            entries[name] = {"file": f"{path.name}/*.vcf*", "format": "vcf"}
        elif plain.suffix in (".maf", ".vcf"):
            entries[MUTATION.name] = {"file": path.name, "format": plain.suffix[1:]}
        elif plain.suffix in WORKBOOKS and "samples" in map(str.lower, sheets := sheet_names(path)):
            entries = {
                sheet.strip().lower(): {"file": path.name, "sheet": sheet} for sheet in sheets
            }
        elif plain.suffix in _TABLES or (
            plain.suffix == ".txt" and name in ("samples", "quality", *KINDS)
        ):
            entries[name] = {"file": path.name}
        for name, entry in entries.items():
            if not wanted(name, entry["file"]):
                continue
            if name == COVARIATES or found.setdefault(name, entry) != entry:
                other = found.get(name, {}).get("file", "the plan's covariates")
                raise OncoFusionError(f"{path}: {other} already gives {name!r}. Keep one of them.")
    return found
