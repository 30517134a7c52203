"""Threads for local work. A training's operations are small, so each gets one core."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

lazy import torch
lazy from threadpoolctl import threadpool_limits

from oncofusion.errors import OncoFusionError


def core_count() -> int:
    return os.process_cpu_count() or 1


class _CorePool(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:

        super().__init__(threads, "core", initializer=use_one_core)
        # Torch gives the latest count to each thread that has none yet, so settle this thread's.
        self._callers_threads = torch.get_num_threads()
        # NumPy's idle threads would spin on the cores that other trainings need.
        self._blas_limit = threadpool_limits(1, "blas")

    def __exit__(self, *error: Any) -> None:

        self.shutdown()
        torch.set_num_threads(self._callers_threads)
        self._blas_limit.restore_original_limits()


def core_pool(threads: int | None = None) -> ThreadPoolExecutor:
    """Used in a `with` block, it leaves no setting of torch or NumPy changed."""
    return _CorePool(threads or core_count())


def use_one_core() -> None:
    """Only for a thread or process of our own: it also turns subnormal floats into zeros."""

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def chosen_device(setting: str) -> str:

    if setting == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if setting != "cpu" and int(setting.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise OncoFusionError(f"settings.toml asks for the device {setting!r}, which is not here.")
    return setting
