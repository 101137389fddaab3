"""Time a whole command, with the peak of its processes' summed resident memory."""

import math
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil
from harness import Row

CURATE = [sys.executable, "-m", "curation_platform"]
QUICK = "--skip", "embeddings,loss"  # The models' cost a document is bounded, and has benchmarks of its own.


class Cost(NamedTuple):
    seconds: float
    peak_gb: float
    cores: float

    def row(self, work: str, **more) -> Row:
        return Row(work, self.seconds, peak_gb=self.peak_gb, **more)


def cost_of(*command: object, cap_gb: float = math.inf) -> Cost:
    """A command that passes the cap is killed."""
    started, peak = time.perf_counter(), 0
    busy: dict[int, float] = {}
    process = psutil.Popen(list(map(str, command)), stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family))
            busy |= {one.pid: sum(one.cpu_times()[:2]) for one in family}
        if peak > cap_gb * 1e9:
            process.kill()
            raise MemoryError(f"{peak / 1e9:.2f} GB is over the cap")
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    seconds = time.perf_counter() - started
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(seconds, peak / 1e9, sum(busy.values()) / seconds)


def curate(home: object, *command: object, cap_gb: float = math.inf) -> Cost:
    return cost_of(*CURATE, *command, "--home", home, cap_gb=cap_gb)
