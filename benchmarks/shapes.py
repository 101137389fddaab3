"""Inputs of awkward shapes, made from the input's own text."""

from pathlib import Path

import numpy as np
import polars as pl

from curation_platform.clean.language import identify_languages


def _drawn(pieces: pl.Series, count: int, each: int) -> pl.DataFrame:
    """Documents of `each` random pieces, so that few are duplicates."""
    rows = pl.DataFrame({"text": pieces.gather(np.random.default_rng(0).integers(0, len(pieces), count * each))})
    rows = rows.group_by(number=pl.int_range(pl.len()) // each, maintain_order=True).agg(pl.col("text").str.join("\n"))
    return rows.select("text", url=pl.format("https://host{}.example/{}", pl.col("number") % 5000, "number"))


def _lines(texts: pl.Series, shortest: int = 40, longest: int = 600) -> pl.Series:
    lines = texts.str.split("\n").explode().unique(maintain_order=True)
    return lines.filter(lines.str.len_chars().is_between(shortest, longest))


def ordinary(documents: pl.DataFrame, count: int) -> pl.DataFrame:
    return _drawn(_lines(documents["text"]), count, 12)


def very_short(documents: pl.DataFrame, count: int = 300_000) -> pl.DataFrame:
    return _drawn(_lines(documents["text"], 30, 100), count, 2)


def very_long(documents: pl.DataFrame) -> pl.DataFrame:
    return _drawn(_lines(documents["text"]), 20, 25_000)


def other_languages(documents: pl.DataFrame) -> pl.DataFrame:
    """Up to three besides the commonest."""
    found = documents.hstack(identify_languages(documents["text"]))
    names = found["language"].value_counts().sort("count", "language", descending=True)["language"]
    names = names[1:4] if len(names) > 1 else names
    return pl.concat(_drawn(_lines(found.filter(language=name)["text"], 1), 10_000, 12) for name in names)


def write_parts(rows: pl.DataFrame, folder: Path, name: str, parts: int = 1) -> None:
    """`name` has `{}` for a part's number, and ends in .jsonl or .txt."""
    for at, part in enumerate(rows.iter_slices(-(-len(rows) // parts))):
        (path := folder / name.format(at)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(part["text"]) if name.endswith(".txt") else part.write_ndjson())
