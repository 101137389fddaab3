"""Decontamination: reformatted evaluation items are planted in the input's pages, and the rest count as clean."""

import html
import json
import random
import re
import textwrap
import unicodedata

import polars as pl
from harness import Given, Row, best_of
from inputs import documents

from curation_platform.clean.contamination import find_overlaps
from curation_platform.clean.item_index import build_item_index
from curation_platform.ingest.discovery import list_files
from curation_platform.ingest.evaluation import EvaluationFile, read_items
from curation_platform.ingest.fields import InputSettings

ITEMS_PER_CASE = 20
NUMBER_WORDS = {"two": "2", "three": "3", "four": "4", "five": "5", "ten": "10", "twenty": "20"}


def replace_every(text: str, step: int, replace) -> str:
    return " ".join(replace(word) if index % step == 1 else word for index, word in enumerate(text.split()))


def swap_numbers(text: str) -> str:
    text = re.sub(r"\d{4,}", lambda match: f"{int(match[0]):,}", re.sub(r"(?<=\d),(?=\d{3})", " ", text))
    return re.sub(r"[a-z]+", lambda match: NUMBER_WORDS.get(match[0], match[0]), text.replace("%", " percent"))


STYLES = {
    "plain": lambda text: text,
    "upper case": str.upper,
    "accents": lambda text: unicodedata.normalize("NFD", text.replace("e", "é")),
    "ligatures": lambda text: text.replace("fi", "ﬁ").replace("fl", "ﬂ").replace("'", "’").replace(" ", "\xa0"),
    "full width": lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
    "invisible characters": lambda text: replace_every(
        text, 3, lambda word: f"{word[:2]}\xad{word[2:4]}\u200b{word[4:]}"
    ),
    "entities": lambda text: html.escape(html.escape(text)).replace(" ", "&nbsp;"),
    "JSON escapes": lambda text: json.dumps(textwrap.fill(text.replace("'", "’"), 30))[1:-1],
    "hyphenation": lambda text: replace_every(text, 5, lambda word: f"{word[:3]}-\n{word[3:]}"),
    "tokenized": lambda text: re.sub(r"(\W)", r" \1 ", text),
    "citations": lambda text: replace_every(text, 4, lambda word: f"{word}[12]"),
    "Markdown": lambda text: replace_every(text, 4, lambda word: f"**[{word}](https://example.org/wiki/Page)**"),
    "HTML": lambda text: replace_every(text, 4, lambda word: f'<span class="term">{word}</span>'),
    "LaTeX": lambda text: replace_every(text, 4, lambda word: f"$\\text{{{word}}}$"),
    "numbers": swap_numbers,
}
LAYOUTS = {
    "lettered": lambda question, choices, answer: (
        f"7. {question}\n" + "".join(f"{label}. {choice}\n" for label, choice in zip("ABCDEFGH", choices, strict=False))
    ),
    "one line": lambda question, choices, answer: (
        f"Q12 {question} (2 points) " + " ".join(f"({number}) {choice}" for number, choice in enumerate(choices, 1))
    ),
    "with its answer": lambda question, choices, answer: f"Question: {question}\nThe correct answer is: {answer}",
    "flash card": lambda question, choices, answer: f"Term: {answer}\nDefinition: {question}",
    "JSON": lambda question, choices, answer: f'{{"question": "{question}", "options": {choices}}}',
}


def plant_items(items: pl.DataFrame, pages: pl.Series, rng: random.Random) -> pl.DataFrame:
    """Return a page for each style, layout and drawn item. Half of the items have questions of under 13 words."""
    is_short = pl.col("question").str.count_matches(r"\w+") < 13
    answered = items.with_row_index("item").drop_nulls("answer_index").with_columns(is_short=is_short)
    groups = [group.rows(named=True) for group in answered.partition_by("is_short")]
    rows = []
    for style, reformat in STYLES.items():
        for layout, arrange in LAYOUTS.items():
            for number in range(ITEMS_PER_CASE):
                item, page = rng.choice(groups[number % len(groups)]), pages[rng.randrange(len(pages))]
                choices = [reformat(choice) for choice in item["choices"]]
                answer = choices[item["answer_index"]]
                quiz = arrange(reformat(item["question"]), rng.sample(choices, len(choices)), answer)
                rows.append((style, layout, item["item"], quiz, f"{page[:1000]}\n{quiz}\n{page[1000:2000]}"))
    return pl.DataFrame(rows, ["style", "layout", "item", "quiz", "text"], orient="row")


def measure_decontamination(given: Given):
    paths = [file.path for file in list_files(str(given.need("target")))]
    items = read_items([EvaluationFile(path.name, path, is_test=True) for path in paths], InputSettings())
    pages = documents(given)["text"]
    index, index_seconds = best_of(2, lambda: build_item_index(items))
    matches, seconds = best_of(3, lambda: find_overlaps(index, pages))
    planted = plant_items(items, pages.filter(matches.is_null()), random.Random(0))
    missed = find_overlaps(index, planted["text"]).null_count()
    yield Row(
        f"Decontamination, {len(pages):,} documents and {len(items):,} items",
        index_seconds + seconds,
        agreement=f"{missed} of {len(planted):,} planted items missed, {matches.count()} other pages flagged, "
        f"{(~index.is_searchable).sum()} items too short",
        agrees=missed <= len(planted) / 60 and matches.count() < len(pages) / 1000,
    )
