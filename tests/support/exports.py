"""Small site folders, and the cells that are read from them."""

import numpy as np
import tomli_w

from oncofusion_client.data.folder import read_cohort

SAMPLES = "sample_id,cancer,collection_date\nA,1,2024-03-10\nB,0,2024-03-20\nC,0,2024-04-01\n"


def write(folder, files, **modalities):
    """`files` are text or bytes by name. Each keyword is a modality's source in site.toml."""
    for name, content in ({"samples.csv": SAMPLES} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    if modalities:
        (folder / "site.toml").write_text(tomli_w.dumps({"modalities": modalities}))
    return folder


def cells(folder, modality=None):
    """Each marker's cells for A, B and C, with `-` for a gap and `<?` for an unknown limit."""
    assays = read_cohort(folder).measurements.assays
    [assay] = [assays[modality]] if modality else assays.values()

    def text(value, side):
        number = "-" if np.isnan(value) else "?" if side and not value else f"{value:.5g}"
        return ["", ">", "<"][side] + number

    return {
        marker: " ".join(map(text, values, sides, strict=True))
        for marker, values, sides in zip(
            assay.markers, assay.values.T, assay.censoring.T, strict=True
        )
    }


def tabs(text):
    return text.replace("|", "\t")


def vcf(columns, *records, header=""):
    """Each record has POS, REF, ALT, INFO, and then FORMAT and the columns, apart by spaces."""
    lines = [
        "##fileformat=VCFv4.2",
        "##contig=<ID=chr1>",
        '##INFO=<ID=CSQ,Number=.,Type=String,Description="Format: Allele|Consequence|SYMBOL">',
        *filter(None, [header]),
        "\t".join(
            [
                "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO",
                *["FORMAT"] * bool(columns),
                *columns.split(),
            ]
        ),
    ]
    for record in records:
        position, ref, alt, *rest = record.split()
        lines.append("\t".join(["chr1", position, ".", ref, alt, ".", "PASS", *rest]))
    return "\n".join(lines) + "\n"
