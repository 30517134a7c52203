"""A deployed three-site study of five rounds, against stock Flower training its folds in turn.

Ours runs from the last approval to the finished report. Flower only trains,
on inputs that are ready made. Both have TLS and node keys, and their processes already started.
"""

import json
import re
import tempfile
import time
import tomllib
from pathlib import Path

import torch
from safetensors.torch import save_file

from oncofusion.study.plan import Plan
from oncofusion_sim.simulate import simulate, site_folders
from oncofusion_sim.synthetic import write_consortium
from study import ready_made
from support.loopback import LoopbackConsortium, wait_until
from support.proxy import proxy_to
from support.stock import stock_flower

PLAN = 'models = ["oncofusion"]\ntraining = {rounds = 5, members = 2}\n'


def ours(root: Path, data: dict[str, Path], delay: float = 0) -> float:
    with (
        LoopbackConsortium(root / "ours", data) as consortium,
        proxy_to(consortium.port, delay) as slow,
    ):
        consortium.launch("coordinator")
        for site in data:
            consortium.launch(site, **({"HTTPS_PROXY": slow.url} if delay else {}))
        consortium.propose("timed", PLAN)
        consortium.approve("timed")
        started = time.perf_counter()
        wait_until(lambda: consortium.status("timed").get("state") == "finished")
        return time.perf_counter() - started


def stock(root: Path, data: dict[str, Path]) -> float:
    plan, here = Plan.model_validate(tomllib.loads(PLAN)), Path(__file__).resolve().parent
    for at, (origins, sites) in enumerate(
        ready_made(plan, data, simulate(data, plan, root).recipes)
    ):
        for site, tensors in sites.items():
            tables = {
                f"table{index}": table.contiguous()
                for index, table in enumerate(tensors.pop("tables"))
            }
            save_file(
                tensors | tables | {"origins": torch.tensor(origins)},
                root / f"{at // 2}-{at % 2}-{site}",
            )
    with stock_flower(root / "stock", [f'site="{site}"' for site in data]) as run:
        printed = run(here / "stock_training", f'folder="{root}" code="{here}"')
    return float(re.search(r"study seconds ([\d.]+)", printed)[1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_consortium(Path(scratch, "data"), 0)
        data = dict([*site_folders(Path(scratch, "data")).items()][:3])
        print(f"With 100 ms each way on every link: {ours(Path(scratch, 'far'), data, 0.1):.1f} s")
        own, theirs = ours(Path(scratch), data), stock(Path(scratch), data)
    figures = {"ratio": theirs / own, "oncofusion_seconds": own, "flower_seconds": theirs}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))
