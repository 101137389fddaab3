"""The default cleaning rules: their speed, what they drop, and whether line breaks change their verdicts."""

import re
import textwrap

import polars as pl
from harness import Given, Row, best_of
from inputs import documents

from curation_platform.clean.rules import CleanSettings, apply_rules
from curation_platform.clean.signals import compute_signals

LAYOUTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: re.sub(r"\n+", "\n\n", text),
    "breaks as spaces": lambda text: " ".join(text.split()),
    "breaks deleted": lambda text: text.replace("\n", ""),
    "wrapped at 72": lambda text: textwrap.fill(text, 72, break_long_words=False, break_on_hyphens=False),
}


def compute_verdicts(texts) -> pl.Series:
    signals = compute_signals(texts).with_columns(kind=pl.lit("web"), blocked=False, allowed=True)
    return apply_rules(signals, CleanSettings())["passed"]


def measure_default_rules(given: Given):
    texts = documents(given)["text"]
    passed, seconds = best_of(2, lambda: compute_verdicts(texts))
    sizes = texts.str.len_bytes().cast(pl.Int64)
    agreements = {name: (compute_verdicts(map(reformat, texts)) == passed).mean() for name, reformat in LAYOUTS.items()}
    description = (
        f"Drops {1 - passed.mean():.1%} of documents and {sizes.filter(~passed).sum() / sizes.sum():.1%} of bytes. "
        f"Equal verdicts: {', '.join(f'{name} {share:.2%}' for name, share in agreements.items())}"
    )
    work = f"Language, signals and default rules, {len(texts):,} documents, {sizes.sum() / 1e6:.0f} MB"
    yield Row(work, seconds, agreement=description, agrees=min(agreements.values()) >= 0.97)
