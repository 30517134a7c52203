"""Sequencing files, against counts made by plain text handling or by samtools."""

import gzip
from collections import Counter

import numpy as np
import pandas as pd
import py2bit
import pysam
import pytest
import tomli_w

from oncofusion.errors import OncoFusionError
from oncofusion_client.data.folder import read_cohort
from support.helpers import real_data

HEADER = (
    '##fileformat=VCFv4.2\n##contig=<ID=chr1,length=248956422>\n##FILTER=<ID=weak,Description="">\n'
    '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL">\n'
    '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tWBC\tPLASMA\n"
)


def read(folder, ids, **source):
    pd.DataFrame({"sample_id": ids, "cancer": 1}).to_csv(folder / "samples.csv", index=False)
    (folder / "site.toml").write_text(tomli_w.dumps({"modalities": {"m": source}}))
    cohort = read_cohort(folder)
    assay = cohort.measurements.assays["m"]
    return pd.DataFrame(assay.values, cohort.sample_ids, assay.markers).assign(
        **assay.quality
    ), assay


def given(name):
    return str(real_data(f"published/file-formats/{name}"))


def test_annotated_vcfs(tmp_path):
    records = [
        ("PASS", "T|missense_variant|KRAS", "100,0", "90,10"),
        ("PASS", "T|stop_gained|KRAS", "100,1", "96,4"),
        ("weak", "T|stop_gained|APC", "100,0", "50,50"),
        ("PASS", "T|stop_gained|DNMT3A", "95,5", "94,6"),
    ]
    lines = (
        f"chr1\t{at}\t.\tA\tT\t.\t{state}\tCSQ={gene}\tAD\t{white}\t{plasma}\n"
        for at, (state, gene, white, plasma) in enumerate(records, 1)
    )
    (tmp_path / "found.vcf").write_text(HEADER + "".join(lines))
    (tmp_path / "none.vcf").write_text(HEADER)
    rows, assay = read(tmp_path, ["found", "none", "unsequenced"], file="*.vcf", format="vcf")
    assert dict(rows.loc["found"]) == pytest.approx(
        {"KRAS fraction": 0.1, "KRAS consequence": 3, "burden": 2, "depth": 100}
    )
    np.testing.assert_array_equal(
        assay.columns(["APC fraction", "burden"])[0], [[0, 2], [0, 0], [np.nan] * 2]
    )
    assert assay.build == "GRCh38"
    with pytest.raises(OncoFusionError, match="builds differ"):
        read(tmp_path, ["found", "none"], file="*.vcf", format="vcf", build="GRCh37")


@pytest.mark.parametrize("caller", ["mutect", "varscan", "muse", "strelka"])
def test_real_vcfs(caller, tmp_path):
    path, found = given(f"test_{caller}.vcf"), []
    with pysam.BGZFile(path) as file:
        lines = [line.split("\t") for line in file.read().decode().splitlines() if line[:2] != "##"]
    for row in (
        pd.DataFrame(lines[1:], columns=lines[0]).query("FILTER == 'PASS'").to_dict("records")
    ):
        for at, alt in enumerate(row["ALT"].split(","), 1):
            support = []
            for column in ("TUMOR", "NORMAL"):
                call = {
                    key: text.split(",")
                    for key, text in zip(
                        row["FORMAT"].split(":"), row[column].split(":"), strict=True
                    )
                }
                if "TIR" in call:
                    counts = {0: int(call["TAR"][0]), 1: int(call["TIR"][0])}
                elif caller == "strelka":
                    counts = {base: int(call[f"{base}U"][0]) for base in "ACGT"}
                else:
                    counts = dict(enumerate(map(int, call.get("RD", []) + call["AD"])))
                reads = counts.get(alt, counts.get(at, 0))
                support += [reads, reads / max(1, sum(counts.values()))]
            if support[0] and not (support[2] >= 2 and support[3] >= support[1] / 10):
                found.append((f"c{row['#CHROM']}", support[1]))
    contigs = [*range(1, 23), "X", "Y"]
    (tmp_path / "genes.bed").write_text(
        "".join(f"chr{name}\t0\t300000000\tc{name}\n" for name in contigs)
    )
    rows, _ = read(tmp_path, [f"test_{caller}"], file=path, format="vcf", regions="genes.bed")
    found = [item for item in found if f"{item[0]} fraction" in rows]
    assert rows.burden.item() == len(found) > 0
    for name in contigs:
        highest = max((fraction for gene, fraction in found if gene == f"c{name}"), default=0)
        assert rows[f"c{name} fraction"].item() == pytest.approx(highest)


def test_a_real_maf(tmp_path):
    ids = pd.read_csv(given("tcga_laml_annot.tsv"), sep="\t").Tumor_Sample_Barcode
    source = {"file": given("tcga_laml.maf.gz"), "format": "maf", "value": "i_TumorVAF_WU"}
    with pytest.raises(OncoFusionError, match="percent"):
        read(tmp_path, ids, **source)
    with pytest.raises(OncoFusionError, match="Were they sequenced"):
        read(tmp_path, ids, **source, scale="percent")
    rows, assay = read(tmp_path, ids, **source, scale="percent", sequenced="all")
    calls = pd.read_csv(source["file"], sep="\t")
    place = ["Chromosome", "Start_Position", "Reference_Allele", "Tumor_Seq_Allele2"]
    calls = calls.query("i_TumorVAF_WU != 0").drop_duplicates(["Tumor_Sample_Barcode", *place])
    assert dict(rows.burden) == dict.fromkeys(ids, 0) | Counter(calls.Tumor_Sample_Barcode)
    highest = (
        calls.query("Hugo_Symbol == 'IDH1'").groupby("Tumor_Sample_Barcode").i_TumorVAF_WU.max()
    )
    np.testing.assert_allclose(
        rows["IDH1 fraction"], highest.reindex(rows.index, fill_value=0) / 100, rtol=1e-6
    )
    assert assay.build == "GRCh37"


def test_bismark_and_bed_methyl(tmp_path):
    path = given("test_data.fastq_bismark.bismark.cov.gz")
    calls = pd.read_csv(path, sep="\t", names=["contig", "at", "end", "percent", "yes", "no"])
    (tmp_path / "regions.bed").write_text(
        "1\t910855\t910867\tedge\nchr1\t0\t99000000\twide\n2\t0\t9\tbare\n"
    )
    source = {"format": "methylation_calls", "regions": "regions.bed"}
    rows, _ = read(tmp_path, ["test_data"], file=path, **source)
    for name, last in (("edge", 910867), ("wide", 99000000)):
        inside = calls[
            (calls.contig == "chr1") & calls["at"].between(910856 * (name == "edge"), last)
        ]
        assert rows[name].item() == pytest.approx(inside.yes.sum() / (inside.yes + inside.no).sum())
    assert np.isnan(rows.bare.item()) and rows.coverage.item() >= 1

    lines = (
        f"{row.contig}\t{row.at - 1}\t{row.at}\t{code}\t1\t+\t0\t0\t255,0,0\t{row.yes + row.no} "
        f"{percent} 0\n"
        for row in calls.itertuples()
        for code, percent in (("m", row.percent), ("h", 0))
    )
    (tmp_path / "test_data.bedmethyl").write_text("".join(lines))
    pd.testing.assert_frame_equal(
        read(tmp_path, ["test_data"], file="*.bedmethyl", **source)[0], rows
    )


def motifs(fragments, sequence_of, length):
    flip, counts = str.maketrans("ACGT", "TGCA"), Counter()
    for contig, start, end in fragments:
        if 20 <= end - start <= 1000:
            bases = sequence_of(contig, start, end)
            counts.update(
                motif
                for motif in (bases[:length], bases[::-1][:length].translate(flip))
                if "N" not in motif
            )
    return {motif: count / counts.total() for motif, count in counts.items()}


def samtools_fragments(path, fasta):
    lines = pysam.view("-f", "3", "-F", "3852", "-q", "30", "-T", str(fasta), path).splitlines()
    reads = [line.split("\t", 9) for line in lines]
    mates = Counter(cells[0] for cells in reads)
    forward = [cells for cells in reads if mates[cells[0]] == 2 and int(cells[1]) & 48 == 32]
    return [(cells[2], int(cells[3]) - 1, int(cells[3]) - 1 + int(cells[8])) for cells in forward]


def test_a_real_cram_and_a_bam_that_its_reference_does_not_fit(tmp_path):
    source = {"format": "end_motifs", "reference": given("hg19.chr1.10Mb.2bit"), "lengths": [4, 6]}
    rows, _ = read(tmp_path, ["hg19"], file=given("hg19.chr1.6Mb.cram"), **source)
    genome = py2bit.open(source["reference"])
    (tmp_path / "ref.fa").write_text(f">chr1\n{genome.sequence('chr1')}\n")
    fragments = samtools_fragments(given("hg19.chr1.6Mb.cram"), tmp_path / "ref.fa")
    assert rows.depth.item() == pytest.approx(len(fragments), rel=1e-3)
    for length in (4, 6):
        expected = motifs(fragments, genome.sequence, length)
        np.testing.assert_allclose(rows[list(expected)].iloc[0], list(expected.values()), atol=3e-5)
    with pytest.raises(OncoFusionError, match="chromosome 12 that the reference lacks"):
        read(tmp_path, ["12"], file=given("12.3444.b37.bam"), **source)


def test_a_real_bam_and_fragment_file_on_a_made_up_reference(tmp_path):
    bases = "N" * 34_400_000 + "".join(np.random.default_rng(0).choice(list("ACGT"), 100_000))
    (tmp_path / "ref.fa").write_text(f">chr12\n{bases}\n")
    (tmp_path / "part.bed").write_text("12\t34443000\t34444000\n")
    with gzip.open(given("12.3444.b37.frag.gz"), "rt") as file:
        listed = [
            (cells[0], int(cells[1]), int(cells[2]))
            for cells in map(str.split, file)
            if int(cells[3]) >= 30
        ]
    aligned = samtools_fragments(given("12.3444.b37.bam"), tmp_path / "ref.fa")
    for name, fragments, more in (
        ("12.3444.b37.frag.gz", listed, {}),
        (
            "12.3444.b37.frag.gz",
            [item for item in listed if item[1] < 34444000],
            {"regions": "part.bed"},
        ),
        ("12.3444.b37.bam", aligned, {}),
    ):
        rows, _ = read(
            tmp_path, ["12"], file=given(name), format="end_motifs", reference="ref.fa", **more
        )
        found = rows.drop(columns="depth").iloc[0]
        assert dict(found[found > 0]) == pytest.approx(
            motifs(fragments, lambda _, start, end: bases[start:end], 4)
        )
