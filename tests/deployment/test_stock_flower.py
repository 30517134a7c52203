"""The same two apps, under `flwr run`."""

import threading
from pathlib import Path

from deployment.support import SHORT_PLAN
from loopback import LoopbackConsortium
from stock import stock_flower

APP = Path(__file__).parents[2] / "deploy/flower"


def test_a_short_study_on_stock_supernodes(marked_data, tmp_path):
    consortium = LoopbackConsortium(tmp_path, {name: marked_data / name for name in "ab"})
    consortium.propose("short", SHORT_PLAN)
    threading.Thread(target=consortium.approve, args=["short"], daemon=True).start()
    with stock_flower(tmp_path / "flower", [f'home="{tmp_path / name}"' for name in "ab"]) as run:
        printed = run(APP, f'home="{tmp_path / "coordinator"}" study="short"')
    assert consortium.status("short").get("state") == "finished", printed
    assert consortium.results("short")["models"]["logistic"]["pooled"]["auroc"]["value"] > 0.6
