"""Kill a random process 30 times during a study, and compare with an undisturbed study."""

import json
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from oncofusion_sim.synthetic import write_consortium
from support.loopback import LoopbackConsortium, wait_until

PLAN = "training = {rounds = 400, patience = 400, local_steps = 2, members = 3}"
KILLS = 30


def main(root: Path) -> None:
    write_consortium(root / "data", seed=0, scale=0.4)
    data = {folder.name: folder for folder in sorted(root.glob("data/*"))[:3]}
    rng, killed = random.Random(0), Counter()
    with LoopbackConsortium(root / "homes", data) as consortium:
        consortium.launch_all()
        consortium.propose("calm", PLAN)
        consortium.approve("calm")
        calm = consortium.results("calm")
        consortium.propose("rough", PLAN)
        consortium.approve("rough")
        witness = consortium.root / consortium.sites[0] / "audit.jsonl"
        while killed.total() < KILLS and consortium.status("rough")["state"] != "finished":
            size = witness.stat().st_size
            wait_until(lambda size=size: witness.stat().st_size > size + 1000)
            time.sleep(rng.uniform(0, 0.6))
            who = rng.choice(["coordinator", *consortium.sites])
            consortium.kill(who)
            consortium.launch(who)
            killed[who] += 1
        identical = consortium.results("rough") == calm
        for site in consortium.sites:
            consortium.site(site, "audit")
    print(json.dumps({"kills": killed, "identical": identical}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
