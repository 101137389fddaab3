"""The commands that inspect a home, on one of a million documents.

The documents are short, and eight cheap signals stand in for the neural ones, so that the home takes minutes to make.
"""

from pathlib import Path

import numpy as np
import polars as pl
from generate import sentences_of
from harness import Given
from measure import QUICK, curate

SIGNALS = "abdefghi"
DOCUMENTS_A_SNAPSHOT = 250_000


def make_home(given: Given, home: Path, count: int) -> None:
    sentences, random = pl.Series(sentences_of(given)).explode(), np.random.default_rng(0)
    folder = home.with_name(f"{home.name}-input")
    for start in range(0, count, DOCUMENTS_A_SNAPSHOT):
        numbers = np.arange(start, min(start + DOCUMENTS_A_SNAPSHOT, count))
        rows = pl.DataFrame(
            {f"s{n}": sentences.gather(random.integers(0, len(sentences), len(numbers))) for n in "012"}
        )
        rows = rows.select(text=pl.concat_str(pl.all(), separator=" "), number=numbers).select(
            text=pl.when(pl.col("number") % 20 == 1).then(pl.col("text").shift()).otherwise("text"),
            url=pl.format("https://host{}.example/{}", pl.col("number") % 50_000, "number"),
        )
        rows.write_parquet(folder / f"crawl/{start // DOCUMENTS_A_SNAPSHOT}/a.parquet", mkdir=True)
    code = "".join(f"def count_{n}(rows): return rows['text'].str.count_matches('{n}')\n" for n in SIGNALS)
    (folder / "signals.py").write_text(code)
    (folder / "policy.toml").write_text("weights = {count_a = 1, count_b = 1}")
    signals = ",".join(f"{folder}/signals.py:count_{n}" for n in SIGNALS)
    job = "--signal", signals, "--policy", folder / "policy.toml", *QUICK, "--rules", "none"
    curate(home, "run", folder / "crawl", *job)


def on_a_million(given: Given):
    make_home(given, home := given.scratch / "home", 1_000_000)
    page = home / "report.html"
    commands = {
        "explain": (["https://host21.example/50021"], 2),
        "status": ([], 2),
        "select": (["--dry-run", "--keep", "0.2"], 5),
        "run": ([], 10),
    }
    for name, (options, limit) in commands.items():
        work = {"select": "`select --dry-run`", "run": "`run`, with nothing to do"}.get(name, f"`{name}`")
        yield curate(home, name, *options).row(f"{work}, on 1,000,000 documents", within_seconds=limit)
    cost, size = curate(home, "report", "--output", page), page.stat().st_size / 1e6
    yield cost.row("`report`, on 1,000,000 documents", within_seconds=30, agreement=f"{size:.1f} MB", agrees=size < 10)
