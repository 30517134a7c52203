import numpy as np
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.cohort import read_cohort, read_study_cohort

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
        ({"protein": PROTEIN + "7,1,2\n"}, r"line 4: the sample '7' is not in samples.csv"),
        ({"protein": PROTEIN.replace(",20.25", "")}, r"line 2: 2 cells, but the header names 3"),
        ({"protein": PROTEIN.replace("AFP", "CEA")}, r"more than one column is named 'CEA'"),
        ({"protein": PROTEIN.replace("AFP", "cancer")}, r"belongs in samples.csv"),
        ({"protein": "sample_id,007,8\nCEA,1,2\n"}, r"Samples belong in rows"),
        ({"protein": PROTEIN.replace("20.25", '"20')}, r"quotation mark"),
        ({"protein": ""}, r"protein.csv: the file is empty"),
        ({"samples": SAMPLES.replace("007,1", "007,2")}, r"line 2, column 'cancer': '2'"),
        ({"samples": SAMPLES.replace("cancer,", "label,")}, r"no column is named cancer"),
        ({"samples": SAMPLES.replace("61", "1961")}, r"not an age"),
        ({"samples": "sample_id,patient_id,cancer\n007,p,1\n8,p,0\n"}, r"other label on line 2"),
        ({"encoding": "utf-16"}, r"samples.csv: not UTF-8"),
    ],
)
def test_faults_name_the_file_place_and_cause(tmp_path, change, message):
    with pytest.raises(OncoFusionError, match=message):
        read_cohort(site(tmp_path, **change))


def test_a_sample_with_no_measurement_is_left_out_aloud(tmp_path, caplog):
    cohort = read_study_cohort(site(tmp_path, samples=SAMPLES + "9,1,,,,\n"))
    assert cohort.sample_ids.tolist() == ["007", "8"]
    assert "'9'" in caplog.text
