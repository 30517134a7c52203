"""Genes from a methylation array's manifest."""

import pytest

from oncofusion.errors import OncoFusionError
from oncofusion_server.report.manifest import read_manifest

ILLUMINA = """Illumina, Inc.,,
[Heading],,
Descriptor File Name,synthetic.bpm,
[Assay],,
IlmnID,Name,UCSC_RefGene_Name
cg01,cg01,SEPT9;SEPT9;SHOX2
cg02,cg02,
[Controls]
27630314,STAINING
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_probe_gets_its_distinct_genes(encoding, newline, tmp_path):
    path = tmp_path / "manifest.csv"
    path.write_text(ILLUMINA, encoding, newline=newline)
    assert read_manifest(path) == {"cg01": "SEPT9, SHOX2"}


def test_another_table_is_refused(tmp_path):
    path = tmp_path / "manifest.csv"
    path.write_text("probe,gene\ncg01,SEPT9\n")
    with pytest.raises(OncoFusionError, match=r"manifest\.csv: no header"):
        read_manifest(path)
