"""A large corpus with planted duplicates, from the sentences of the input."""

import random
from pathlib import Path

import inputs
import polars as pl
from harness import Given

DOCUMENTS_A_FILE = 50_000


def sentences_of(given: Given) -> list[list[str]]:
    found = inputs.documents(given)["text"].str.extract_all(r"\p{Lu}[^.!?\n]{40,250}[.!?]")
    return found.filter(found.list.len() >= 8).to_list()


def fresh(rng: random.Random, pool: list[list[str]]) -> str:
    """Sentences of five documents: on a few topics, and like no other text."""
    sources = rng.choices(pool, k=5)
    lines = (" ".join(rng.choice(source) for source in rng.sample(sources, 3)) for _ in range(rng.randint(3, 10)))
    return "\n".join(lines)


def swapped(rng: random.Random, text: str, every: int) -> str:
    words = text.split(" ")
    for at in range(rng.randrange(every), len(words) - 1, every):
        if (words[at] + words[at + 1]).isalpha():
            words[at], words[at + 1] = words[at + 1], words[at]
    return " ".join(words)


def documents(pool: list[list[str]], count: int, seed: int, copies: float = 17):
    """Of 17 copies, 5 are exact, 10 near, and 2 too reordered for MinHash. An id names its kind and original."""
    for number in range(count):
        rng = random.Random(f"{seed}/{number}")
        (kind,) = rng.choices(["exact", "near", "reordered", "fresh"], [5, 10, 2, 1700 / copies - 17])
        original = number if kind == "fresh" else rng.randrange(count)
        text = fresh(random.Random(f"{seed}/text/{original}"), pool)
        text = swapped(rng, text, {"near": 150, "reordered": 9}[kind]) if kind in ("near", "reordered") else text
        host = rng.randrange(1 + count // 20)
        yield {"id": f"{kind} {original}", "url": f"https://host{host}.example/{seed}/{number}", "text": text}


def generated(given: Given, count: int, copies: int = 17) -> Path:
    """A folder of Parquet files. `copies` is in percent."""

    def make(folder: Path) -> None:
        rows = documents(sentences_of(given), count, 0, copies)
        for start in range(0, count, DOCUMENTS_A_FILE):
            part = pl.DataFrame([row for _, row in zip(range(DOCUMENTS_A_FILE), rows, strict=False)])
            part.write_parquet(folder / f"{start // DOCUMENTS_A_FILE:04}.parquet", row_group_size=5000, mkdir=True)

    return inputs.kept(given, f"generated-{count}-{copies}", make)
