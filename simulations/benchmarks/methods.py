"""The published methods beside OncoFusion, each on data like its paper's.

python simulations/benchmarks/methods.py DATA [CASE ...]
"""

import sys
import tempfile
from pathlib import Path

from support.published_cases import CASES, run_case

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
