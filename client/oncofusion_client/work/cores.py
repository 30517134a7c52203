"""Threads for local work. A training's operations are small, so each gets one core."""

import os
from concurrent.futures import ThreadPoolExecutor


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def core_pool(threads: int | None = None) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads or core_count(), "core", initializer=use_one_core)


def use_one_core() -> None:
    import torch  # slow to import, and readers need only the count of cores

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
