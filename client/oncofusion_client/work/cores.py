"""Threads for local work. A training's operations are small, so each gets one core."""

import os
from concurrent.futures import ThreadPoolExecutor

from oncofusion.errors import OncoFusionError


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def core_pool(threads: int | None = None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads or core_count(), "core", initializer=use_one_core)


def use_one_core() -> None:
    import torch  # slow to import, and readers need only the count of cores

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def chosen_device(setting: str) -> str:
    import torch

    if setting == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if setting != "cpu" and int(setting.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise OncoFusionError(f"settings.toml asks for the device {setting!r}, which is not here.")
    return setting
