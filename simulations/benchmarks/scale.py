"""Time, peak memory and bytes sent by a synthetic study of 10 rounds, as it grows."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from oncofusion_sim.split import split_cohort
from oncofusion_sim.synthetic import write_consortium
from support.loopback import SCRIPTS

PLAN = 'models = ["oncofusion"]\nsite_groups = 5\ntraining = {rounds = 10}\n'
SAMPLES_AT_SCALE_1 = 667  # of the first synthetic site


def measure(sites: int, samples: int, root: Path) -> str:
    write_consortium(root / "source", 0, samples / SAMPLES_AT_SCALE_1)
    (root / "sites").mkdir()
    split_cohort(root / "source/synthetic-a", root / "sites", None, sites, None, 0)
    (root / "plan.toml").write_text(PLAN)
    words = [SCRIPTS / "oncofusion", "simulate", "sites", "--plan", "plan.toml"]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(words, cwd=root, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak,
                sum(part.memory_full_info().pss for part in [process, *process.children(True)]),
            )
        time.sleep(0.5)
    seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit("The study failed.")
    sent = sum(
        json.loads(line)["bytes"]
        for path in root.glob("run/sites/*/audit.jsonl")
        for line in path.read_text().splitlines()
    )
    return (
        f"{seconds:.0f} s, {peak / 1e6:.0f} MB of memory, {sent / sites / 1e6:.0f} MB sent by "
        f"each site"
    )


if __name__ == "__main__":
    for sites, samples in ((3, 2000), (10, 2000), (30, 2000), (3, 200_000)):
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"{sites} sites, {samples} samples: {measure(sites, samples, Path(scratch))}",
                flush=True,
            )
