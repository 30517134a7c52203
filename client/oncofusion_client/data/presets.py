"""Makers' and tools' own layouts, as data. A file's first lines select its preset."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oncofusion.errors import OncoFusionError, some
from oncofusion_client.data.layout import Source
from oncofusion_client.data.rows import Row

NO_PRESET = "none"
ROW_ABOVE = "^"  # as `names_row`: the row just above the header
_SNIFFED_ROWS = 400
_SNIFFED_CELLS = 50_000
_CELLS_A_LINE = 300
_ADDED_TO = ("drop", "missing", "not_samples")


@dataclass(frozen=True)
class Preset:
    name: str
    modality: str  # unless the file's name or site.toml gives one
    signature: tuple[str, ...] = ()  # patterns that must all match lines, with tabs between cells
    settings: Mapping[str, Any] = field(default_factory=dict)  # as in site.toml, which overrides
    # Names that the column of each role may have, since they change between a tool's versions.
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    where: Mapping[str, list[str]] = field(default_factory=dict)  # for the columns that are there
    markers_follow_id: bool = False
    merges_rows: bool = False  # one sample's values may be spread over several rows

    def applied_to[SourceT: Source](self, source: SourceT) -> SourceT:
        changes = {
            key: [*getattr(source, key), *value] if key in _ADDED_TO else value
            for key, value in self.settings.items()
            if key in type(source).model_fields
            and (key in _ADDED_TO or key not in source.model_fields_set)
        }
        return source.model_copy(update=changes)


def _cell(pattern: str) -> str:
    return rf"(^|\t)({pattern})(\t|$)"


_WELLS = ["*control*", "*ctrl*", "neg*", "ipc*", "blank*", "background*", "standard*", "qc*"]
_OLINK_LONG: dict[str, Any] = {
    "columns": {
        "id": ["SampleID"],
        "marker": ["Assay"],
        "value": ["NPX", "Quantified_value"],
        "code": ["OlinkID"],
        "status": ["QC_Warning", "SampleQC", "Assay_Warning", "AssayQC"],
    },
    "where": {"SampleType": ["sample"], "AssayType": ["assay"]},
}
_OLINK_WIDE = {
    "names_row": "Assay",
    "code": "OlinkID",
    "missing": ["No Data"],
    "drop": ["Plate ID", "QC *", "* Ctrl*"],
    "not_samples": [
        *_WELLS,
        *("Uniprot*", "OlinkID", "Unit", "*LOD*", "LLOQ", "ULOQ", "Missing Data*"),
        *("Normali*", "Assay warning", "*quantifiable*"),
    ],
}
_GEO = {
    "separator": "\t",
    "after": "^!series_matrix_table_begin",
    "until": "^!series_matrix_table_end",
    "id": "ID_REF",
    "samples_in": "columns",
}
_BIO_PLEX = {"extrapolated": ["*"], "missing": ["***"], "not_samples": _WELLS}
PRESETS = (
    Preset(
        "olink",
        "protein",
        (_cell("OlinkID"), _cell("NPX"), _cell("SampleID")),
        {"scale": "log", "not_samples": _WELLS, "unit": ""},  # a unit is of the quantified value
        **_OLINK_LONG,
    ),
    Preset(
        "olink quantified",
        "protein",
        (_cell("OlinkID"), _cell("Quantified_value")),
        {"not_samples": _WELLS},
        **_OLINK_LONG,
    ),
    Preset("olink wide", "protein", ("^OlinkID\t", "^NPX data"), _OLINK_WIDE | {"scale": "log"}),
    Preset("olink wide quantified", "protein", ("^OlinkID\t", "^Assay\t"), _OLINK_WIDE),
    Preset(
        "somascan",
        "protein",
        (r"^\^TABLE_BEGIN",),
        {"separator": "\t", "after": r"^\^TABLE_BEGIN", "names_row": "SeqId"},
        {"id": ["SampleId"]},
        {"SampleType": ["sample"]},
    ),
    Preset(
        "xponent",
        "protein",
        (r"^Program\txPONENT",),
        {
            "after": r"^DataType:\tResult\t*$",
            "until": r"^DataType:|^\t*$",
            "drop": ["Location", "Total Events"],
            "missing": ["Invalid"],
            "not_samples": _WELLS,
        },
        {"id": ["Sample"]},
    ),
    Preset(
        "bio-plex long",
        "protein",
        (_cell("Analyte") + r".*\bObs Conc\b",),
        _BIO_PLEX,
        {"id": ["Description"], "marker": ["Analyte"], "value": ["Obs Conc"]},
        {"Type": ["X*"]},
    ),
    Preset(
        "bio-plex",
        "protein",
        (_cell("Description") + r"(.*\t)?Obs Conc\b",),
        _BIO_PLEX | {"names_row": ROW_ABOVE, "value": "Obs Conc"},
        {"id": ["Description"]},
        {"Type": ["X*"]},
    ),
    Preset(
        "biocrates",
        "metabolite",
        (_cell("Sample Bar Code"),),
        {
            "until": "^#",
            "drop": [
                *("Sample *", "Plate *", "* Number", "Well Position", "Measurement Time", "OP"),
                *("Species", "Material", "Submission Name", "Collection Date", "Org. Info"),
            ],
        },
        {"id": ["Sample Identification", "Sample Bar Code"]},
        {"Sample Type": ["sample", "unknown"]},
    ),
    Preset(
        "nightingale",
        "metabolite",
        (_cell("success %"), _cell("sample ?id")),
        {"missing": ["TAG", "NDEF"], "not_samples": ["success %"]},
        {"id": ["sampleid"]},
        markers_follow_id=True,
    ),
    Preset("geo methylation", "methylation", (_GEO["after"], r"^(cg\d+|ch\.\w+\.\w+)\t"), _GEO),
    Preset("geo", "", (_GEO["after"],), _GEO),
    Preset(
        "mwtab",
        "metabolite",
        ("^#METABOLOMICS WORKBENCH",),
        {
            "separator": "\t",
            "after": "^(MS_METABOLITE|NMR_METABOLITE|NMR_BINNED)_DATA_START",
            "until": "_DATA_END",
            "samples_in": "columns",
            "drop": ["Factors"],
        },
    ),
    Preset(
        "omop",
        "protein",
        (_cell("person_id"), _cell("value_as_number")),
        columns={
            "id": ["person_id"],
            "marker": ["measurement_source_value", "measurement_concept_id"],
            "value": ["value_as_number"],
            "unit": ["unit_source_value", "unit_concept_id"],
            "comparator": ["operator_concept_id"],
            "date": ["measurement_datetime", "measurement_date"],
        },
    ),
    Preset(
        "redcap",
        "clinical",
        (_cell("redcap_(repeat_instrument|event_name|data_access_group)"),),
        {"drop": ["redcap_*", "*_complete", "*_timestamp"]},
        {"id": ["sample_id", "record_id", "study_id"]},
        merges_rows=True,
    ),
    Preset(
        "pyradiomics",
        "radiomics",
        (r"(^|\t)(diagnostics|general_info)_\w",),
        {
            "drop": [
                "diagnostics_*",
                "general_info_*",
                "Image",
                "Mask",
                "Label",
                "Label_channel",
                "Reader",
            ]
        },
        {"id": ["sample_id", "ID", "Patient", "PatientID"]},
    ),
)
PLAIN = Preset(NO_PRESET, "")


def first_lines(rows: Iterable[Row]) -> str:
    lines: list[str] = []
    seen = 0
    for _, cells in rows:
        lines.append("\t".join(cell.strip() for cell in cells[:_CELLS_A_LINE]))
        seen += len(cells)
        if len(lines) == _SNIFFED_ROWS or seen > _SNIFFED_CELLS * (
            1 + 10 * lines[0].startswith(("!", "^"))
        ):
            break
    return "\n".join(lines)


def preset_of(lines: str, stated: str | None = None) -> Preset:
    known = {preset.name: preset for preset in (*PRESETS, PLAIN)}
    if stated is not None:
        if stated not in known:
            raise OncoFusionError(
                f"site.toml: no preset is named {stated!r}, only {some(known, 30)}."
            )
        return known[stated]
    flags = re.IGNORECASE | re.MULTILINE
    found = (own for own in PRESETS if all(re.search(part, lines, flags) for part in own.signature))
    return next(found, PLAIN)
