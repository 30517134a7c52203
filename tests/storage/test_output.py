"""Output is replaced whole or not at all, and nothing unfinished stays behind."""

import errno
import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from oncofusion.errors import OncoFusionError
from oncofusion.storage.files import output_folder, write_atomically
from support.disks import fill, leftovers, small_disk
from support.helpers import ONCOFUSION, QUICK_PLAN
from support.loopback import wait_until

# Writes a second output over the first, and sends itself a signal before its nth rename.
AS_WITHOUT_NOHUP = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
INTERRUPTED_RUN = """
import itertools, os, sys
from pathlib import Path
from oncofusion.storage.files import output_folder

out, number, nth = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
renames = itertools.count()
sys.addaudithook(
    lambda event, _: event == "os.rename" and next(renames) == nth and os.kill(os.getpid(), number)
)
with output_folder(out, True) as staging:
    (staging / "model").mkdir()
    for name in ("model/weights", "report.html", "second.csv"):
        (staging / name).write_text("second")
"""


def write(out, edition, repeats=1):
    with output_folder(out, overwrite=True) as staging:
        (staging / "model").mkdir()
        for name in ("model/weights", "report.html", f"{edition}.csv"):
            (staging / name).write_text(edition * repeats)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_mount_point_that_fills_up_keeps_the_earlier_output(tmp_path):
    with small_disk(tmp_path / "out", 256) as out:
        (out / "lost+found").mkdir()
        write(out, "first")
        (out / "notes.txt").write_text("the user's own")
        before = contents(out)
        with pytest.raises(OncoFusionError, match=r"out could not be written.*No space"):
            write(out, "second", repeats=20_000)
        assert contents(out) == before
        assert not leftovers(tmp_path)
        write(out, "second")
        assert contents(out).keys() >= {"second.csv", "notes.txt"}
        assert not (out / "first.csv").exists()


def test_a_failed_write_names_its_file_and_leaves_nothing(tmp_path):
    with small_disk(tmp_path / "disk", 64) as disk:
        write_atomically(disk / "scored.csv", b"earlier")
        fill(disk)
        with pytest.raises(OSError) as raised:
            write_atomically(disk / "scored.csv", b"later")
        assert not leftovers(disk)
        assert raised.value.filename == str(disk / "scored.csv")
        assert (disk / "scored.csv").read_bytes() == b"earlier"


def test_a_rename_that_fails_at_any_point_keeps_the_earlier_output(tmp_path, monkeypatch):
    out = tmp_path / "out"
    write(out, "first")
    before = contents(out)
    rename = Path.rename
    for nth in itertools.count():
        renames = itertools.count()

        def failing(source, target, nth=nth, renames=renames):
            if next(renames) == nth:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", failing)
        try:
            write(out, "second")
            break
        except OncoFusionError:
            assert contents(out) == before
    assert nth > len(before)
    assert not leftovers(tmp_path)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_at_any_point_keeps_the_earlier_output(tmp_path, ending):
    out = tmp_path / "out"
    write(out, "first")
    before = contents(tmp_path)
    for nth in itertools.count():
        arguments = map(str, (out, int(ending), nth))
        done = subprocess.run(
            [sys.executable, "-c", AS_WITHOUT_NOHUP + INTERRUPTED_RUN, *arguments]
        )
        if done.returncode == 0:
            break
        assert done.returncode == -ending
        if ending == signal.SIGKILL:  # the next run tidies up, even one that is refused
            with pytest.raises(OncoFusionError, match="--overwrite"), output_folder(out, False):
                pass
        assert contents(tmp_path) == before
        assert not leftovers(tmp_path)
    assert nth > len(before)
    assert (out / "report.html").read_text() == "second"


def test_a_run_leaves_alone_another_run_and_the_callers_signals(tmp_path):
    def own(*_):
        pass

    original = signal.signal(signal.SIGHUP, own)
    before = signal.getsignal(signal.SIGTERM)
    try:
        with output_folder(tmp_path / "slow", False) as staging:
            (staging / "report.html").write_text("slow")
            write(tmp_path / "quick", "first")
            assert signal.getsignal(signal.SIGHUP) is own
        assert signal.getsignal(signal.SIGTERM) == before
    finally:
        signal.signal(signal.SIGHUP, original)
    assert (tmp_path / "slow/report.html").read_text() == "slow"


def test_a_terminated_simulation_leaves_no_predictions(consortium, tmp_path):
    (tmp_path / "plan.toml").write_text(f'models = ["logistic"]\n{QUICK_PLAN}')
    line = [ONCOFUSION, "simulate", consortium, "--plan", "plan.toml"]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        wait_until(lambda: any("predictions.csv" in files for *_, files in os.walk(tmp_path)))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not leftovers(tmp_path)
