"""What runs tasks, and the worker processes on this machine.

Each worker computes on one thread. Sums then add up in one order, so the number of workers changes no
result. This module imports no numerical library, since the limits must be set before one loads.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from multiprocessing.sharedctypes import Synchronized
from typing import NamedTuple, Protocol

import psutil

from curation_platform.collector import collect_less
from curation_platform.engine.machine import cores, total_memory
from curation_platform.errors import CurationError, TransientError

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "FASTOKENS_BPE_THREADS",
)
# By default glibc returns each large tensor's pages to the kernel and faults them in again for the next
# batch, which more than doubles the time that a small model takes. It reads these when a process starts.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
WORKER_ENVIRONMENT = _KEEP_FREED_MEMORY | dict.fromkeys(_THREAD_LIMITS, "1")
WORKER_BYTES = 2 << 30
WORKERS_A_GPU = 2  # Enough to keep it busy.
_GROWN_BYTES = 3 * WORKER_BYTES // 4


class Needs(NamedTuple):
    """What a cluster must reserve for a worker."""

    gpu: bool = False
    memory: int = WORKER_BYTES

    def __str__(self) -> str:
        return "a GPU" if self.gpu else f"a CPU and {self.memory / 2**30:.1f} GiB of memory"


USUAL = Needs()


class Pool(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def here(self) -> LocalPool:
        """The workers on this machine, which see its files."""

    def run[T](self, calls: Sequence[Callable[[], T]], needs: Needs = USUAL) -> Iterator[tuple[int, T]]:
        """Each call's index and result, as they finish. The first failure stops the rest."""

    def shed_memory(self) -> None: ...

    def stop(self) -> None: ...


def default_workers() -> int:
    """One a core, as far as memory allows."""
    return max(1, min(cores(), total_memory() // WORKER_BYTES))


class LocalPool:
    def __init__(self, workers: int, gpus: int = 0) -> None:
        """The workers are dealt out over `gpus` CUDA devices, and each sees only its own."""
        self.workers, self._gpus = workers, gpus
        self._executor: ProcessPoolExecutor | None = None

    @property
    def here(self) -> LocalPool:
        return self

    def run[T](self, calls: Sequence[Callable[[], T]], needs: Needs = USUAL) -> Iterator[tuple[int, T]]:
        if calls and self._executor is None:
            os.environ.update(_KEEP_FREED_MEMORY)
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(self.workers, context, _start_worker, (context.Value("i"), self._gpus))
        futures: dict[Future[T], int] = {}
        try:
            futures = {self._executor.submit(call): at for at, call in enumerate(calls)} if self._executor else {}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BaseException as error:
            # Workers take seconds to start, so idle ones outlive a fault in the user's input.
            if not (isinstance(error, CurationError) and all(one.done() or one.cancel() for one in futures)):
                self.stop()
            if isinstance(error, BrokenProcessPool):
                raise TransientError(
                    "a worker died, most likely out of memory; finished shards are kept, so run again "
                    "with a lower --set workers=N"
                ) from error
            raise

    def shed_memory(self) -> None:
        """Replace the workers if one has grown large. A process keeps much of what its earlier models freed."""
        processes = self._executor._processes if self._executor else {}
        with suppress(psutil.Error):
            # The libraries' code is shared, and a CUDA build's is large.
            sizes = (psutil.Process(pid).memory_info() for pid in processes)
            if any(size.rss - getattr(size, "shared", 0) > _GROWN_BYTES for size in sizes):
                self.stop()

    def stop(self) -> None:
        if self._executor is not None:
            for process in self._executor._processes.values():
                process.kill()
            self._executor.shutdown(cancel_futures=True)
            self._executor = None


_pool_of = cache(LocalPool)


def shared_pool(workers: int, gpus: int = 0) -> LocalPool:
    """Workers outlive a stage, so that libraries and models load once."""
    return _pool_of(workers, gpus)


def _start_worker(started: Synchronized[int], gpus: int) -> None:
    if gpus > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        with started.get_lock():
            os.environ["CUDA_VISIBLE_DEVICES"] = visible[started.value % gpus]
            started.value += 1
    os.environ.update(WORKER_ENVIRONMENT)
    collect_less()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The driver decides what Ctrl-C stops.
    threading.Thread(target=_exit_with_driver, daemon=True).start()


def _exit_with_driver() -> None:
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
