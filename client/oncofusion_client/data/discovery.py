"""What a folder holds, by its files' names and signatures, where `site.toml` does not say."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from oncofusion.errors import OncoFusionError
from oncofusion.modalities import COVARIATES, KINDS, METHYLATION, MUTATION
from oncofusion.settings import read_settings
from oncofusion_client.data.layout import AssaySource, Layout, SampleSource, files_of
from oncofusion_client.data.opening import PACKAGE_FILES, open_file
from oncofusion_client.data.presets import first_lines, preset_of
from oncofusion_client.data.rows import COMPRESSED, WORKBOOKS, sheet_names

TABLES = (".csv", ".tsv", ".parquet", *WORKBOOKS)  # read under any name
NAMED_TABLES = (".txt", ".adat", *PACKAGE_FILES)  # read under a known name, or with a signature
SYNTHETIC_MARK = "SYNTHETIC.txt"  # the simulator leaves it in each folder that it generates
_KNOWN = ("samples", "quality", *KINDS)
_DETECTION = re.compile(r"(methylation\W?_?)?detection[\W_]?p[\W_]?(val(ue)?s?)?")
_STRAY = re.compile(
    r"(^|[\W_])(old|backup|bak|te?mp|draft|previous|results?|predictions?|scored|notes?|log"
    r"|summary|manifest|dictionary|codebook|readme|lookup|mapping|key|template)([\W_\d]|$)"
)
MAF_SIGNATURE = re.compile(r"^(?=.*\bHugo_Symbol\t)(?=.*\bTumor_Sample_Barcode\b)", re.MULTILINE)
_PREDICTIONS = re.compile(r"sample_id\tmodel\tprobability\b")
_DOCUMENTS = (".md", ".toml", ".pdf", ".docx", ".html", ".json", ".png", ".py", ".r", ".log", "")


class _Entry(NamedTuple):
    name: str
    settings: dict[str, Any]
    is_signed: bool = False  # several such files may make one modality


class FileUse(NamedTuple):
    name: str
    why_not: str  # empty if it is read
    may_hold_data: bool = True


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
    found = _discovered(folder, stated)
    samples = [SampleSource(**own) for own in found.pop("samples", [])]
    quality = [AssaySource(**own) for own in found.pop("quality", [])]
    return Layout(
        samples=stated.samples or samples,
        modalities=stated.modalities
        or {name: [AssaySource(**one) for one in own] for name, own in found.items()},
        quality=stated.quality or quality,
    )


def name_and_kind(path: Path) -> tuple[str, str]:
    """In lower case, and without the ending of a compressed file."""
    plain = Path(path.name.lower())
    plain = Path(plain.stem) if plain.suffix in COMPRESSED else plain
    return plain.stem.strip(), plain.suffix


def visible_files(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if not path.name.startswith((".", "~$", "__MACOSX"))
    )


def _discovered(folder: Path, stated: Layout) -> dict[str, list[dict[str, Any]]]:
    used = {source.file for source in stated.samples}
    found = defaultdict[str, list[_Entry]](list)
    for path in visible_files(folder):
        for entry in (
            _entries(path, looks_inside=not stated.modalities) if path.name not in used else ()
        ):
            if stated.modalities and entry.name not in ("samples", "quality"):
                continue
            rivals = [own for own in found[entry.name] if not (own.is_signed or entry.is_signed)]
            if entry.name == COVARIATES or rivals:
                other = rivals[0].settings["file"] if rivals else "the plan's covariates"
                raise OncoFusionError(
                    f"{path}: {other} already gives {entry.name!r}. Keep one of them."
                )
            found[entry.name].append(entry)
    for name in [
        name for name in found if _DETECTION.fullmatch(name) and METHYLATION.name in found
    ]:
        found[METHYLATION.name][0].settings["detection"] = found.pop(name)[0].settings["file"]
    strays = {name for name in found if _is_stray(name, {*found})}
    kept = found.keys() - strays if found.keys() - {*strays, "samples", "quality"} else found.keys()
    return {name: [entry.settings for entry in found[name]] for name in sorted(kept)}


def _is_stray(name: str, names: set[str]) -> bool:
    """Such as `old_results`, or `protein2` beside `protein`."""
    version = re.fullmatch(r"(.+?)[\W_]*(v?\d+|new|final|orig(inal)?)", name)
    return name not in _KNOWN and bool(_STRAY.search(name) or (version and version[1] in names))


def _entries(path: Path, looks_inside: bool) -> Iterator[_Entry]:
    name, kind = name_and_kind(path)
    place = {"file": path.name}
    if kind in TABLES and re.search(r"( \(\d+\)|[ _-]copy)$", name):
        raise OncoFusionError(f"{path}: this looks like a second copy. Remove or rename it.")
    if path.is_dir():
        if name == MUTATION.name:
            yield _Entry(name, {"file": f"{path.name}/*.vcf*", "format": "vcf"})
    elif kind in (".maf", ".vcf"):
        yield _Entry(MUTATION.name, place | {"format": kind[1:]})
    elif kind in WORKBOOKS and "samples" in map(str.lower, sheets := sheet_names(path)):
        yield from (_Entry(sheet.strip().lower(), place | {"sheet": sheet}) for sheet in sheets)
    elif kind in TABLES + NAMED_TABLES:
        is_open = looks_inside and (name not in _KNOWN or name == MUTATION.name)
        lines = _first_lines(path) if is_open else ""
        if MAF_SIGNATURE.search(lines):
            yield _Entry(MUTATION.name, place | {"format": "maf"}, is_signed=True)
        elif (preset := preset_of(lines)).signature and not _STRAY.search(
            name.replace("result", "")
        ):
            yield _Entry(preset.modality or re.sub(r"\W+", "_", name), place, is_signed=True)
        elif (kind in TABLES or name in _KNOWN) and not _PREDICTIONS.match(lines):
            yield _Entry(name, place)


def _first_lines(path: Path) -> str:
    with suppress(OncoFusionError):  # its reader will say what is wrong
        return first_lines(open_file(path))
    return ""


def file_uses(folder: Path, layout: Layout) -> list[FileUse]:
    """Each file, and each folder as a whole unless only some of its files are read."""
    sources = [*layout.quality, *chain(*layout.modalities.values())]
    keys = ("file", "regions", "reference", "white_cell_files", "sequenced", "detection")
    patterns = [source.file for source in layout.samples]
    patterns += [own for source in sources for key in keys if (own := getattr(source, key))]
    read = {folder / "site.toml"}
    for pattern in patterns:
        with suppress(OncoFusionError):
            read.update(files_of(folder, pattern))
    parents = {parent for path in read for parent in path.parents}

    def uses(parent: Path) -> Iterator[FileUse]:
        for path in visible_files(parent):
            name = str(path.relative_to(folder))
            if path in parents and path.is_dir():
                inside = list(uses(path))
                yield FileUse(f"{name}/ ({sum(not own.why_not for own in inside):,} files)", "")
                yield from (own for own in inside if own.why_not)
            elif path in read or (
                path.suffix in (".tbi", ".csi", ".bai", ".crai", ".fai")
                and path.with_suffix("") in read
            ):
                yield FileUse(name, "")
            else:
                yield FileUse(name, _why_not(path), not _is_document(path))

    return list(uses(folder))


def _is_document(path: Path) -> bool:
    return not path.is_dir() and (
        path.name == SYNTHETIC_MARK or name_and_kind(path)[1] in _DOCUMENTS
    )


def _why_not(path: Path) -> str:
    kind = name_and_kind(path)[1]
    if _is_document(path):
        return "it is no kind of table."
    if path.is_file() and kind in TABLES and not (path.parent / "site.toml").exists():
        return (
            "it looks like a stray table. If it holds markers, rename it or name it in site.toml."
        )
    if path.is_file() and kind in NAMED_TABLES and not (path.parent / "site.toml").exists():
        return "neither its name, such as protein, nor a signature says what it holds."
    return "site.toml does not name it."
