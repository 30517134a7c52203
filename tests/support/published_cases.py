"""Each published method, on data like its paper's."""

from pathlib import Path

import oncofusion
from oncofusion_sim.split import split_cohort
from support.published import published_site

TISSUE = {
    "acknowledge": ["restated_label", "two_labels"],
    "evaluation": {"dilution": True},
    "training": {"members": 3},
}
CASES = {
    "cancerseek": (
        [],
        ["cancerseek", "naive_bayes", "a1de", "a2de"],
        {"validation": "cross-validation"},
    ),
    "gastric": (
        ["gastric", "gastric external"],
        ["cdai"],
        {"validation": "cross-validation", "external_sites": ["gastric external"]},
    ),
    "motifs": (["cristiano motifs"], ["radmc"], {}),
    "radiomics": (["Huang2023"], ["radmc"], {}),
    "lung tissue": (["lung tissue"], ["earlysignal"], TISSUE),
    "colon tissue": (["colon"], ["earlysignal"], TISSUE),
}


def run_case(data: Path, case: str, scratch: Path, beside: tuple[str, ...] = ("oncofusion",)):
    tables, models, plan = CASES[case]
    sites = {name: published_site(data / "published", name, scratch / name) for name in tables}
    if len(sites) == 1:
        (scratch / "sites").mkdir()
        split_cohort(sites[tables[0]], scratch / "sites", None, 2, None, 0)
    source = sites if len(sites) > 1 else scratch / "sites" if sites else data / "cohorts" / case
    return oncofusion.simulate(source, models=[*models, *beside], **plan)
