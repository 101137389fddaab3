"""Reading and cleaning on one core, beside datatrove and Polars."""

import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean

import polars as pl
from harness import Given, Row, Skipped, best_of
from inputs import documents, json_lines, kept
from shapes import very_short
from stages import Run

from curation_platform.clean.language import identify_languages
from curation_platform.clean.rules import CleanSettings, apply_rules
from curation_platform.clean.signals import compute_signals
from curation_platform.stages.raw_documents import raw_documents

LONG_PAGE_WORDS = 300
MIN_WORD_F1 = 0.85
MAX_LOST_PAGES = 2


def ingest(given: Given, path: Path) -> tuple[pl.DataFrame, float]:
    """The whole stage: hashing the file, parsing it, and writing the shards."""
    run, seconds = best_of(3, lambda: Run(path, given.scratch, raw_documents, {"workers": 1}))
    return run.documents(), seconds


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


def compute_word_f1(extracted: Counter[str], expected: Counter[str]) -> float:
    return 2 * (extracted & expected).total() / (extracted.total() + expected.total() or 1)


def score_extraction(texts: dict[str, str], expected_texts: dict[str, str]) -> tuple[float, int, int]:
    """Compare `texts` with `expected_texts`, both keyed by URL.

    Return the mean word F1, the number of long pages that yield under a tenth of their expected words, and the
    number of long pages.
    """
    pairs = [(count_words(texts.get(url, "")), count_words(text)) for url, text in expected_texts.items()]
    recalls = [
        (extracted & expected).total() / expected.total()
        for extracted, expected in pairs
        if expected.total() >= LONG_PAGE_WORDS
    ]
    return fmean(compute_word_f1(*pair) for pair in pairs), sum(recall < 0.1 for recall in recalls), len(recalls)


def warc(given: Given):
    if not (paths := sorted(path for path in (given.input, *given.input.rglob("*")) if ".warc" in path.suffixes)):
        raise Skipped("the input has no WARC file")
    extracted, seconds = ingest(given, paths[0])
    texts, peer = dict(extracted.select("url", "text").rows()), given.peer("with_datatrove:warc", paths[0])
    expected_texts = dict(pl.read_ndjson(given.truth).select("url", "text").rows()) if given.truth else peer["texts"]
    word_f1, lost_count, long_count = score_extraction(texts, expected_texts)
    if given.truth:
        peer_f1, peer_lost_count, _ = score_extraction(peer["texts"], expected_texts)
        agreement = (
            f"Word F1 {word_f1:.3f}, against its {peer_f1:.3f}. {lost_count} of {long_count} long pages yield "
            f"under a tenth of their main text, against its {peer_lost_count}"
        )
        agrees = word_f1 >= MIN_WORD_F1 and lost_count <= MAX_LOST_PAGES
    else:
        agreement, agrees = f"Word F1 {word_f1:.3f} with its text", word_f1 >= 0.7
    work = f"WARC ingest, {len(expected_texts):,} pages"
    yield Row(work, seconds, "datatrove with trafilatura", peer["seconds"], 8, agreement=agreement, agrees=agrees)


def jsonl(given: Given):
    short = kept(given, "short.jsonl", lambda path: very_short(documents(given)).write_ndjson(path))
    for path, kind in ((json_lines(given), "documents"), (short, "very short texts")):
        read, seconds = ingest(given, path)
        _, bare = best_of(3, lambda path=path: pl.read_ndjson(path).write_parquet(given.scratch / "bare.parquet"))
        same = read["text"].equals(pl.read_parquet(given.scratch / "bare.parquet")["text"])
        work = f"JSON lines ingest, {len(read):,} {kind}"
        yield Row(work, seconds, "a bare Polars read and write", bare, 0.5, agreement="The same texts", agrees=same)


def rules(given: Given):
    texts = documents(given)["text"].head(5000)
    texts = texts.filter(identify_languages(texts)["language"] == "en")
    fixed = {"kind": pl.lit("web"), "blocked": False, "allowed": True}
    settings = CleanSettings(rules="fineweb")
    ours, seconds = best_of(3, lambda: apply_rules(compute_signals(texts).with_columns(**fixed), settings))
    (given.scratch / "texts.json").write_text(json.dumps(texts.to_list()))
    theirs = given.peer("with_datatrove:rules", given.scratch / "texts.json")
    equal = (ours["passed"] == pl.Series(theirs["reasons"], dtype=pl.String).is_null()).mean()
    work = f"FineWeb's rules, {len(texts):,} English documents, {texts.str.len_bytes().sum() / 1e6:.0f} MB"
    yield Row(
        work, seconds, "datatrove", theirs["seconds"], 50, agreement=f"{equal:.1%} equal verdicts", agrees=equal >= 0.97
    )
