"""The last release, built from git history."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

RELEASE = "b2ded8d"  # 0.1.0


def built_release(root):
    """The release's source, and an environment in which `oncofusion` runs its wheel."""
    repository = Path(__file__).resolve().parents[2]
    archive = subprocess.run(["git", "archive", RELEASE], cwd=repository, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks the commit {RELEASE}")
    source = root / "source"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(source, filter="data")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as files:
        files.extractall(root / "installed")
    compileall.compile_dir(root / "installed", quiet=1)
    path = {"PYTHONPATH": str(root / "installed")}
    return SimpleNamespace(source=source, path=path, env=os.environ | path)
