"""Real, small file systems. A test that needs one is skipped where none can be mounted."""

import errno
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

PAGE = os.sysconf("SC_PAGE_SIZE")  # what the smallest file takes on such a disk


@contextmanager
def small_disk(folder, kilobytes):
    folder.mkdir(parents=True, exist_ok=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def make_read_only(disk):
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)


def fill(disk, pages_left=0):
    with (disk / "ballast").open("ab", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(2**20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        ballast.truncate(max(0, ballast.tell() - pages_left * PAGE))


def make_room(disk):
    (disk / "ballast").unlink()


def leftovers(folder):
    """Hidden files and folders, other than locks and the marks that are meant to stay."""
    kept = (".oncofusion-output", ".purged")
    return [path for path in folder.rglob(".*") if path.suffix != ".lock" and path.name not in kept]
