"""Reading a beta matrix of 450,000 probes by 500 samples, against default pandas.read_csv.

python simulations/benchmarks/read.py [--probes N] [--study]

With --study, three sites of that width then run the default plan.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from support.loopback import SCRIPTS

SAMPLES = 500
TIMED = """
import pathlib, sys, time
{}
folder, started = pathlib.Path(sys.argv[1]), time.perf_counter()
{}
print(time.perf_counter() - started, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
OURS = TIMED.format("from oncofusion_client.data.folder import read_cohort", "read_cohort(folder)")
PANDAS = TIMED.format("import pandas", "pandas.read_csv(folder / 'methylation.csv')")


def write_site(folder: Path, probes: int, samples: int, seed: int) -> None:
    """Synthetic: uniform noise to four decimals, with 200 probes a little higher in cancers."""
    folder.mkdir(parents=True)
    rng, ids = np.random.default_rng(seed), [f"S{index:03}" for index in range(samples)]
    cancer = np.arange(samples) % 2
    labels = "".join(f"{name},{label}\n" for name, label in zip(ids, cancer, strict=True))
    (folder / "samples.csv").write_text(f"sample_id,cancer\n{labels}")
    texts = np.array([f",0.{value:04}" for value in range(10_000)], "S7")
    with (folder / "methylation.csv").open("wb") as file:
        file.write(",".join(["probe", *ids]).encode() + b"\n")
        for probe in range(probes):
            values = rng.integers(2000, 7000, samples) + 2500 * cancer * (probe < 200)
            file.write(b"cg%08d%s\n" % (probe, texts[values].tobytes()))


def measure(script: str, folder: Path) -> tuple[float, float]:
    printed = subprocess.run(
        [sys.executable, "-c", script, folder], capture_output=True, check=True
    )
    seconds, kilobytes = map(float, printed.stdout.split())
    return round(seconds, 2), round(kilobytes * 1024 / 1e6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--probes", type=int, default=450_000)
    parser.add_argument("--study", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sites = Path(scratch, "sites")
        write_site(sites / "a", arguments.probes, SAMPLES, 0)
        (ours, memory), (theirs, their_memory) = (
            measure(script, sites / "a") for script in (OURS, PANDAS)
        )
        print(
            f"Peak MB: ours {memory}, pandas {their_memory}, allowed "
            f"{arguments.probes * SAMPLES * 8 / 1e6 + 500:.0f}"
        )
        if arguments.study:
            for seed, site in enumerate("bc", start=1):
                write_site(sites / site, arguments.probes, SAMPLES, seed)
            started = time.perf_counter()
            subprocess.run(
                [SCRIPTS / "oncofusion", "simulate", sites, "--out", f"{scratch}/run"], check=True
            )
            print(f"The study took {time.perf_counter() - started:.0f} s.")
    print(
        json.dumps(
            {"ratio": round(theirs / ours, 2), "oncofusion_seconds": ours, "pandas_seconds": theirs}
        )
    )
