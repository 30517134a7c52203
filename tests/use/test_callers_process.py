"""The Python API leaves its caller's settings as they were."""

import subprocess
import sys

SCRIPT = """
import os, sys, threading
import numpy as np, torch, sklearn
import oncofusion

classifier, simulate = oncofusion.OncoFusionClassifier(rounds=2), oncofusion.simulate

def settings():
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    return torch.get_num_threads(), later, sys.float_info.min / 2 > 0, dict(os.environ)

torch.set_num_threads(3)
before = settings()
table = np.random.default_rng(0).normal(size=(60, 3))
classifier.fit(table, np.arange(60) % 2).predict(table)
simulate(describe_only=True)
assert settings() == before
"""


def test_threads_floats_and_the_environment():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
