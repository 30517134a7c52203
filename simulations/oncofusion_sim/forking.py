"""The process that workers are forked from. It imports torch once, for all of them."""

import multiprocessing
import multiprocessing.forkserver
import os

# Otherwise glibc returns every round's buffers to the system, and faults them in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}


def worker_context() -> multiprocessing.context.ForkServerContext:
    """Starts that process, so that calling this early overlaps its imports with the caller's."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["oncofusion_sim.workers"])
    added = {name: value for name, value in _ALLOCATOR.items() if name not in os.environ}
    os.environ.update(added)
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        for name in added:
            del os.environ[name]
    return context
