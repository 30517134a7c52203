"""A round with 3 sites and at least 1 MB of weights each way, against stock Flower's.

Both use TLS and node keys. Stock Flower only echoes. Our round also takes a training step, masks
the update, and writes the journal, audit log and checkpoint.
"""

import json
import re
import statistics
import tempfile
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import psutil

from oncofusion_sim.synthetic import write_consortium
from support.loopback import LoopbackConsortium
from support.stock import stock_flower

PLAN = """
models = ["oncofusion"]
training = {rounds = 30, patience = 30, local_steps = 1, members = 2, aggregation = "fedavg"}
network = {width = 52}
"""


def ours(root: Path) -> dict[str, float]:
    write_consortium(root / "data", seed=0, scale=0.4)
    data = {folder.name: folder for folder in sorted(root.glob("data/*"))[:3]}
    with LoopbackConsortium(root / "ours", data) as consortium:
        consortium.launch_all()
        consortium.propose("timed", PLAN)
        consortium.approve("timed")
        consortium.results("timed")
        site = consortium.sites[0]
        idle = psutil.Process(consortium.processes[site].pid).cpu_percent(interval=30)
        rounds = [entry for entry in consortium.audit(site) if "round" in entry]
    times = [datetime.fromisoformat(entry["time"]).timestamp() for entry in rounds]
    return {
        "oncofusion_seconds": statistics.median(end - start for start, end in pairwise(times)),
        "megabytes": min(entry["bytes"] for entry in rounds) / 1e6,
        "idle_percent_of_a_core": idle,
    }


def stock(root: Path) -> float:
    with stock_flower(root / "stock", ["unused=0"] * 3) as run:
        printed = run(Path(__file__).resolve().with_name("stock_echo"), "rounds=6")
    return statistics.median(map(float, re.findall(r"round seconds ([\d.]+)", printed)[1:]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = ours(Path(scratch)) | {"flower_seconds": stock(Path(scratch))}
    ratio = figures["flower_seconds"] / figures["oncofusion_seconds"]
    print(
        json.dumps({name: round(value, 3) for name, value in {"ratio": ratio, **figures}.items()})
    )
