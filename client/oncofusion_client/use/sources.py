"""Samples to score, from a site folder, one table, or DataFrames."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.record import Array
from oncofusion.storage.scratch import partial_folder
from oncofusion_client.data.dictionary import Dictionary, in_agreed_names
from oncofusion_client.data.folder import read_cohort
from oncofusion_client.data.formats.block import uncensored
from oncofusion_client.data.frames import Frames
from oncofusion_client.data.layout import AssaySource, Layout, SampleSource
from oncofusion_client.data.numbers import LARGEST
from oncofusion_client.data.opening import SiteData
from oncofusion_client.data.samples import FIELDS
from oncofusion_client.use.notation import in_fractions

type Source = str | Path | pd.DataFrame | Mapping[str, pd.DataFrame]
_MIXED = "table"


def read_source(
    source: Source, recipe: Recipe, dictionary: Dictionary
) -> tuple[Array, Measurements]:
    """Sample ids and measurements, in the source's order."""
    ids, measurements = _read_as_written(source, recipe)
    measurements = _dealt(in_agreed_names(measurements, dictionary), recipe)
    return ids, in_fractions(measurements, ids, recipe)


def _read_as_written(source: Source, recipe: Recipe) -> tuple[Array, Measurements]:
    if isinstance(source, str | Path):
        path = Path(source)
        if path.is_file():
            return _read_tables(path.parent, path.name, recipe)
        return _read_tables(path, None, recipe)
    frames = {_MIXED: source} if isinstance(source, pd.DataFrame) else dict(source)
    if found := _plain_numbers(frames, recipe):
        return found
    return _read_tables(Frames(frames), _MIXED if list(frames) == [_MIXED] else None, recipe)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In memory where the system allows, and gone afterwards. Messages do not name it."""
    with partial_folder(Path("/dev/shm") if Path("/dev/shm").is_dir() else None) as folder:
        try:
            yield folder
        except OncoFusionError as error:
            raise OncoFusionError(
                str(error).replace(f"{folder}/", "").replace(str(folder), "The input")
            ) from None


def _layout_of_one(table: str, recipe: Recipe) -> Layout:
    """A table that is named for no modality may mix markers, and describe its samples too."""
    name = table.partition(".")[0].lower()
    if name in recipe.modalities:
        return Layout(modalities={name: [AssaySource(file=table)]})
    described = [*FIELDS, "gender", "cancer type", "patient id"]
    return Layout(
        samples=[SampleSource(file=table)],
        modalities={_MIXED: [AssaySource(file=table, drop=described)]},
    )


def _read_tables(data: SiteData, only: str | None, recipe: Recipe) -> tuple[Array, Measurements]:
    if only:
        cohort = read_cohort(data, labelled=False, layout=_layout_of_one(only, recipe))
    else:
        cohort = read_cohort(data, labelled=False, modalities=list(recipe.modalities))
    order = np.argsort(cohort.file_position)
    return cohort.sample_ids[order], cohort.measurements[order]


def _plain_numbers(
    frames: dict[str, pd.DataFrame], recipe: Recipe
) -> tuple[Array, Measurements] | None:
    """The quick way, for numeric tables with one index. The readers take all else."""
    assays = {}
    ids = next((frame.index for frame in frames.values()), None)
    for name, frame in frames.items():
        markers = [str(column) for column in frame.columns]
        simple = (
            name in (_MIXED, *recipe.modalities)
            and frame.index.equals(ids)
            and not {"sample_id", *FIELDS} & set(markers)
        )
        if (
            not simple
            or (values := frame.to_numpy()).dtype.kind not in "fiu"
            or (np.abs(values) >= LARGEST).any()
        ):
            return None
        assays[name] = uncensored(markers, values)
    if (
        ids is None
        or not len(ids)
        or not ids.is_unique
        or any(len(set(assay.markers)) < len(assay.markers) for assay in assays.values())
    ):
        return None
    return ids.to_numpy(object), Measurements.undescribed(assays, len(ids))


def _dealt(measurements: Measurements, recipe: Recipe) -> Measurements:
    """A table of mixed markers serves each modality that it has markers of."""
    if not (mixed := measurements.assays.get(_MIXED)) or _MIXED in recipe.modalities:
        return measurements
    assays: dict[str, Assay] = {}
    taken: set[int] = set()
    for name, modality in recipe.modalities.items():
        places = mixed.panel.locate(modality.scaling.markers, modality.scaling.ppm)[0]
        if twice := taken & (own := set(places[places >= 0].tolist())):
            raise OncoFusionError(
                f"{some(mixed.markers[at] for at in twice)} is in two modalities. Give a table "
                f"for each."
            )
        taken |= own
        if own:
            assays[name] = mixed
    return replace(measurements, assays=assays)
