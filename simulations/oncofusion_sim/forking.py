"""The process that workers are forked from. It imports torch once, for all of them."""

import multiprocessing
import multiprocessing.forkserver
import os


def worker_context() -> multiprocessing.context.ForkServerContext:
    """Starts that process, so that calling this early overlaps its imports with the caller's."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["oncofusion_sim.workers"])
    # Otherwise glibc returns every round's buffers to the system, and faults them in again.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**28))
    multiprocessing.forkserver.ensure_running()
    return context
