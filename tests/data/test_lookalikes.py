"""Files that resemble another kind, where a guess would give a wrong number."""

import tomllib

import pandas as pd
import pyreadstat
import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.draft.whole import draft_layout
from oncofusion_client.data.folder import read_cohort
from support.exports import cells, tabs, write

CORRECTED = "sample_id,test,result,status\nA,CEA,2.5,C\nA,CEA,240,F\n"
DATED = (
    "sample_id,test,result,status,date\n"
    "A,CEA,200,F,2024-01-01\nA,CEA,2,C,2024-01-01\nA,CEA,4,F,2024-02-01\n"
)
OMOP = "person_id,measurement_source_value,value_as_number,unit_source_value,unit_concept_id\n"
MAF = "Hugo_Symbol|Tumor_Sample_Barcode|t_alt_count|t_depth|"
VCF = tabs(
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##INFO=<ID=GENE,Number=1,Type=String,Description="">\n'
    '##INFO=<ID=STATUS,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n'
    '##FORMAT=<ID=AF,Number=A,Type=Float,Description="">\n'
    "#CHROM|POS|ID|REF|ALT|QUAL|FILTER|INFO|FORMAT|"
)


def read(folder, text, **settings):
    return cells(write(folder, {"t.csv": text}, protein={"file": "t.csv", **settings}))


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (CORRECTED, {"repeats": "last"}, {"CEA": "2.5 - -"}),
        (CORRECTED, {"repeats": "mean"}, {"CEA": "2.5 - -"}),
        (DATED, {"repeats": "first"}, {"CEA": "2 - -"}),
        (
            "sample_id,test,result,date\nA,X,1,2024-01-01\nA,Y,2,2024-02-01\nA,Y,3,2024-01-01\n",
            {"repeats": "first"},
            {"X": "1 - -", "Y": "2 - -"},
        ),
        (DATED, {"repeats": "mean"}, {"CEA": "3 - -"}),
        (
            "sample_id,test,result,status,date\nA,CEA,2,C,2020-01-01\nA,CEA,3,F,2024-01-01\n",
            {"repeats": "last"},
            {"CEA": "3 - -"},
        ),
        (
            "sample_id,test,result,flag\nA,X,0.5,<\nB,X,900,>\nC,X,0,BLQ\n",
            {},
            {"X": "<0.5 >900 <?"},
        ),
        (
            "sample_id,test,result,Upper Limit\nA,X,>ULOQ,5\nA,Y,1,5\n",
            {},
            {"X": ">? - -", "Y": "1 - -"},
        ),
        ("sample_id,X\nLOD,1\nLLOQ,5\nA,< LLOQ\nB,< LOD\n", {}, {"X": "<5 <1 -"}),
        ("sample_id,C1,C1QC\nA,1,2\n", {}, {"C1": "1 - -", "C1QC": "2 - -"}),
        ("sample_id,beer,beer_units\nA,1,14\n", {}, {"beer": "1 - -", "beer_units": "14 - -"}),
        ("sample_id,X_value,X_operator\nA,0.5,<\nB,3,\n", {}, {"X_value": "<0.5 3 -"}),
        (
            "run,,,,\nNPX data,,,,\nPanel,P,Q,P,Q\nAssay,IL6,TNF,QC Warning,QC Warning\n"
            "OlinkID,O1,O2,,\nA,1.5,2.5,Fail,Pass\nB,4,5,Pass,Pass\n",
            {},
            {"IL6": "- 4 -", "TNF": "2.5 5 -"},
        ),
    ],
)
def test_the_right_values(text, settings, expected, tmp_path):
    assert read(tmp_path, text, **settings) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample_id,test,value,CEA\nA,FIT,12,5\nB,FIT,3,1\n", "'CEA': is this a marker too"),
        ("sample_id,smoking,smoking_status\nA,15,X\n", "the status 'X' is unknown"),
        (OMOP + "A,CEA,0.5,,8842\nB,CEA,500,,8845\n", "units that cannot be converted"),
        ("sample_id,test,result,Modifier\nA,X,1,LT\n", "each result's comparator"),
        ("sample_id,test,result,Abnormal\nA,X,1,<\nB,X,9,H\n", "each result's status"),
        ("sample_id,test,result,Order Status\nA,X,0,Cancelled\n", "each result's status"),
        (",patient,CEA\n1,3,30.5\n2,1,2.5\n", "may number the rows"),
    ],
)
def test_what_could_be_either_is_refused(text, message, tmp_path):
    with pytest.raises(OncoFusionError, match=message):
        read(tmp_path, text)


def test_labels_of_codes(tmp_path):
    samples = pd.DataFrame({"sample_id": list("ABC"), "cancer": [0, 1, 1]})
    pyreadstat.write_sav(
        samples,
        tmp_path / "samples.sav",
        variable_value_labels={"cancer": {0: "Malignant", 1: "Benign"}},
    )
    pyreadstat.write_sav(
        samples[["sample_id"]].assign(CEA=[888, -1, 2.5]),
        tmp_path / "protein.sav",
        variable_value_labels={"CEA": {888: "Not measured", -1: "below LOD"}},
    )
    with pytest.raises(OncoFusionError, match="'0' is labelled 'Malignant'"):
        read_cohort(tmp_path)
    (tmp_path / "site.toml").write_text(draft_layout(tmp_path).text)
    assert read_cohort(tmp_path).cancer.tolist() == [1, 0, 0]
    assert cells(tmp_path) == {"CEA": "- <? 2.5"}


def test_a_draft_takes_the_right_columns_and_words(tmp_path):
    (tmp_path / "people.csv").write_text(
        "sample_id,status,cancer\nS1,0,Abnormal\nS2,1,No cancer\nS3,1,Normal\n"
    )
    (tmp_path / "lab.csv").write_text(
        "Specimen,Test,ResultID,Result\nS1,CEA,9001,2.9\nS2,CEA,9002,1.5\nS1,AFP,9003,4.5\n"
    )
    draft = tomllib.loads(draft_layout(tmp_path).text)
    assert draft["samples"]["control_words"] == ["No cancer", "Normal"]
    assert draft["modalities"]["lab"][0]["value"] == "Result"


def variants(folder, name, text, **settings):
    kind = name.rpartition(".")[2]
    return cells(
        write(folder, {name: tabs(text)}, mutation={"file": name, "format": kind, **settings})
    )


def test_percent_and_callers_verdicts(tmp_path):
    records = (
        "A\n1|5|.|A|T|.|PASS|GENE=KRAS|AD:AF|90,10:10\n"
        "1|9|.|A|T|.|PASS|GENE=TP53;STATUS=Germline|AD:AF|50,50:50\n"
    )
    found = variants(tmp_path, "A.vcf", VCF + records, scale="percent")
    assert (found["KRAS fraction"], found["burden"]) == ("0.1 - -", "1 - -")
    rows = "judgement\nKRAS|A|5|100|REJECT\nTP53|A|5|100|KEEP\n"
    assert variants(tmp_path, "calls.maf", MAF + rows, sequenced="listed")["burden"] == "1 - -"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("A.vcf", VCF + "A|BLOOD\n1|5|.|A|T|.|PASS|GENE=KRAS|AD|5,5|5,5\n", "which is the plasma"),
        ("calls.maf", MAF + "VAF\nKRAS|A|5|1000|0.5\n", "5 of 1000 reads"),
    ],
)
def test_unclear_variants_are_refused(name, text, message, tmp_path):
    with pytest.raises(OncoFusionError, match=message):
        variants(tmp_path, name, text)
