"""Seeded text with planted truths. Each topic has its own words, and both share English function words."""

import gzip
import itertools
import json
import random

import numpy as np
import polars as pl
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

FUNCTION_WORDS = "the of and to that with have be in a is for on as it".split()  # noqa: SIM905


def _topic_words(name, consonants):
    rng = random.Random(name)
    return ["".join(rng.choice(consonants) + rng.choice("aeiou") for _ in range(3)) for _ in range(150)]


TOPICS = {"wanted": _topic_words("wanted", "bdgklm"), "other": _topic_words("other", "nprstv")}


def sentence(rng, topic="other"):
    words = [rng.choice(FUNCTION_WORDS if rng.random() < 0.5 else TOPICS[topic]) for _ in range(rng.randint(9, 14))]
    return " ".join(words).capitalize() + "."


def article(seed, topic="other", lines=4):
    rng = random.Random(f"{topic}{seed}")
    return "\n".join(" ".join(sentence(rng, topic) for _ in range(3)) for _ in range(lines))


def edit(text, seed, words=1):
    """The text with some words replaced."""
    rng = random.Random(seed)
    parts = text.split(" ")
    for at in rng.sample([at for at, part in enumerate(parts) if part.isalpha()], words):
        parts[at] = f"edit{chr(97 + at % 26)}{chr(97 + seed % 26)}{chr(97 + seed // 26 % 26)}"
    return " ".join(parts)


def pages(first, count):
    """Every third page is on the topic that the target wants."""
    topics = ((number, "other" if number % 3 else "wanted") for number in range(first, first + count))
    return [
        {"id": f"{topic}-{n}", "url": f"https://www.site{n % 40}.example/{n}", "text": article(n, topic)}
        for n, topic in topics
    ]


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
    return path


def warc_record(url, body, content_type="text/html; charset=utf-8", status="200 OK", headers=""):
    block = f"HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\n{headers}\r\n".encode() + body
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:test:{url}>\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return head.encode() + block + b"\r\n\r\n"


def html_page(text, links=()):
    menu = "".join(f'<a href="{link}">link</a>' for link in links)
    paragraphs = "".join(f"<p>{line}</p>" for line in text.split("\n"))
    return f"<html><body><nav>{menu}</nav><main>{paragraphs}</main></body></html>"


def write_target(path, topic="wanted"):
    rng = random.Random(f"target {topic}")
    return write_lines(
        path, [{"context": sentence(rng, topic), "continuation": sentence(rng, topic)} for _ in range(300)]
    )


def write_graph(folder, hosts, edges):
    write_lines(folder / "vertices/part-0.txt", [f"{n}\t{'.'.join(h.split('.')[::-1])}" for n, h in enumerate(hosts)])
    write_lines(folder / "edges/part-0.txt", [f"{tail}\t{head}" for tail, head in edges])
    return folder


def write_crawl(folder):
    """Three snapshots in three formats, with broken records, junk, copies and a near copy."""
    first = pages(0, 120)
    junk = [{"id": "short", "text": "Too short."}, "{broken", {"text": None}]
    copies = [
        {"id": "copy", "url": "https://mirror.example/1", "text": first[1]["text"].replace("\n", "\r\n\r\n")},
        {
            "id": "near",
            "url": "https://mirror.example/2",
            "text": edit(first[2]["text"], 0).rpartition(" ")[0] + ".",
        },
    ]
    write_lines(folder / "crawl/snap-1/a.jsonl", first[:60] + junk)
    write_lines(folder / "crawl/snap-1/b.jsonl", first[60:] + copies)
    recrawled = [{**page, "id": "again"} for page in first[10:15]]
    pl.DataFrame(pages(120, 90) + recrawled).write_parquet(folder / "crawl/snap-2/a.parquet", mkdir=True)
    records = [warc_record(page["url"], html_page(page["text"]).encode()) for page in pages(210, 20)]
    records.append(warc_record("https://site1.example/logo", b"\x89PNG", "image/png"))
    (folder / "crawl/snap-10").mkdir()
    (folder / "crawl/snap-10/a.warc.gz").write_bytes(b"".join(map(gzip.compress, records)))
    # A path of 30 hosts. The other 10 hosts of the crawl are unknown to it.
    write_graph(folder / "hosts", [f"site{n}.example" for n in range(30)], [(n, n + 1) for n in range(29)])
    write_target(folder / "target.jsonl")
    write_static_model(folder / "model", 64, sorted({word for words in TOPICS.values() for word in words}))
    return folder


# In Greek letters, so that any text of them has one language.
VOCABULARY = ["".join(word) for word in itertools.product("βδγκλμνπρτ", "αειοη", "βδγκλμνπρτ", "αειοη", "νρς")]


def write_static_model(folder, width=256, vocabulary=VOCABULARY):
    """A Model2Vec model that gives each word a random direction."""
    folder.mkdir(parents=True)
    words = {word: at for at, word in enumerate(["[UNK]", *vocabulary])}
    tokenizer = Tokenizer(models.WordPiece(words, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(0).normal(size=(len(words), width)).astype(np.float32)
    save_file({"embeddings": table}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    return folder


def bag(seed, words=56):
    return " ".join(random.Random(f"bag {seed}").sample(VOCABULARY, words))


def shuffled(text, seed):
    """To a static model the same text, and to MinHash another."""
    words = text.split()
    random.Random(seed).shuffle(words)
    return " ".join(words)
