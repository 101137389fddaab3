"""The cores and memory that this process may use. In a container, the system reports the host's."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def _limit(name: str) -> float:
    """`cpu.max` holds a quota and its period, and `memory.max` bytes. With no limit, either says max."""
    with suppress(OSError, ValueError):
        amount, *period = map(int, (_CGROUP / name).read_text().split())
        return amount / math.prod(period)
    return math.inf


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(visible, _limit("cpu.max")))


def total_memory() -> int:
    return int(min(psutil.virtual_memory().total, _limit("memory.max")))


def free_memory() -> int:
    return int(min(psutil.virtual_memory().available, _limit("memory.max")))
