"""The folder that `oncofusion.simulate` and `serve` pass patients' rows through."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from oncofusion_client.use.sources import scratch_folder

INTERRUPTED_CALLER = """
import os, sys
from oncofusion_client.use.sources import scratch_folder

with scratch_folder() as folder:
    (folder / "predictions.csv").touch()
    print(folder, flush=True)
    os.kill(os.getpid(), int(sys.argv[1]))
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_rows(ending):
    line = [sys.executable, "-c", INTERRUPTED_CALLER, str(int(ending))]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == -ending
    if ending == signal.SIGKILL:  # the next run tidies up
        with scratch_folder():
            pass
    assert not Path(done.stdout.strip()).exists()
