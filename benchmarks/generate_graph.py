"""A seeded power-law host graph in Common Crawl's text layout, and a crawl with one short page on each host.

python benchmarks/generate_graph.py OUT --hosts 13900000 --edges 440000000
"""

import argparse
import io
from pathlib import Path

import numpy as np

PART = 10_000_000


def power_law_edges(hosts: int, edges: int, seed: int = 0):
    """In parts. Degrees have tails of exponent 3 out and 2.3 in, and hubs are scattered over the ids."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(hosts).astype(np.uint32)
    for first in range(0, edges, PART):
        size = min(PART, edges - first)
        yield tuple(ids[(hosts * rng.random(size) ** power).astype(np.uint32)] for power in (2, 4))


def main() -> None:
    import polars as pl  # The GPU benchmark takes its edges from this file, with no Polars.
    from isal import igzip

    def write(rows: pl.DataFrame, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.write_csv(text := io.BytesIO(), separator="\t", include_header=False)
        path.write_bytes(igzip.compress(text.getbuffer(), 1))

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--hosts", type=int, default=13_900_000)
    parser.add_argument("--edges", type=int, default=440_000_000)
    given = parser.parse_args()
    (given.out / "crawl").mkdir(parents=True)
    for part, first in enumerate(range(0, given.hosts, PART // 5)):
        ids = pl.DataFrame({"id": np.arange(first, min(first + PART // 5, given.hosts))})
        vertices = ids.with_columns(host=pl.format("example.site{}.www", "id"))
        write(vertices, given.out / f"graph/vertices/part-{part:05}.txt.gz")
        pages = ids.select(url=pl.format("https://site{}.example/", "id"), text=pl.format("Page {}.", "id"))
        pages.write_parquet(given.out / f"crawl/part-{part:05}.parquet")
    for part, (tails, heads) in enumerate(power_law_edges(given.hosts, given.edges)):
        edges = pl.DataFrame({"tail": tails, "head": heads}).sort("tail", "head")
        write(edges, given.out / f"graph/edges/part-{part:05}.txt.gz")


if __name__ == "__main__":
    main()
