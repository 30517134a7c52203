"""`site.toml`: where a site's data are, and how they are laid out."""

import glob
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from oncofusion.errors import OncoFusionError
from oncofusion.settings import Settings

ROW_NUMBER = "#"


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
    preset: str | None = None  # by default, the one whose signature the file has
    separator: str | None = Field(None, pattern=r'^[^"\r\n]$')
    after: Pattern | None = None  # the lines between which the table lies
    until: Pattern | None = None
    header: list[str] | None = None  # for a file that has none
    header_line: int | None = Field(None, ge=1)
    names_row: str | None = None  # the label of a row that names the markers
    id: str | None = None
    id_pattern: Pattern | None = None
    samples_in: Literal["rows", "columns"] | None = None
    where: dict[str, Words] = {}
    not_samples: Words = []  # ids of standards, blanks and summary rows
    missing: Words = []
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    unmatched: Literal["stop", "skip"] = "stop"
    repeats: Literal["stop", "first", "last", "corrected", "nearest", "mean"] = "stop"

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
    # Days from the blood draw to the diagnosis. A cancer outside them is left out.
    diagnosis_window: list[int] | None = Field(None, min_length=2, max_length=2)


class AssaySource(Source):
    format: Literal["table", "vcf", "maf", "methylation_calls", "end_motifs"] = "table"
    keep: Words | None = None
    drop: Words = []
    rename: dict[str, str] = {}
    quality: dict[str, str] = {}  # the column of each measure
    below: Words = []
    above: Words = []
    extrapolated: Words = []
    marker: str | None = None  # with `value`, the columns of a long table
    value: str | None = None
    # Columns that qualify a value. "" says that there is none.
    code: str | None = None  # tells apart two assays of one name
    unit: str | None = None
    comparator: str | None = None
    status: Words | None = None
    lower_limit: str | None = None
    upper_limit: str | None = None
    date: str | None = None
    status_words: dict[str, Literal["valid", "missing", "below", "above"]] = {}
    within_days: int | None = Field(None, ge=0)  # of the sample's collection_date
    detection: str | None = None  # a file of detection p-values
    max_detection_p: float = Field(0.05, gt=0, le=1)
    scale: Literal["percent", "as written", "log", "m-values"] | None = None
    counted_from: Literal[0, 1] | None = None  # of positions in methylation calls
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
