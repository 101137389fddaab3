"""Each interface as its users call it: the commands, Dagster and the Python API."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import shapes
from harness import Given, Row, timed
from inputs import documents, kept
from measure import CURATE, QUICK, cost_of, curate

from curation_platform.api import open_home

FIRST_ASSETS = "raw_documents,token_counts,quality_signals"


def every_interface(given: Given, home: Path, shape: str):
    """On a finished home, which it changes."""
    results = open_home(home)
    document, url, snapshot = results.sql("select doc_id, url, snapshot from final_mix order by all limit 1").row(0)
    commands = {
        "run": ([], 10),
        "backfill": ([], 10),
        "status": ([], 2),
        "explain": ([document], 2),
        "sql": (["select stage, reason, count(*) from decisions group by all"], None),
        "select --dry-run": (["--keep", "0.2"], 5),
        "report": (["--output", given.scratch / "report.html"], 30),
        "run --keep 0.2": ([], None),
        "diff": ([], None),
        "mixes": ([], None),
        "policy": ([], None),
        "export": ([home.with_name(f"{home.name}-export")], None),
        "verify": ([], None),
        "gc --yes": ([], None),
        **({"remove": ([url], None)} if url else {}),
    }
    for name, (options, limit) in commands.items():
        idle = ", with nothing to do" * (name in ("run", "backfill"))
        yield curate(home, *name.split(), *options).row(f"{shape}: `{name}`{idle}", within_seconds=limit)
    calls = {
        "sql": partial(results.sql, "select count(*) from decisions"),
        "explain": partial(results.explain, document),
        "status": results.status,
    }
    for name, call in calls.items():
        yield Row(f"{shape}: Python's `{name}`", timed(call)[1], within_seconds=2)
    os.environ |= {"CURATE_HOME": str(home), "DAGSTER_HOME": str(home / "dagster")}
    chosen = "-m", "curation_platform.definitions", "--select", FIRST_ASSETS, "--partition", snapshot
    yield cost_of(sys.executable, "-m", "dagster", "asset", "materialize", *chosen).row(f"{shape}: a Dagster run")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until_the_ui_answers(home: Path) -> float:
    port, started = free_port(), time.perf_counter()
    command = *CURATE, "ui", "--home", home, "--port", port, "--mlflow-port", free_port()
    with subprocess.Popen(list(map(str, command)), stdout=sys.stderr) as ui:
        try:
            while ui.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/server_info"):
                    return time.perf_counter() - started
                time.sleep(0.2)
        finally:
            ui.send_signal(signal.SIGINT)
    raise RuntimeError("curate ui has ended")


def on_a_hundred(given: Given):
    """With the default settings and no target."""
    shapes.write_parts(documents(given).head(100), crawl := given.scratch / "crawl", "a.jsonl")
    home, shape = given.scratch / "home", "100 documents"
    yield curate(home, "run", "--help").row("`--help`", within_seconds=0.5)
    yield curate(given.scratch / "quick", "run", crawl, *QUICK).row(f"{shape}: the first run, with no models")
    yield curate(home, "run", crawl).row(f"{shape}: the first run")
    yield from every_interface(given, home, shape)
    yield Row(f"{shape}: `ui`, until it answers", until_the_ui_answers(home))
    for command in (["plan", "--gpu-hours", 1000, "--params", "1.4B"], ["log", "a", "--loss", 3], ["forget", "crawl"]):
        yield curate(home, *command).row(f"{shape}: `{command[0]}`")


def on_awkward_shapes(given: Given):
    """With no models, and no rules to thin the texts out."""
    every = {
        "30,000 in other languages": (shapes.other_languages, "a.jsonl", 1),
        "300,000 very short": (shapes.very_short, "a.jsonl", 1),
        "20 of 5 MB": (shapes.very_long, "a.jsonl", 1),
        "5,000 text files": (partial(shapes.ordinary, count=5000), "{}.txt", 5000),
        "5,000 JSON lines files": (partial(shapes.ordinary, count=10_000), "{}.jsonl", 5000),
        "100 snapshots": (partial(shapes.ordinary, count=10_000), "{}/a.jsonl", 100),
    }
    for at, (shape, (rows, name, parts)) in enumerate(every.items()):
        write = partial(shapes.write_parts, rows(documents(given)), name=name, parts=parts)
        crawl, home = kept(given, f"shape-{at}", write), given.scratch / f"home-{at}"
        yield curate(home, "run", crawl, *QUICK, "--rules", "none").row(f"{shape}: the first run")
        yield from every_interface(given, home, shape)
