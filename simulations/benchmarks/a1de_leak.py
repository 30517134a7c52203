"""Our A1DE on the CancerSEEK table as published, and with one detection limit per marker.

python simulations/benchmarks/a1de_leak.py SITES

Rows are pooled, and cuts may fall between any two values, as in the CancerA1DE paper. A study
cannot do either.
"""

import sys
from pathlib import Path

from support.pooled_a1de import figures

if __name__ == "__main__":
    for name, (auroc, sensitivity) in figures(Path(sys.argv[1])).items():
        print(f"{name}: AUROC {auroc:.3f}, sensitivity at 99% specificity {sensitivity:.2f}")
