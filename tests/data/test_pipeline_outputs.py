"""Variants and methylation calls as each pipeline writes them."""

import gzip

import pytest

from oncofusion.errors import OncoFusionError
from support.exports import cells, tabs, vcf, write

GENE = "CSQ=T|missense_variant|G"
# The columns, the records, and sample A's fraction of G and burden.
VCFS = {
    "no column": ("", [f"5 C T {GENE};DP=1000;AF=0.02;DP4=490,490,10,10"], "0.02", 1),
    "INFO beside a genotype": ("A", [f"5 C T {GENE};DP=200;AF=0.05 GT 0/1"], "0.05", 1),
    "strands": (
        "NORMAL TUMOR",
        [f"5 C T {GENE} DP4 50,50,0,0 95,95,5,5", f"9 C T {GENE} DP4 5,5,5,5 9,9,9,9"],
        "0.05",
        1,
    ),
    "FreeBayes": ("A", [f"5 C T {GENE} GT:RO:AO 0/1:97:3"], "0.03", 1),
    "VarDict": ("A", [f"5 C T {GENE} GT:AD:AF:DP 0/1:3,3:0.01:600"], "0.01", 1),
    "VarScan's percent": ("A", [f"5 C T {GENE} GT:FREQ 0/1:4.5%"], "0.045", 1),
    "one unknown": (
        "A",
        [
            f"5 C T {GENE} GT:AD 0/1:70,30",
            f"9 C T {GENE} GT:AD 0/1:.",
            f"12 C T {GENE} GT:AD:DP 0/1:.,10:100",
        ],
        "0.3",
        3,
    ),
    "a stray read": ("A B", [f"5 C T {GENE} GT:AD 0/0:999,1 0/1:90,10"], "0", 0),
    "a failed FT": ("A B", [f"5 C T {GENE} GT:AD:FT 0/1:90,10:weak 0/1:90,10:PASS"], "0", 0),
    "no real allele": (
        "A",
        [f"5 C T,<NON_REF> {GENE} AD 90,8,2", f"9 C <*> {GENE} AD 90,10", f"12 C * {GENE} AD 5,5"],
        "0.08",
        1,
    ),
    "a third column": ("WBC TUMOR PLASMA", [f"5 C T {GENE} AD 500,0 60,40 98,2"], "0.02", 1),
    "white cells without counts": (
        "WBC PLASMA",
        [f"5 C T {GENE} GT:AD 0/1:. 0/1:98,2", f"9 C T {GENE} GT:AD 0/0:. 0/1:99,1"],
        "0.01",
        1,
    ),
}


def of_a(folder):
    return {marker: text.split()[0] for marker, text in cells(folder).items()}


@pytest.mark.parametrize("kind", VCFS)
def test_a_vcf_gives_its_right_values(kind, tmp_path):
    columns, records, fraction, burden = VCFS[kind]
    found = of_a(write(tmp_path, {"mutation/A.vcf": vcf(columns, *records)}))
    assert (found["G fraction"], found["burden"]) == (fraction, str(burden))


@pytest.mark.parametrize(
    ("record", "right"),
    [
        ("C T CSQ=T|stop_gained|G,T|intron_variant|H GT:AD 0/1:9,1", {"G": "3", "H": "1"}),
        ("C T CSQ=T|splice_donor_5th_base_variant&intron_variant|G GT:AD 0/1:9,1", {"G": "1"}),
        ("C T CSQ=T|missense_variant&splice_donor_region_variant|G GT:AD 0/1:9,1", {"G": "2"}),
        (
            "C CT,CTGA CSQ=T|frameshift_variant|G,TGA|inframe_insertion|G GT:AD 0/2:9,0,1",
            {"G": "2"},
        ),
        ("CA C,CAA CSQ=-|frameshift_variant|G,AA|intron_variant|G GT:AD 0/1:9,1,0", {"G": "3"}),
        ("C A,T CSQ=A|stop_gained|G,T|synonymous_variant|G GT:AD 0/2:9,0,1", {"G": "1"}),
    ],
)
def test_a_consequence_goes_to_its_own_gene_and_allele(record, right, tmp_path):
    found = of_a(write(tmp_path, {"mutation/A.vcf": vcf("A", f"5 {record}")}))
    assert {gene: found[f"{gene} consequence"] for gene in right} == right


def test_files_and_columns_are_matched_to_their_samples(tmp_path):
    files = {
        "samples.csv": "sample_id,cancer\nA,1\nB,1\nNormal1,0\n",
        "mutation/A.somatic.snvs.vcf": vcf("NORMAL TUMOR", f"5 C T {GENE} AD 99,0 95,5"),
        "mutation/A.somatic.indels.vcf": vcf(
            "NORMAL TUMOR", f"9 CA C {GENE} TAR:TIR 9,9:0,0 90,90:10,10"
        ),
        "mutation/B.vcf.gz": gzip.compress(
            vcf(
                "L1 L2",
                f"5 C T {GENE} AD 500,0 98,2",
                header="##normal_sample=L1\n##tumor_sample=L2",
            ).encode()
        ),
        "mutation/Normal1.vcf": vcf("Normal1", f"5 C T {GENE} AD 99,1"),
    }
    found = cells(write(tmp_path, files))
    assert (found["G fraction"], found["burden"]) == ("0.1 0.02 0.01", "2 1 1")


def test_white_cells_in_their_own_file_need_reads(tmp_path):
    records = [f"{place} C T {GENE} GT:AD 0/1:98,2" for place in (5, 9, 12)]
    white = [
        f"{place} C T . GT:AD {call}"
        for place, call in ((5, "0/0:800,0"), (9, "0/1:95,5"), (12, "0/0:9998,2"))
    ]
    files = {"plasma/A.vcf": vcf("A", *records), "white/A.vcf": vcf("A-W", *white)}
    source = {"file": "plasma/*.vcf", "format": "vcf", "white_cell_files": "white/*.vcf"}
    assert of_a(write(tmp_path, files, mutation=source))["burden"] == "2"


def test_no_fraction_is_no_column_of_gaps(tmp_path, caplog):
    found = of_a(write(tmp_path, {"mutation/A.vcf": vcf("A", f"5 C T {GENE} GT:XX 0/1:0.2")}))
    assert found == {"G consequence": "2", "burden": "1"}
    assert "`value`" in caplog.text
    source = {"file": "mutation/*.vcf", "format": "vcf", "value": "XX"}
    assert of_a(write(tmp_path, {}, mutation=source))["G fraction"] == "0.2"


MAF = tabs(
    "#version 2.4\nHugo_Symbol|Variant_Classification|Tumor_Sample_Barcode|Mutation_Status"
    "|t_ref_count|t_alt_count|n_ref_count|n_alt_count\n"
    "G|Missense_Mutation|A|Somatic|98|2|9998|2\nG|Frame_Shift_Del|A|Germline|50|50||\n"
    "G|Nonsense_Mutation|B||2000|0||\nG|Nonsense_Mutation|C|Somatic|90|10|90|10\n"
)


def test_only_somatic_rows_with_reads_count_in_a_maf(tmp_path):
    found = cells(write(tmp_path, {"data_mutations.txt": MAF}))
    assert found == {"G fraction": "0.02 0 0", "G consequence": "2 0 0", "burden": "1 0 0"}


REGIONS = "chr1\t10\t20\tR\n"
CALLS = {
    "A.cov": "chr1|11|11|80|16|4\nchr1|10|10|0|0|9\nchr1|21|21|0|0|9\n",
    "A.merged_CpG_evidence.cov": "chr1|10|11|0|0|9\nchr1|20|21|80|16|4\n",
    "A.zero.cov": "chr1|10|11|80|16|4\nchr1|20|21|0|0|9\n",
    "A.txt": "track type=bedGraph\nchr1|10|11|80|16|4\nchr1|20|21|0|0|9\n",
    "A.CpG_report.txt": "chr1|10|+|0|9|CG|CGA\nchr1|20|-|16|4|CG|CGT\nchr1|15|+|0|20|CHH|CAT\n",
    "A.myCpG.txt": "chrBase|chr|base|strand|coverage|freqC|freqT\n"
    "chr1.20|chr1|20|F|20|80|20\nchr1.10|chr1|10|R|9|0|100\n",
    "A.bed": "".join(
        f"chr1|10|11|{name}|20|+|10|11|0|20|{percent}|0|0|0|0|0|0|0\n"
        for name, percent in (("m,CG,0", 80), ("h,CG,0", 5), ("21839", 0), ("m,CHH,0", 0), ("g", 0))
    ),
}


def calls(folder, name, text, **more):
    source = {"file": f"calls/{name}", "format": "methylation_calls", "regions": "r.bed", **more}
    return cells(write(folder, {f"calls/{name}": tabs(text), "r.bed": REGIONS}, methylation=source))


@pytest.mark.parametrize("name", CALLS)
def test_only_5mc_in_the_region_counts(name, tmp_path):
    assert calls(tmp_path, name, CALLS[name]) == {"R": "0.8 - -"}


def test_positions_that_could_count_from_0_or_1_are_asked_about(tmp_path):
    merged = CALLS["A.merged_CpG_evidence.cov"]
    with pytest.raises(OncoFusionError, match="counted_from"):
        calls(tmp_path, "A.cov", merged)
    assert calls(tmp_path, "A.cov", merged, counted_from=1) == {"R": "0.8 - -"}


def test_regions_with_any_line_ending_and_spaces_in_their_names(tmp_path):
    files = {
        "A.cov": tabs(CALLS["A.cov"]),
        "r.bed": tabs("chr1|10|20|Island 1\rchr1|20|30|Island 2\r"),
    }
    source = {"file": "A.cov", "format": "methylation_calls", "regions": "r.bed"}
    assert cells(write(tmp_path, files, m=source)) == {"Island 1": "0.8 - -", "Island 2": "0 - -"}


def test_empty_lines_in_a_vcf(tmp_path):
    text = vcf("A", f"5 C T {GENE} AD 98,2") + "\n  \n"
    assert of_a(write(tmp_path, {"mutation/A.vcf": text}))["G fraction"] == "0.02"
