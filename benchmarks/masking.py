"""Masking on one core: its time, its recall of planted values, and what it changes in source code."""

import ast
import random
import sysconfig
import warnings
from collections import Counter
from difflib import unified_diff
from pathlib import Path

import polars as pl
from harness import Given, Row, best_of, timed
from inputs import documents
from sensitive_values import generate_values

from curation_platform.clean.masking import mask_column

_SOURCE_SUFFIXES = (".py", ".pyi", ".h", ".hpp", ".cuh", ".c", ".cpp", ".js")
_MAX_SOURCE_BYTES = 3_000_000
_VALUES_PER_KIND = 1000
_MIN_RECALL = 0.98


def measure_masking(given: Given):
    texts = documents(given)["text"]
    masked, seconds = best_of(3, lambda: mask_column(texts))
    work = f"Masking, {len(texts):,} documents, {texts.str.len_bytes().sum() / 1e6:.0f} MB"
    is_idempotent = mask_column(masked).equals(masked)
    yield Row(work, seconds, agreement=f"{(masked != texts).sum():,} documents change", agrees=is_idempotent)
    yield measure_recall(texts)
    yield measure_source_changes(given.kept / "masked-source.diff")


def measure_recall(texts: pl.Series) -> Row:
    """Insert each value between two words of a real document."""
    rng, kinds, sensitive_parts, planted_texts = random.Random(0), [], [], []
    for _ in range(_VALUES_PER_KIND):
        for kind, value in generate_values(rng).items():
            words = texts[rng.randrange(len(texts))][:2000].split(" ")
            index = rng.randint(0, len(words))
            planted_texts.append(" ".join([*words[:index], value.text + rng.choice(("", ".", ",")), *words[index:]]))
            kinds.append(kind)
            sensitive_parts.append(value.sensitive_part)
    masked, seconds = timed(lambda: mask_column(pl.Series(planted_texts)))
    misses = Counter(kind for kind, part, text in zip(kinds, sensitive_parts, masked, strict=True) if part in text)
    recall = 1 - misses.total() / len(kinds)
    by_kind = "".join(f"; {kind} {1 - count / _VALUES_PER_KIND:.1%}" for kind, count in misses.most_common())
    work = f"Masking, {len(kinds):,} planted values"
    return Row(work, seconds, agreement=f"Recall {recall:.1%}{by_kind}", agrees=recall >= _MIN_RECALL)


def measure_source_changes(diff_path: Path) -> Row:
    """Mask the installed packages' source. A Python file must keep its syntax tree, apart from its literals.

    Every changed line is written to `diff_path`, to be read for false positives.
    """
    paths = [
        path
        for path in sorted(Path(sysconfig.get_path("purelib")).rglob("*"))
        if path.suffix in _SOURCE_SUFFIXES and path.is_file() and path.stat().st_size < _MAX_SOURCE_BYTES
    ]
    sources = pl.Series([path.read_text(errors="replace") for path in paths])
    masked, seconds = timed(lambda: mask_column(sources))
    changed = [(paths[index], sources[index], masked[index]) for index in (masked != sources).arg_true()]
    with diff_path.open("w") as diff:
        for path, before, after in changed:
            diff.writelines(unified_diff(before.splitlines(True), after.splitlines(True), str(path), n=0))
    broken_count = sum(
        dump_structure(before) != dump_structure(after) for path, before, after in changed if path.suffix == ".py"
    )
    work = f"Masking, {len(paths):,} source files, {sources.str.len_bytes().sum() / 1e6:.0f} MB"
    agreement = f"{len(changed):,} files change; {broken_count} change outside literals and comments"
    return Row(work, seconds, agreement=agreement, agrees=not broken_count)


def dump_structure(source: str) -> str | None:
    """Return the syntax tree of `source` without the values of its literals, or None if it does not parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = None
    return ast.dump(tree)
