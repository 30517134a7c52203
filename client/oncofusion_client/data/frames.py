"""Tables whose cells have types: DataFrames, Parquet, SPSS, Stata and SAS."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
lazy import pyarrow.parquet
lazy import pyreadstat

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import COVARIATES
from oncofusion.record import Array
from oncofusion_client.data.layout import AssaySource, Layout, SampleSource
from oncofusion_client.data.rows import MAX_CELLS, Row, as_text, open_bytes

_CELLS_AT_ONCE = 2**16  # when rows are read as text; finding the header takes only the first few
_UNNAMED_INDEX = "__index_level_0__"  # as pandas saves it
# Labels of codes such as 888, and what a plain table would have in their place.
_NO_NUMBERS = {
    "": re.compile(
        r"(?i)^(missing|unknown|refused|n/a|not (measured|done|tested|available|applicable|known))"
    ),
    "<LOD": re.compile(r"(?i)^(below|<) ?(the )?(l?lo[dq]|detection|limit)"),
    ">ULOQ": re.compile(r"(?i)^(above|>) ?(the )?(u?lo[dq]|range|limit)"),
}


class FrameRows:
    """Numbered as a file's lines would be, with the header as the first."""

    delimiter = ""
    is_large = False
    is_unicode = True

    def __init__(self, name: str, frame: pd.DataFrame, labels: pd.Index) -> None:
        self.name = name
        self._frame = frame
        self.labels: dict[str, dict[str, str]] = {}  # by column: the meaning of each code
        self._index = labels  # by which the user knows each row

    def place(self, line: int) -> str:
        return f"row {self._index[line - 2 : line - 1].tolist()[0]!r}" if line > 1 else "header"

    def __iter__(self) -> Iterator[Row]:
        frame = self._frame
        yield 1, [str(name) for name in frame.columns]
        step = 1 + _CELLS_AT_ONCE // max(1, frame.shape[1])
        for start in range(0, len(frame), step):
            cells = frame.iloc[start : start + step].astype(object).to_numpy(na_value=None)
            for offset, row in enumerate(cells.tolist()):
                yield start + offset + 2, [as_text(cell) for cell in row]

    def texts(self, column: int) -> list[str]:
        cells = self._frame.iloc[:, column].astype(object).to_numpy(na_value=None)
        return [as_text(cell) for cell in cells.tolist()]

    def numbers(self, columns: list[int]) -> Array | None:
        """[rows, columns], as a new array. None unless every one of these holds only numbers."""
        chosen = self._frame.iloc[:, columns]
        if any(dtype.kind not in "fiu" for dtype in chosen.dtypes):
            return None
        with np.errstate(over="ignore"):  # the caller refuses what is not finite
            return chosen.to_numpy(np.float32, copy=True, na_value=np.nan)


@dataclass(frozen=True)
class Frames:
    """What a site folder holds, as DataFrames by name: `samples`, `quality` and each modality."""

    tables: Mapping[str, pd.DataFrame]
    site: str = ""

    def __str__(self) -> str:
        return f"Site {self.site!r}" if self.site else "The input"

    def name_of(self, table: str) -> str:
        return f"{self}, table {table!r}"

    def layout(self) -> Layout:
        given: dict[str, str] = {}
        for table in self.tables:
            name = table.strip().lower()
            if name == COVARIATES or given.setdefault(name, table) != table:
                raise OncoFusionError(f"{self.name_of(table)}: the name {name!r} is taken.")
        samples = given.pop("samples", None)
        quality = given.pop("quality", None)
        return Layout(
            samples=[SampleSource(file=samples)] if samples else [],
            modalities={name: [AssaySource(file=table)] for name, table in given.items()},
            quality=[AssaySource(file=quality)] if quality else [],
        )

    def rows(self, table: str) -> FrameRows:
        """Ids come from a `sample_id` column, or else the index."""
        frame = self.tables[table]
        if not isinstance(frame, pd.DataFrame):
            raise OncoFusionError(f"{self.name_of(table)}: not a pandas DataFrame.")
        if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
            raise OncoFusionError(f"{self.name_of(table)}: give it one level of rows and columns.")
        labels = frame.index
        if "sample_id" not in frame:
            frame = frame.reset_index(names="sample_id")
        return FrameRows(self.name_of(table), frame, labels)


def parquet_rows(path: Path) -> FrameRows:

    try:
        with open_bytes(path) as content, pyarrow.parquet.ParquetFile(content) as file:
            if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
                raise OncoFusionError(f"{path}: more than the limit of {MAX_CELLS:,} values.")
            frame = file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except pyarrow.ArrowException as error:
        raise OncoFusionError(f"{path}: not a Parquet file that can be read ({error}).") from None
    if _UNNAMED_INDEX in frame and "sample_id" not in frame:
        frame.insert(0, "", frame.pop(_UNNAMED_INDEX))  # first, as it would be in a CSV file
    frame = frame.drop(columns=_UNNAMED_INDEX, errors="ignore")
    return FrameRows(str(path), frame, pd.RangeIndex(1, len(frame) + 1))


def package_rows(path: Path, kind: str) -> FrameRows:
    """A file of SPSS, Stata or SAS. Its declared missing values come as missing."""
    read = getattr(pyreadstat, f"read_{kind}")
    try:
        _, declared = read(str(path), metadataonly=True)
        if (declared.number_rows or 0) * declared.number_columns > MAX_CELLS:
            raise OncoFusionError(f"{path}: more than the limit of {MAX_CELLS:,} values.")
        frame, declared = read(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise OncoFusionError(f"{path}: damaged, or not what its name says ({error}).") from None
    rows = FrameRows(str(path), frame, pd.RangeIndex(1, len(frame) + 1))
    for column, labels in declared.variable_value_labels.items():
        for code, label in labels.items():
            for text, words in _NO_NUMBERS.items():
                if words.search(label):
                    frame[column] = frame[column].astype(object).mask(frame[column] == code, text)
        rows.labels[column] = {as_text(code): label for code, label in labels.items()}
    return rows
