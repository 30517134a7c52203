"""Reading a site folder into a cohort."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Set
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.modalities import kind_of
from oncofusion.preprocessing.measurements import Assay, Measurements
from oncofusion.preprocessing.origins import origin_key
from oncofusion.record import Array
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.discovery import file_uses, read_layout
from oncofusion_client.data.formats.block import Block, Reading, join
from oncofusion_client.data.layout import AssaySource, Layout
from oncofusion_client.data.opening import SiteData
from oncofusion_client.data.percent import with_evident_scale
from oncofusion_client.data.reading_log import ReadingLog
from oncofusion_client.data.samples import FIELDS, Samples, read_samples
from oncofusion_client.data.sense import require_sense
from oncofusion_client.local.repeats import with_repeats_merged

log = logging.getLogger("oncofusion.site")
_READERS = {
    "table": ("tables", "read_tables"),
    "vcf": ("variant_files", "read_variants"),
    "maf": ("variant_files", "read_variants"),
    "methylation_calls": ("methylation", "read_methylation_calls"),
    "end_motifs": ("end_motifs", "read_end_motifs"),
}


def read_study_cohort(
    folder: SiteData, excluded: Set[str] = frozenset(), report: ReadingLog | None = None
) -> Cohort:
    """The labelled samples that have a value. An excluded id takes its whole patient out."""
    cohort = read_cohort(folder, report=report)
    if excluded:
        folded = {name.casefold() for name in excluded}
        people = with_repeats_merged(cohort)[0].patient_ids
        named = zip(cohort.sample_ids, cohort.patient_ids, people, strict=True)
        gone = {
            person
            for sample, patient, person in named
            if {sample.casefold(), patient.casefold()} & folded
        }
        cohort = cohort.where(np.array([person not in gone for person in people]))
    measured = np.any([assay.present for assay in cohort.measurements.assays.values()], axis=0)
    if not measured.any():
        raise OncoFusionError(f"{folder}: no sample has a measurement.")
    if not measured.all():
        note = (
            f"{folder}: left out for having no measurement at all: "
            f"{some(cohort.sample_ids[~measured])}."
        )
        report.notes.append(note) if report else log.warning("%s", note)
    assays = cohort.measurements.assays
    in_use = {name: assay for name, assay in assays.items() if assay.present.any()}
    empty = [f"{name} has no values: remove its table." for name in assays if name not in in_use]
    cohort = replace(
        cohort,
        measurements=replace(cohort.measurements, assays=in_use),
        inferred=(*cohort.inferred, *empty),
    )
    return cohort.where(measured)


def read_cohort(
    folder: SiteData,
    labelled: bool = True,
    modalities: Collection[str] | None = None,
    report: ReadingLog | None = None,
    layout: Layout | None = None,
) -> Cohort:
    """Read every modality, or only those named. Notes go to `report`, or else to the log.

    Samples that are not `labelled` are for scoring, so the model says whether they are in percent.
    """
    own = report or ReadingLog()
    if layout is None:
        layout = read_layout(folder) if isinstance(folder, Path) else folder.layout()
        if isinstance(folder, Path):
            _note_files(folder, layout, own)
    if labelled and not layout.samples:
        if not isinstance(folder, Path):
            raise OncoFusionError(f"{folder}: no table is named samples.")
        raise OncoFusionError(
            f"{folder}: samples.csv is missing. For another layout, run `oncofusion site draft`."
        )
    wanted = {
        name: sources
        for name, sources in sorted(layout.modalities.items())
        if modalities is None or name in modalities
    }
    if not wanted:
        kind, ending = ("file", ".csv") if isinstance(folder, Path) else ("table", "")
        names = some(name + ending for name in modalities or ["protein"])
        raise OncoFusionError(f"{folder}: no {kind} of measurements, such as {names}.")
    samples = read_samples(folder, layout.samples, labelled, own)
    if own.problems:  # ids may be unread, and every row of the other files would then be unmatched
        samples.roster.is_open = True

    def blocks_of(name: str, sources: list[AssaySource]) -> list[Block]:
        found: list[Block] = []
        for source, *more in _read_together(sources):
            with own.carrying_on():
                reading = Reading(
                    folder, source, samples.roster, own, name, samples.collected, more
                )
                for block in _reader(source)(reading):
                    own.mapping.append(f"{name}: {block.name}")
                    if labelled and kind_of(name).may_be_percent and source.format == "table":
                        block = with_evident_scale(block, samples.roster.ids, own)
                    if block.assay.build and not source.build:
                        own.inferred.append(f"{block.name} names its genome build: give `build`.")
                    found.append(block)
        return found

    blocks = {name: blocks_of(name, sources) for name, sources in wanted.items()}
    quality = blocks_of("quality", layout.quality)
    order = np.argsort(np.array(samples.roster.ids, object), kind="stable")
    assays = {}
    for name in list(blocks):
        if found := blocks.pop(name):
            with own.carrying_on():
                assays[name] = join(found, np.argsort(order))
    if quality:
        with own.carrying_on():
            _attach_quality(
                quality[0].name, join(quality, np.argsort(order)), assays, modalities is None, own
            )
    own.require_none()
    if not assays:
        raise OncoFusionError(f"{folder}: no table of measurements has any rows.")
    cohort = replace(_cohort(samples, order, assays), inferred=tuple(own.inferred))
    cohort = cohort.where(~np.isin(order, samples.left_out))
    require_sense(folder, cohort, samples, own)
    for note in () if report else own.notes + own.doubts:
        log.warning("%s", note)
    return cohort


def _note_files(folder: Path, layout: Layout, report: ReadingLog) -> None:
    uses = file_uses(folder, layout)
    report.files = [(use.name, use.why_not) for use in uses]
    if unread := [use.name for use in uses if use.why_not and use.may_hold_data]:
        report.notes.append(
            f"{folder}: not read: {some(unread)}. `oncofusion site check` says why."
        )


def _read_together(sources: list[AssaySource]) -> list[list[AssaySource]]:
    """Variants of one panel are counted together, from however many sources they come."""
    groups = defaultdict[object, list[AssaySource]](list)
    for number, source in enumerate(sources):
        is_variants = source.format in ("vcf", "maf")
        groups[(source.regions, str(source.keep)) if is_variants else number].append(source)
    return list(groups.values())


def _reader(source: AssaySource) -> Callable[[Reading], Iterator[Block]]:
    """Imported when needed, as some take long to load."""
    module, function = _READERS[source.format]
    return getattr(import_module(f"{__package__}.formats.{module}"), function)


def _cohort(samples: Samples, order: Array, assays: dict[str, Assay]) -> Cohort:
    def column(name: str, default: object = "") -> Array:
        known = samples.fields.get(name, {})
        return np.array([known.get(row, default) for row in order.tolist()], object)

    ids = np.array(samples.roster.ids, object)[order]
    patients = column("patient_id")
    cancer = column("cancer", 0).astype(np.int64)
    others = [
        name for name in samples.fields if name == "batch" or name not in (*FIELDS, "birth_date")
    ]
    columns = {name: _one_spelling(column(name), str.casefold) for name in others}
    age = column("age", np.nan).astype(np.float32)
    return Cohort(
        sample_ids=ids,
        patient_ids=np.where(patients == "", ids, _one_spelling(patients, str.casefold)),
        file_position=order,
        cancer=cancer,
        cancer_type=_one_spelling(np.where(cancer, column("cancer_type"), ""), origin_key),
        stage=_one_spelling(np.where(cancer, column("stage"), ""), str.casefold),
        columns=columns,
        measurements=Measurements(
            assays, column("sex"), age, columns.get("batch", column("batch"))
        ),
    )


def _attach_quality(
    file: str, quality: Assay, assays: dict[str, Assay], complete: bool, report: ReadingLog
) -> None:
    for name, values in zip(quality.markers, quality.values.T, strict=True):
        modality, _, measure = (part.strip() for part in name.lower().partition("."))
        if not measure:
            raise OncoFusionError(
                f"{file}: the column {name!r} is not named <modality>.<measure>, such as "
                "mutation.depth."
            )
        if (values < 0).any():
            raise OncoFusionError(f"{file}, column {name!r}: a quality measure is negative.")
        if assay := assays.get(modality):
            assays[modality] = replace(assay, quality={**assay.quality, measure: values})
        elif complete:
            report.notes.append(f"{file}: {name!r} is not used, as there is no {modality} table.")


def _one_spelling(names: Array, key: Callable[[str], str]) -> Array:
    """Names with one key are one level, spelt the commonest way."""
    counts = Counter(names.tolist())
    commonest = {key(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    spelling = {name: commonest[key(name)] for name in counts}
    return np.array([spelling[name] for name in names.tolist()], object)
