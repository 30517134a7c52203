"""What the curious coordinator of tests/disclosure reads, today and from release 0.1.0.

python simulations/benchmarks/curious.py SITES [SITES ...]

A synthetic sparse mutation panel is always added. Half of each site's patients take part.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from disclosure import membership_probes as membership
from disclosure import reading_probes as reading
from disclosure.recording import Recording, record
from disclosure.trials import Trial, with_half
from support.consortia import write_sparse_panel
from support.release import built_release

PLAN = {"training": {"rounds": 4}}  # no probe reads a later round


def figures(recording: Recording, trial: Trial) -> dict[str, float]:
    scores = reading.single_scores(recording)
    errors = reading.score_errors(scores, recording, trial)
    sketches = membership.from_sketches(recording, trial).values()
    return {
        "values": len(reading.true_values(reading.lone_values(recording), trial)),
        "scores with a site": sum(bool(claim.site) for claim in scores),
        "median error of a score": np.median(errors) if len(errors) else np.nan,
        "AUC from sketches": max(membership.mean_auc(trial, own) for own in sketches),
    }


def from_totals(recording: Recording, trial: Trial) -> dict[str, float]:
    """The probe knows only today's gradients."""
    return {
        "AUC from totals": membership.mean_auc(trial, membership.from_totals(recording, trial)),
        "AUC at approval": membership.told_at_approval(trial),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=Path, nargs="*")
    table = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        release = built_release(root)
        write_sparse_panel(root / "sparse", np.random.default_rng(0), (600, 480, 400, 320))
        for sites in [*parser.parse_args().sites, root / "sparse"]:
            trial = with_half(sites, root / "trials" / sites.name)
            table[sites.name, "0.1.0"] = figures(record(trial, PLAN, release), trial)
            today = record(trial, PLAN)
            table[sites.name, "today"] = figures(today, trial) | from_totals(today, trial)
    print(pd.DataFrame(table).T.to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
