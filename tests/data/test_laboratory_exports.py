"""Tables as laboratory systems, instruments and statistical packages write them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.folder import read_cohort
from support.exports import cells, tabs, write

FILLER = "".join(f"Key{number}|x\n" for number in range(70))
SIGNED = {
    "olink long": (
        "protein",
        "SampleID;OlinkID;Assay;QC_Warning;LOD;NPX\nA;O1;IL6;PASS;0;-1.5\nA;O2;IL6;PASS;0;2.5\n"
        "A;O3;TNF;WARN;0;1.25\nB;O3;TNF;FAIL;0;9.5\nCONTROL_1;O3;TNF;PASS;0;4.5\n",
        {"IL6 (O1)": "-1.5 - -", "IL6 (O2)": "2.5 - -", "TNF": "1.25 - -"},
    ),
    "olink wide": (
        "protein",
        "run,v2,,,\nNPX data,,,,\nPanel,P,Q,Q,Q\nAssay,IL6,IL6,TNF,QC Warning\nUniprot ID,U,U,V,\n"
        "OlinkID,O1,O2,O3,\n,,,,\nA,1.5,2.5,-3.5,Pass\nB,4,5,No Data,Pass\n,,,,\nLOD,1,1,1,\n"
        "Missing Data freq.,5%,0%,0%,\n",
        {"IL6 (O1)": "1.5 4 -", "IL6 (O2)": "2.5 5 -", "TNF": "-3.5 - -"},
    ),
    "somascan": (
        "protein",
        tabs(
            f"^HEADER\n{FILLER}^TABLE_BEGIN\n||||SeqId|10-1|20-2\n||||Target|X|Y\n"
            "PlateId|SampleId|SampleType|Norm|||\nP|A|Sample|1.1||500.5|80.5\nP|7|Buffer|1||2|3\n"
        ),
        {"10-1": "500.5 - -", "20-2": "80.5 - -"},
    ),
    "xponent": (
        "protein",
        tabs(
            f"Program|xPONENT\n{FILLER}DataType:|Median\nLocation|Sample|IL6|Total "
            "Events\n1|A|900|50\n\n"
            "DataType:|Result\nLocation|Sample|IL6|Total Events\n1|A|< 3.2|50\n2|Standard1|5|50\n"
            "3|B|12.5|50\n\nDataType:|Avg Result\nSample|IL6\nA|7\n"
        ),
        {"IL6": "<3.2 12.5 -"},
    ),
    "bio-plex": (
        "protein",
        "File Name: plate 1,,,,\n,,,IL-6,IL-6\nType,Well,Description,FI,Obs Conc\nS1,A1,,90,10\n"
        "X1,A2,A,5,OOR <\nX2,A3,B,9000,*812.5\nX3,A4,C,1,***\n",
        {"IL-6": "<? 812.5 -"},
    ),
    "bio-plex long": (
        "protein",
        "Analyte,Type,Description,FI,Obs Conc\nIL-6,B,,1,\nIL-6,X1,A,5,OOR >\nIL-6,X2,B,7,*0.4\n",
        {"IL-6": ">? 0.4 -"},
    ),
    "biocrates": (
        "metabolite",
        tabs(
            "#Concentration\nPlate Bar Code|Sample Bar Code|Sample Type|Sample "
            "Identification|Gly|Gly Status\n"
            "|||Class|amino acids|\n|||LOD (calc.) 1 [uM]|0.5|\n|||ULOQ [uM]|900|\n"
            "1|11|Sample|A|0.02|< LOD\n1|12|Sample|B|950|> ULOQ\n1|13|Sample|C|0.7|< LLOQ\n"
            "1|14|QC Level 1|Q|5|Valid\n#Intensity\n1|11|Sample|A|1e6|Valid\n"
        ),
        {"Gly": "<0.5 >900 0.7"},
    ),
    "nightingale": (
        "metabolite",
        "Tag,,Glucose in full\nEDTA,sampleid,Glc\n,,mmol/l\n,success %,0.9\n1,A,4.5\n,B,TAG\n",
        {"Glc (mmol/l)": "4.5 - -"},
    ),
    "geo": (
        "methylation",
        tabs(
            f'!Series_title|"x"\n{FILLER}!series_matrix_table_begin\n"ID_REF"|"B"|"A"\n'
            '"cg01"|0.25|null\n!series_matrix_table_end\n'
        ),
        {"cg01": "- 0.25 -"},
    ),
    "mwtab": (
        "metabolite",
        tabs(
            f"#METABOLOMICS WORKBENCH\n{FILLER}MS_METABOLITE_DATA_START\nSamples|A|B\n"
            "Factors|Class:x|Class:y\nurea|1.5|2.5\nMS_METABOLITE_DATA_END\nMETABOLITES_START\n"
        ),
        {"urea": "1.5 2.5 -"},
    ),
    "omop": (
        "protein",
        "person_id,measurement_source_value,operator_concept_id,value_as_number,unit_source_value\n"
        "A,CRP,4171756,0.5,mg/L\nB,CRP,0,0.4,mg/dL\nC,CRP,4172704,90,mg/L\n",
        {"CRP (mg/L)": "<0.5 4 >90"},
    ),
    "redcap": (
        "clinical",
        "record_id,redcap_repeat_instrument,redcap_repeat_instance,bmi,cea,labs_complete\n"
        "A,,,22.5,,\nA,labs,1,,2.5,2\nB,,,30,,\n",
        {"bmi": "22.5 30 -", "cea": "2.5 - -"},
    ),
    "pyradiomics": (
        "radiomics",
        "ID,Image,Mask,diagnostics_Versions_Numpy,diagnostics_Mean,original_Mean\n"
        "A,a.nii,m.nii,1.21.5,-700,31.5\n",
        {"original_Mean": "31.5 - -"},
    ),
}


@pytest.mark.parametrize("maker", SIGNED)
def test_a_signature_is_enough(maker, tmp_path):
    modality, text, right = SIGNED[maker]
    assert cells(write(tmp_path, {"export.txt": text}), modality) == right


LONG = "sample_id,test,result,"
REPEATED = (
    LONG + "status,date\nA,CEA,1,P,2024-03-09\nA,CEA,2,C,2024-02-01\n"
    "A,CEA,6,F,2024-03-30\nA,CEA,9,X,2024-03-31\n"
)
TABLES = {
    "units": (
        LONG + "UOM\nA,CEA,2,ng/mL\nB,CEA,3000,pg/mL\nC,CEA,4,mcg/L\n",
        {},
        {"CEA (pg/mL)": "2000 3000 4000"},
    ),
    "a kept unit": (
        LONG + "unit\nA,CEA,2,ng/mL\nB,CEA,3000,pg/mL\n",
        {"keep": "CEA (ng/mL)"},
        {"CEA (ng/mL)": "2 3 -"},
    ),
    "a named unit": (
        LONG + "Einheit\nA,X,2,g/L\nB,X,3,g/dL\n",
        {"unit": "Einheit"},
        {"X (g/L)": "2 30 -"},
    ),
    "comparators": (LONG + "operator\nA,X,2,<\nB,X,3,GT\nC,X,4,=\n", {}, {"X": "<2 >3 4"}),
    "statuses": (
        LONG + "status\nA,X,2,Cancelled\nB,X,3,Final\nC,X,4,odd\n",
        {"status_words": {"odd": "below"}},
        {"X": "- 3 <?"},
    ),
    "limits": (LONG + "LOD\nA,X,<LOD,0.5\nB,X,0.2,0.5\nC,X,4,0.5\n", {}, {"X": "<0.5 0.2 4"}),
    "stated limits": (
        LONG + "LOD\nB,X,0.2,0.5\nC,X,4,0.5\n",
        {"lower_limit": "LOD"},
        {"X": "- <0.5 4"},
    ),
    "first": (REPEATED, {"repeats": "first"}, {"CEA": "1 - -"}),
    "last": (REPEATED, {"repeats": "last"}, {"CEA": "6 - -"}),
    "corrected": (REPEATED, {"repeats": "corrected"}, {"CEA": "2 - -"}),
    "nearest": (REPEATED, {"repeats": "nearest"}, {"CEA": "1 - -"}),
    "mean": (REPEATED, {"repeats": "mean"}, {"CEA": "3 - -"}),
    "within days": (REPEATED, {"within_days": 7}, {"CEA": "1 - -"}),
    "wide repeats": (
        "id,day,X,Y\nA,2/3/24,1,5\nA,1/3/24,2,6\nA,3/3/24,,7\n",
        {"repeats": "last", "date": "day", "date_format": "%d/%m/%y"},
        {"X": "1 - -", "Y": "7 - -"},
    ),
    "wide qualifiers": (
        "sample_id,CEA,CEA unit,CEA_operator\nA,2,ng/mL,<\nB,5,ng/mL,\nC,3000,pg/mL,\n",
        {},
        {"CEA (ng/mL)": "<2 5 3"},
    ),
    "flags": ("sample_id,X\nA,53.0 H\nB,<2.5 (L)\nC,7↑\n", {}, {"X": "53 <2.5 7"}),
    "words": ("sample_id,X\nA,<LOD\nB,> ULOQ\nC,-2.5\n", {}, {"X": "<? >? -2.5"}),
    "percents": (
        "sample_id,X,Y (%),Z,W\nA,3.68%,45%,45%,45%\nB,4.1,50%,50%,0.5\n",
        {},
        {"X": "3.68 4.1 -", "Y (%)": "45 50 -", "Z": "0.45 0.5 -", "W": "0.45 0.5 -"},
    ),
    "a stated percent": ("sample_id,X\nA,3.5%\nB,40\n", {"scale": "percent"}, {"X": "0.035 0.4 -"}),
    "m-values": ("sample_id,X\nA,-2\nB,0\nC,2\n", {"scale": "m-values"}, {"X": "0.2 0.5 0.8"}),
    "detection": (
        "ID_REF,A,Detection Pval,B.AVG_Beta,B.Detection Pval\ncg1,0.2,0.6,0.3,0\n",
        {},
        {"cg1": "- 0.3 -"},
    ),
    "R with spaces": ('"X" "Y"\n"A" 1.5 NA\n"B" 2.5 3\n', {}, {"X": "1.5 2.5 -", "Y": "- 3 -"}),
    "R with a gap": (tabs("X|Y\nA|1.5|\nB|2.5|3\n"), {}, {"X": "1.5 2.5 -", "Y": "- 3 -"}),
    "an empty column": ("sample_id,X,,Y\nA,1,,2\n", {}, {"X": "1 - -", "Y": "2 - -"}),
    "within a file": (
        "a,b,c\nSTART\nid,X\nA,1\nEND\nB,2\n",
        {"after": "^START", "until": "^END"},
        {"X": "1 - -"},
    ),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_gives_its_right_values(kind, tmp_path):
    text, settings, right = TABLES[kind]
    assert cells(write(tmp_path, {"t.csv": text}, protein={"file": "t.csv", **settings})) == right


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (LONG + "unit\nA,X,2,g/L\nB,X,3,mmol/L\n", {}, "units that cannot be converted"),
        (LONG + "unit\nA,X,2,%\nB,X,30,mmol/mol\n", {}, "units that cannot be converted"),
        (LONG + "unit\nA,X,2,g/L\nB,X,3,g/dL\nC,X,4,\n", {}, "units that cannot be converted"),
        (LONG + "Einheit\nA,X,2,g/L\nB,X,3,g/dL\n", {}, 'give unit = "Einheit"'),
        (LONG + "Zeichen\nA,X,2,<\nB,X,3,\n", {}, 'give comparator = "Zeichen"'),
        (LONG + "status\nA,X,2,lipaemic\n", {}, "line 2, column 'status': the status 'lipaemic'"),
        (LONG + "operator\nA,X,>2,<\n", {}, "contradicts the value"),
        (REPEATED, {}, "line 3: the sample 'A' is already on line 2"),
        (REPEATED.replace("2024-03-09", "09/03/2024"), {"repeats": "last"}, "give date_format"),
        (LONG + "status\nA,X,1,F\nA,X,2,F\n", {"repeats": "corrected"}, "Neither is the corrected"),
        ("sample_id,X\nA,3%\nB,0.3\n", {}, "percents or fractions"),
        ("sample_id,KRAS,9-Sep\nA,1,2\n", {}, "'9-Sep' is a date"),
        ("sample_id,KRAS,2024-03-01\nA,1,2\n", {}, "is a date"),
        ("sample_id,X\nA,*0.4\n", {}, "`extrapolated`"),
        (tabs("X|Y\nA|1.5|\nB|2.5|\n"), {}, "Name the first column"),
    ],
)
def test_what_is_ambiguous_is_named(text, settings, message, tmp_path):
    with pytest.raises(OncoFusionError, match=message):
        cells(write(tmp_path, {"t.csv": text}, protein={"file": "t.csv", **settings}))


def test_p_values_in_a_file_of_their_own(tmp_path):
    files = {
        "methylation.csv": "probe,A,B\ncg1,0.2,0.3\n",
        "detection_p.csv": "probe,B,A\ncg1,0.5,0\n",
    }
    assert cells(write(tmp_path, files)) == {"cg1": "0.2 - -"}


def test_ids_that_passed_through_r(tmp_path):
    files = {
        "samples.csv": "sample_id,cancer\n7,1\nP-01,0\n",
        "protein.csv": ",P.01,X7\nCEA,1.5,2.5\n",
    }
    assert cells(write(tmp_path, files)) == {"CEA": "2.5 1.5"}


@pytest.mark.parametrize("kind", ["sav", "dta", "xpt"])
def test_statistical_packages(kind, tmp_path):
    save = getattr(pyreadstat, "write_" + kind.replace("xpt", "xport"))
    samples = pd.DataFrame({"sample_id": ["A", "B"], "cancer": [1.0, 0.0]})
    options = {}
    if kind != "xpt":
        samples = samples.assign(cancer=[1, 2], sex=[2, 1])
        labels = {"cancer": {1: "Case", 2: "Control"}, "sex": {1: "Male", 2: "Female"}}
        options = {"variable_value_labels": labels}
    save(samples, tmp_path / f"samples.{kind}", **options)
    save(
        pd.DataFrame({"sample_id": ["B", "A"], "CEA": [2.5, np.nan]}), tmp_path / f"protein.{kind}"
    )
    cohort = read_cohort(tmp_path)
    assert cells(tmp_path) == {"CEA": "- 2.5"}
    assert cohort.cancer.tolist() == [1, 0]
    assert cohort.measurements.sex.tolist() == (["", ""] if kind == "xpt" else ["female", "male"])


def test_ages_windows_and_types_from_a_registry(tmp_path):
    samples = (
        "id,icd,born,drawn,found\nA,C18.7,11.03.1960,10.03.2020,01.04.2020\n"
        "B,Z00.0,10.03.1960,10.03.2020,\nC,C50,01.01.1950,10.03.2020,01.01.2015\n"
    )
    write(tmp_path, {"samples.csv": samples, "protein.csv": "sample_id,X\nA,1\nB,2\nC,3\n"})
    (tmp_path / "site.toml").write_text(
        '[samples]\nfile = "samples.csv"\ncancer_words = "C*"\ncontrol_words = "Z*"\n'
        'date_format = "%d.%m.%Y"\ndiagnosis_window = [-30, 365]\n[samples.columns]\ncancer = '
        '"icd"\n'
        'cancer_type = "icd"\nbirth_date = "born"\ncollection_date = "drawn"\ndiagnosis_date = '
        '"found"\n'
    )
    cohort = read_cohort(tmp_path)
    assert cohort.sample_ids.tolist() == ["A", "B"]
    assert (cohort.cancer.tolist(), cohort.cancer_type.tolist()) == ([1, 0], ["Colorectum", ""])
    assert cohort.measurements.age.tolist() == [59, 60]
    assert "birth_date" not in cohort.columns
