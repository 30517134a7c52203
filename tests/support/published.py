"""A site.toml for each published table, to be read as it was released."""

from pathlib import Path

import tomli_w


def _layout(samples: dict, **modalities: dict | list) -> dict:
    return {"samples": samples, "modalities": modalities}


def _one_file(modality: str, place: dict, labels: dict, **markers: object) -> dict:
    return _layout(place | labels, **{modality: place | markers})


def _griffin(file: str, **place: str) -> dict:
    labels = {"columns": {"cancer": "status", "cancer_type": "sample_type", "stage": "Stage"}}
    return _one_file(
        "fragmentome", {"file": file, "id": "sample", **place}, labels, keep="*.hg38.*"
    )


def _with(layout: dict, **modalities: dict) -> dict:
    return layout | {"modalities": layout["modalities"] | modalities}


_CCGA = {"id": "participant_id"}
_CCGA_SCORES = _CCGA | {"file": "scores_cnc.tsv", "marker": "classifier_name", "value": "p_cancer"}
_CRISTIANO = _griffin("cristiano_30000-sites_reformatted.txt", id_pattern="[^_]+$")
_HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num".split()  # noqa: SIM905
_GASTRIC = {"keep": ["*_pos*", "*_neg*"]}
_BARCODE = {"id_pattern": r"^(TCGA).(\w\w).(\w{4})", "unmatched": "skip", "repeats": "first"}
_OTHERS = {"cancer_words": "*"}

LAYOUTS = {
    "ccga": (
        "ccga1",
        _layout(
            _CCGA
            | _OTHERS
            | {
                "file": "clinical.tsv",
                "control_words": "Non-cancer",
                "columns": {"cancer": "cancer_status", "stage": "cstage", "region": "site_region"},
            },
            methylation=[
                _CCGA_SCORES | {"keep": "WG methylation"},
                _CCGA
                | {"file": "wgbs_assay.tsv", "keep": [], "quality": {"coverage": "mean_coverage"}},
            ],
            mutation=_CCGA_SCORES | {"keep": "SNV*"},
        ),
    ),
    "urine": (
        "cimcb-metabolomics",
        _one_file(
            "metabolite",
            {"file": "ST001047.xlsx", "sheet": "Data", "where": {"SampleType": "Sample"}},
            {"columns": {"cancer": "Class"}, "cancer_words": "GC", "control_words": ["BN", "HE"]},
            keep="M*",
        ),
    ),
    "lung metabolites": (
        "cimcb-metabolomics",
        _one_file(
            "metabolite",
            {"file": "ST000369.xlsx", "sheet": "Data", "where": {"Class": ["0", "1"]}},
            {"columns": {"cancer": "Class"}},
            keep="M*",
        ),
    ),
    "cristiano": ("delfi-griffin", _CRISTIANO),
    "cristiano motifs": (
        "delfi-griffin",
        _layout(
            _CRISTIANO["samples"],
            end_motif={
                "file": "cristiano_cg_end_motifs.csv",
                "id": "class",
                "drop": ["sample", "class_group"],
                "unmatched": "skip",
                "repeats": "first",
            },
        ),
    ),
    "lucas": (
        "delfi-griffin",
        _with(
            _griffin("30000-sites_LUCAS_reformatted.txt"),
            protein={
                "file": "lucas_metadata.csv",
                "id": "Patient",
                "keep": ["IL6", "CEA", "CRP", "YKL40"],
                "unmatched": "skip",
            },
        ),
    ),
    "lung validation": ("delfi-griffin", _griffin("30000-sites_validation_reformatted.txt")),
    **{
        f"heart {name}": (
            "fed-heart",
            _one_file(
                "clinical",
                {"file": f"processed.{name}.data", "header": _HEART, "id": "#"},
                _OTHERS
                | {
                    "columns": {"cancer": "num"},
                    "control_words": "0",
                    "female_words": "0",
                    "male_words": "1",
                },
                drop="num",
            ),
        )
        for name in ("cleveland", "hungarian", "switzerland", "va")
    },
    "gastric": (
        "gastric-metabolomics",
        _one_file(
            "metabolite",
            {"file": "discovery_set.xlsx"},
            {
                "columns": {"cancer": "type", "batch": "Batch", "group": "batch"},
                "cancer_words": "P",
                "control_words": "N",
            },
            **_GASTRIC,
        ),
    ),
    "gastric external": (
        "gastric-metabolomics",
        _layout(
            {"file": "yexternal_test.xlsx", "id_pattern": "[^_]+$", "columns": {"cancer": "state"}},
            metabolite={"file": "Xexternal_test.xlsx"} | _GASTRIC,
        ),
    ),
    "panseer": (
        "panseer",
        _layout(
            _OTHERS
            | {
                "file": "SupplementaryData2.xlsx",
                "id": "Patient ID",
                "control_words": "Healthy",
                "columns": {"cancer": "Sample Type", "cancer_type": "Cancer Tissue"},
            },
            methylation={"file": "amf_linked.csv", "id": "Patient ID", "keep": "amf_*"},
        ),
    ),
    "dilution": (
        "panseer",
        _one_file(
            "methylation",
            {"file": "SupplementaryData6.tsv", "samples_in": "columns"},
            _OTHERS
            | {
                "columns": {"cancer": {"column": "id", "pattern": "_([^_]+)"}},
                "control_words": "0percent",
            },
        ),
    ),
    **{
        name: (
            "radiomics",
            _one_file(
                "radiomics",
                {"file": f"{name}.gz", "id": "#" if name.endswith("B") else "ID"},  # B lacks an id
                {"columns": {"cancer": "Target"}},
                drop=["Target", *["ID"] * name.endswith("B")],
            ),
        )
        for name in ("Huang2023", "LNDb", "Hosny2018A", "Hosny2018B", "Hosny2018C")
    },
    "breast": (
        "tcga-brca-3omics",
        _layout(
            _BARCODE | _OTHERS | {"file": "clusters.csv", "columns": {"cancer": "cluster"}},
            methylation=_BARCODE | {"file": "methylation.csv"},
            rppa=_BARCODE | {"file": "rppa.csv"},
            mutation=_BARCODE | {"file": "mutations.csv", "format": "maf", "sequenced": "listed"},
        ),
    ),
    "colon": (
        "tcga-methylation",
        _layout(
            {"file": "coad_covariate.csv", "id": "rownames", "columns": {"cancer": "group"}},
            methylation={"file": "coad_beta.csv"},
        ),
    ),
    "lung tissue": (
        "tcga-methylation",
        _one_file(
            "methylation",
            {"file": "luad_beta.csv", "samples_in": "columns"},
            {
                "columns": {
                    "cancer": {"column": "id", "pattern": r"^.{13}(\d\d)"},
                    "patient_id": {"column": "id", "pattern": "^.{12}"},
                },
                "cancer_words": "01",
                "control_words": "11",
            },
        ),
    ),
}


def published_site(published: Path, name: str, folder: Path) -> Path:
    """Make `folder` a site folder of links to the released files."""
    source, layout = LAYOUTS[name]
    folder.mkdir(parents=True, exist_ok=True)
    for path in (published / source).iterdir():
        (folder / path.name).symlink_to(path.absolute())
    (folder / "site.toml").write_text(tomli_w.dumps(layout))
    return folder
