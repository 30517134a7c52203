import numpy as np
import pandas as pd
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.folder import read_cohort, read_study_cohort
from support.helpers import command, edit

SAMPLES = "sample_id,cancer,cancer_type,stage,sex,age\n007,1,Lung,II,male,61\n8,0,,,female,50\n"
PROTEIN = "sample_id,CEA,AFP\n007,<1.5,20.25\n8,,>5000\n"


def site(tmp_path, samples=SAMPLES, protein=PROTEIN, encoding="utf-8"):
    (tmp_path / "samples.csv").write_text(samples, encoding, newline="")
    (tmp_path / "protein.csv").write_text(protein, encoding, newline="")
    return tmp_path


@pytest.mark.parametrize(
    ("samples", "protein"),
    [
        (SAMPLES, PROTEIN),
        (
            "Our patients\n\n" + SAMPLES + "\n* as of May\n",
            "sep=,\n" + PROTEIN + "\nRun by the lab\n",
        ),
        (SAMPLES, ",007,8\nCEA,<1.5,?\nAFP,20.25,>5000\n"),
        (SAMPLES, "sample_id,analyte,result\n007,CEA,<1.5\n007,AFP,20.25\n8,afp,>5 000\n"),
        (SAMPLES, 'CEA,AFP\n"007","<1,5","20,25"\n"8",NA,>5000\n'),
        (SAMPLES, 'sample_id,CEA,AFP\n007,<1.5,20.25\n8,,">5,000.0"\n'),
        ("\ufeff" + SAMPLES.replace("\n", "\r\n"), "\ufeff" + PROTEIN.replace("\n", "\r")),
        (SAMPLES.replace(",", ";"), PROTEIN.replace(",", ";").replace(".", ",")),
        (SAMPLES.replace(",", "\t"), PROTEIN.replace(",", "\t") + "\n\t\t\n"),
        (SAMPLES, 'CEA, Sample ID ,AFP,\nNA,8,> 5000,\n"<=1.5", 007,2.025e1,\n'),
        (
            "Sample_ID,Cancer,Cancer Type,Stage,Sex,Age\n"
            "8,No,Healthy,NA,F,50\n007,YES, Lung ,Stage IIB,M,61.0\n",
            PROTEIN,
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, samples, protein):
    cohort = read_cohort(site(tmp_path, samples, protein))
    assay = cohort.measurements.assays["protein"]
    assert cohort.sample_ids.tolist() == ["007", "8"]
    assert cohort.cancer.tolist() == [1, 0]
    assert (cohort.cancer_type.tolist(), cohort.stage.tolist()) == (["Lung", ""], ["II", ""])
    assert cohort.measurements.sex.tolist() == ["male", "female"]
    assert assay.markers == ["CEA", "AFP"]
    np.testing.assert_array_equal(assay.values, [[1.5, 20.25], [np.nan, 5000]])
    assert assay.censoring.tolist() == [[-1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"protein": PROTEIN.replace("20.25", "high")},
            r"protein.csv, line 2, column 'AFP': 'high'",
        ),
        ({"protein": PROTEIN.replace("20.25", "inf")}, r"line 2, column 'AFP'"),
        ({"protein": PROTEIN.replace("20.25", "1e99")}, r"too large"),
        ({"protein": PROTEIN.replace("20.25", '"1,250"')}, r"decimals or thousands"),
        ({"protein": "sample_id;A;B\n007;1.250;3,5\n"}, r"decimals or thousands"),
        ({"protein": PROTEIN + "8,1,2\n"}, r"line 4: the sample '8' is already on line 3"),
        (
            {"protein": PROTEIN + "7,1,2\n"},
            r"line 4: not in the table of samples: '7'. Leading zeros",
        ),
        ({"protein": PROTEIN.replace(",20.25", "")}, r"line 2: 2 cells, but the header names 3"),
        ({"protein": PROTEIN.replace("AFP", "CEA")}, r"'CEA' and 'CEA' name one marker"),
        ({"protein": PROTEIN.replace("AFP", "cancer")}, r"belongs in the table of samples"),
        ({"protein": "sample_id;A;B\n007;1.25;3,5\n"}, r"decimal mark"),
        (
            {"protein": "sample_id,A,B\n007,x,1\n8,1,y\n", "samples": SAMPLES.replace("61", "-1")},
            r"(?s)age.*'x'.*'y'",
        ),
        ({"protein": PROTEIN.replace("20.25", '"20')}, r"quotation mark"),
        ({"protein": ""}, r"protein.csv: the file is empty"),
        ({"samples": SAMPLES.replace("007,1", "007,2")}, r"line 2, column 'cancer': '2'"),
        ({"samples": SAMPLES.replace("cancer,", "label,")}, r"no column is named cancer"),
        ({"samples": SAMPLES.replace("61", "1961")}, r"not an age"),
    ],
)
def test_faults_name_the_file_place_and_cause(tmp_path, change, message):
    with pytest.raises(OncoFusionError, match=message):
        read_cohort(site(tmp_path, **change))


def test_a_sample_with_no_measurement_is_left_out_aloud(tmp_path, caplog):
    cohort = read_study_cohort(site(tmp_path, samples=SAMPLES + "9,1,,,,\n"))
    assert cohort.sample_ids.tolist() == ["007", "8"]
    assert "'9'" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    protein = "sample_id,CEA,AFP\n,µg/L,\n" + PROTEIN.partition("\n")[2]
    cohort = read_cohort(site(tmp_path, SAMPLES.replace("Lung", "Œsophage"), protein, encoding))
    assert cohort.cancer_type[0] == "Œsophage"
    assert cohort.measurements.assays["protein"].markers == ["CEA (µg/L)", "AFP"]


@pytest.mark.parametrize("suffix", ["tsv.gz", "xlsx", "parquet", "one workbook"])
def test_other_kinds_of_file_give_the_same_cohort(consortium, tmp_path, suffix):
    source = consortium / "synthetic-d"
    tables = {path.stem: pd.read_csv(path) for path in source.glob("*.csv")}
    if suffix == "one workbook":
        with pd.ExcelWriter(tmp_path / "export.xlsx") as book:
            for name, rows in tables.items():
                rows.to_excel(book, sheet_name=name.title(), index=False, startrow=2, startcol=1)
    for name, rows in tables.items():
        path = tmp_path / f"{name}.{suffix}"
        if suffix == "tsv.gz":
            rows.to_csv(path, sep="\t")
        elif suffix != "one workbook":
            (rows.to_excel if suffix == "xlsx" else rows.to_parquet)(path, index=False)
    assert read_cohort(tmp_path).digest() == read_cohort(source).digest()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("odd", [False, True])
def test_large_matrices_match_pandas(tmp_path, monkeypatch, transposed, odd):
    monkeypatch.setattr("oncofusion_client.data.rows.LARGE_BYTES", 1000)
    monkeypatch.setattr("oncofusion_client.data.formats.matrix._BLOCK_BYTES", 3000)
    rng, ids = np.random.default_rng(0), [f"s{index:02}" for index in range(40)]
    betas = (
        pd.DataFrame(100 * rng.random((40, 90)), ids)
        .add_prefix("cg")
        .mask(rng.random((40, 90)) < 0.1)
    )
    pd.DataFrame({"sample_id": ids, "cancer": 1}).to_csv(tmp_path / "samples.csv", index=False)
    shuffled = betas.iloc[::-1]
    (shuffled.T if transposed else shuffled).to_csv(tmp_path / "methylation.csv", na_rep="?" * odd)
    assay = read_cohort(tmp_path).measurements.assays["methylation"]
    assert assay.markers == list(betas.columns)
    np.testing.assert_allclose(assay.values, betas / 100, rtol=1e-6)


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (site(tmp_path) / "protein.csv").open("r+b") as file:
        file.truncate(17 * 2**30)
    with pytest.raises(OncoFusionError, match="limit of 16 GB"):
        read_cohort(tmp_path)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("samples", lambda rows: rows.assign(patient_id="anonymous"), "patient_id 'anonymous'"),
        (
            "protein",
            lambda rows: rows.assign(CEA=rows.CEA.where(rows.index > 3, "-999")),
            "'CEA' has -999",
        ),
        ("protein", lambda rows: rows.assign(MRN=rows.index), "'MRN': belongs in"),
    ],
)
def test_slips_that_leave_every_cell_readable(sites, file, change, message):
    edit(sites / f"synthetic-a/{file}.csv", change)
    with pytest.raises(OncoFusionError, match=message):
        read_cohort(sites / "synthetic-a")


def test_reversed_labels_stop_a_hospital(sites):
    edit(
        sites / "synthetic-a/samples.csv",
        lambda rows: rows.assign(cancer=1 - rows.cancer.astype(int)),
    )
    done = command("site", "check", sites / "synthetic-a", check=False)
    assert done.returncode == 1 and "labels reversed" in done.stderr
