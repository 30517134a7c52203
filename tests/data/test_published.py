"""Other people's tables, as they were released, against pandas."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from oncofusion_client.data.folder import read_cohort
from support.helpers import command, real_data
from support.published import LAYOUTS, published_site

EXAMPLE = Path(__file__).parents[2] / "docs/examples/cancerseek/site.toml"


@pytest.mark.parametrize("drafted", [False, True])
def test_the_cancerseek_workbook(tmp_path, drafted):
    shutil.copy(real_data("published/cancerseek/aar3247_tables_S1-S11.xlsx"), tmp_path)
    layout = command("site", "draft", tmp_path).stdout if drafted else EXAMPLE.read_text()
    if drafted:  # as its user would, keep the table of proteins
        layout = "\n[[".join(
            part for at, part in enumerate(layout.split("\n[[")) if not at or "S6" in part
        )
    (tmp_path / "site.toml").write_text(layout)
    assert "1,005 cancer patients and 812 controls" in command("site", "check", tmp_path).stdout
    whole = read_cohort(tmp_path)
    for folder in real_data("cohorts/cancerseek").iterdir():
        site = read_cohort(folder)
        own, expected = (
            whole.where(np.isin(whole.sample_ids, site.sample_ids)),
            site.measurements.assays["protein"],
        )
        values, censoring = own.measurements.assays["table_s6" if drafted else "protein"].columns(
            expected.markers
        )
        np.testing.assert_array_equal(own.cancer, site.cancer)
        np.testing.assert_array_equal(values, expected.values)
        np.testing.assert_array_equal(censoring, expected.censoring)


def by(column, file, **options):
    read = partial(pd.read_excel, engine="openpyxl") if file.endswith("xlsx") else pd.read_csv
    return lambda folder: read(folder / file, **options).set_index(column)


def transposed(file, **options):
    return lambda folder: pd.read_csv(folder / file, index_col=0, **options).T


def ccga(folder):
    scores = pd.read_csv(folder / "scores_cnc.tsv", sep="\t")
    return scores.pivot(index="participant_id", columns="classifier_name", values="p_cancer")


def numbered(file):
    if "B." in file:
        return lambda folder: pd.read_csv(folder / file).rename(lambda at: str(at + 1))
    return by("ID", file, converters={"ID": str.strip})


def heart(file):
    names = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num".split()  # noqa: SIM905
    return lambda folder: pd.read_csv(folder / file, names=names, na_values="?").rename(
        lambda at: str(at + 1)
    )


# Cancers, controls and markers as each SOURCE.md counts them, and another way to the values.
EXPECTED = {
    "ccga": (1339, 922, "methylation", 1, ccga),
    "urine": (43, 80, "metabolite", 149, by("SampleID", "ST001047.xlsx")),
    "lung metabolites": (None, None, "metabolite", 181, by("SampleID", "ST000369.xlsx")),
    "cristiano": (208, 215, "fragmentome", 810, None),
    "cristiano motifs": (
        208,
        215,
        "end_motif",
        64,
        lambda folder: pd.read_csv(folder / "cristiano_cg_end_motifs.csv").groupby("class").first(),
    ),
    "lucas": (129, 158, "protein", 4, by("Patient", "lucas_metadata.csv")),
    "lung validation": (
        46,
        385,
        "fragmentome",
        810,
        by("sample", "30000-sites_validation_reformatted.txt", sep="\t"),
    ),
    **{
        f"heart {name}": (None, None, "clinical", 13, heart(f"processed.{name}.data"))
        for name in ("cleveland", "hungarian", "switzerland", "va")
    },
    "gastric": (145, 281, "metabolite", 147, by("sample_id", "discovery_set.xlsx")),
    "gastric external": (63, 32, "metabolite", 147, by("sample_id", "Xexternal_test.xlsx")),
    "panseer": (414, 414, "methylation", 521, by("Patient ID", "amf_linked.csv")),
    "dilution": (None, 6, "methylation", 5048, transposed("SupplementaryData6.tsv", sep="\t")),
    "Huang2023": (97, 115, "radiomics", 855, numbered("Huang2023.gz")),
    **{
        name: (None, None, "radiomics", count, numbered(f"{name}.gz"))
        for name, count in (
            ("LNDb", 105),
            ("Hosny2018A", 984),
            ("Hosny2018B", 984),
            ("Hosny2018C", 984),
        )
    },
    "breast": (
        348,
        0,
        "methylation",
        574,
        lambda folder: transposed("methylation.csv")(folder).rename(
            lambda name: name[:12].replace(".", "-")
        ),
    ),
    "colon": (296, 38, "methylation", 500, transposed("coad_beta.csv")),
    "lung tissue": (40, 21, "methylation", 1417, transposed("luad_beta.csv")),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_table_loads(name, tmp_path):
    cancers, controls, modality, markers, independent = EXPECTED[name]
    cohort = read_cohort(published_site(real_data("published"), name, tmp_path))
    assay = cohort.measurements.assays[modality]
    assert cancers in (None, cohort.cancer.sum()) and controls in (None, (1 - cohort.cancer).sum())
    assert len(assay.markers) == markers
    assert assay.present.mean() > 0.95
    if independent:
        expected = independent(tmp_path).reindex(cohort.sample_ids)[assay.markers]
        np.testing.assert_allclose(assay.values, expected.astype(float), rtol=1e-6)
    if name == "breast":
        assert (
            np.all([part.present for part in cohort.measurements.assays.values()], 0).sum() == 337
        )
