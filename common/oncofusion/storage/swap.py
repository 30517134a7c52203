"""Putting new output in place of an earlier run's: all of it, or none.

The folder itself cannot be replaced, as it may be a mount point or hold the user's own files. So
its entries are renamed one by one, which takes no room on the disk. The names of the folders that
they pass through say how far a swap has come, so that the next run can undo one that was killed.
"""

import json
import shutil
from pathlib import Path

from oncofusion.storage.locks import holding

OUTPUT_MARK = ".oncofusion-output"  # lists what a run wrote
_SWAP = ".oncofusion-swap"
_EARLIER = "earlier"
_WAITING = "waiting"  # the new output, while the earlier one moves out
_ARRIVING = "arriving"  # the new output, while it moves in


def mark_output(folder: Path) -> None:
    names = sorted(entry.name for entry in folder.iterdir() if entry.name != OUTPUT_MARK)
    (folder / OUTPUT_MARK).write_text(json.dumps(names))


def swap_in(new: Path, target: Path) -> None:
    """`new` is marked, and on the file system of `target`. The user's own files there stay."""
    swap = target / _SWAP
    with holding(target):
        _settle(target)
        names = [*_marked(new), OUTPUT_MARK]  # the mark's arrival completes the swap
        replaced = {*_marked(target), *names}
        try:
            (swap / _EARLIER).mkdir(parents=True)
            swap.chmod(0o700)
            new.rename(swap / _WAITING)
            for entry in list(target.iterdir()):
                if entry.name in replaced:
                    entry.rename(swap / _EARLIER / entry.name)
            (swap / _WAITING).rename(swap / _ARRIVING)
            for name in names:
                (swap / _ARRIVING / name).rename(target / name)
        finally:
            _settle(target)


def undo_killed_swap(target: Path) -> None:
    if (target / _SWAP).exists():
        with holding(target):
            _settle(target)


def _settle(target: Path) -> None:
    """Undo a swap unless it is complete, and delete the output that has lost its place."""
    swap = target / _SWAP
    if (swap / _ARRIVING / OUTPUT_MARK).exists():
        for name in _marked(swap / _ARRIVING):
            if (target / name).exists():
                (target / name).rename(swap / _ARRIVING / name)
        (swap / _ARRIVING).rename(swap / _WAITING)
    if (swap / _WAITING).exists():
        for entry in list((swap / _EARLIER).glob("*")):
            entry.rename(target / entry.name)
    if swap.exists():
        shutil.rmtree(swap)


def _marked(folder: Path) -> list[str]:
    """Empty if the mark is missing or damaged, since a file of the user's must never be taken."""
    try:
        names = json.loads((folder / OUTPUT_MARK).read_bytes())
    except FileNotFoundError, ValueError:
        return []
    return [str(name) for name in names] if isinstance(names, list) else []
