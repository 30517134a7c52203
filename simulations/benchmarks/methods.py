"""The published methods beside OncoFusion, each on data like its paper's.

python simulations/benchmarks/methods.py DATA [CASE ...]
"""

import sys
import tempfile
from pathlib import Path

import oncofusion
from oncofusion_sim.split import split_cohort
from published import published_site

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


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            models = run_case(Path(sys.argv[1]), case, Path(folder)).results.models
        for name, model in models.items():
            pooled = (model.external or model).pooled
            shown = {
                key: round(pooled[key].value, 3)
                for key in ("auroc", "curve_sensitivity_99", "origin_top1")
                if pooled[key]
            }
            diluted = {key: round(figure.value, 2) for key, figure in model.scenarios.items()}
            print(case, name, shown, *([diluted, model.limit_of_detection] if diluted else []))
