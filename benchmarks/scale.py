"""Whole commands on large inputs: their memory, and how their time grows."""

import shutil
import subprocess
import sys

import numpy as np
import polars as pl
from generate import generated
from harness import HERE, Given
from inputs import json_lines
from measure import curate

from curation_platform.api import open_home

LIGHT = "--preset", "demo", "--set", "embeddings.static=true", "--rules", "none"
JOBS = {
    "Every stage": (10_580, ("--set", "scoring.models=transformer", "--set", "scoring.windows=1")),
    "No loss, influence or search": (100_000, ("--skip", "loss,influence,search")),
}


def big_file(given: Given):
    source, path = json_lines(given), given.scratch / "big.jsonl"
    with path.open("wb") as big:
        while big.tell() < 3e9:
            with source.open("rb") as part:
                shutil.copyfileobj(part, big)
    cost = curate(given.scratch / "home", "run", path, "--until", "raw_documents")
    said = f"{cost.cores:.1f} cores busy"
    yield cost.row("Ingest of one 3 GB file", within_gb=2, agreement=said, agrees=cost.cores > 1.5)


def hosts(given: Given):
    """From Common Crawl's text layout, with one short page on each host."""
    folder, home = given.scratch / "hosts", given.scratch / "home"
    subprocess.run([sys.executable, HERE / "generate_graph.py", folder], check=True)
    curate(home, "run", folder / "crawl", "--until", "raw_documents")
    cost = curate(home, "run", "--graph", folder / "graph", "--until", "host_centrality", "--set", "graph.sources=256")
    yield cost.row("Katz, PageRank and 256-source betweenness, 13.9M hosts and 440M links", within_gb=12)


def growth(given: Given):
    """Each corpus is one snapshot with 7% planted copies, and has a graph of its hosts with ten links each."""
    target = given.need("target")
    for name, (fewest, job) in JOBS.items():
        smaller = {}
        for count in (fewest, 10 * fewest):
            home, graph, hosts = given.scratch / str(count), given.scratch / f"{count}.csv", 1 + count // 20
            heads = (hosts * np.random.default_rng(0).random(10 * hosts) ** 3).astype(int)
            links = pl.DataFrame({"tail": np.repeat(np.arange(hosts), 10), "head": heads})
            links.select(pl.format("host{}.example", end) for end in links.columns).write_csv(graph)
            inputs = generated(given, count, copies=7), "--graph", graph, "--target", target
            cost = curate(home, "run", *inputs, *LIGHT, *job, cap_gb=8)
            left = open_home(home).sql("select count(*) from dedup_clusters where duplicate_of is null").item() / count
            found = {"agreement": f"{left:.1%} survive dedup", "agrees": left >= 0.9}
            yield cost.row(f"{name}, {count:,} generated documents", within_gb=8, **found, **smaller)
            smaller = {"within_seconds": 13 * cost.seconds}  # 1.3 times the time a document.
