"""What the benchmarks share: their inputs, a row of the table, timers, and calls into the peers' environment.

A benchmark is a function that takes `Given` and yields `Row`s. `run.py` lists them.
"""

import hashlib
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CORES = len(os.sched_getaffinity(0))


class Skipped(Exception):
    """The benchmark needs something that this machine or this input lacks."""


@dataclass(frozen=True)
class Row:
    work: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    times: float | None = None  # The target, as a multiple of the peer's speed.
    within_seconds: float | None = None
    peak_gb: float | None = None
    within_gb: float | None = None
    agreement: str = ""
    agrees: bool = True

    @property
    def ratio(self) -> float | None:
        return self.peer_seconds and self.peer_seconds / self.seconds

    @property
    def met(self) -> bool:
        pairs = (self.times, self.ratio), (self.seconds, self.within_seconds), (self.peak_gb, self.within_gb)
        return all(low <= high for low, high in pairs if low is not None and high is not None)


@dataclass(frozen=True)
class Given:
    input: Path  # Anything that `curate run` reads.
    target: Path | None
    graph: Path | None
    links: Path | None  # Parquet with two columns of node numbers.
    truth: Path | None  # JSON lines with the url and the true main text of the input's WARC pages.
    peers: Path  # The peers' Python.
    kept: Path  # Inputs that were made from `input`, and the peers' answers. It outlasts the run.
    scratch: Path  # Empty, and removed after the benchmark.
    reuse_peers: bool

    def need(self, name: str) -> Path:
        if (path := getattr(self, name)) is None:
            raise Skipped(f"needs --{name}")
        return path

    def peer(self, function: str, *arguments: object):
        """Calls `module:function` of `peers/`. Arguments and result are JSON, so paths arrive as strings.

        With --reuse-peers, an earlier answer to the same call stands, though no file that it wrote in `scratch`.
        """
        call = json.dumps([function, *arguments], default=str)
        name = hashlib.sha256(call.replace(str(self.scratch), "").encode()).hexdigest()[:16]
        answer = self.kept / f"peer-{name}.json"
        if not (self.reuse_peers and answer.exists()):
            # The project is on the path for the models that both sides run.
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (HERE, HERE.parent)))}
            subprocess.run([self.peers, "-m", "peers", call, answer], check=True, stdout=sys.stderr, env=environment)
        return json.loads(answer.read_text())


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def best_of(tries: int, work):
    """The first try also loads libraries and starts workers."""
    return min((timed(work) for _ in range(tries)), key=lambda found: found[1])
