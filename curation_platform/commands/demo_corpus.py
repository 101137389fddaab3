"""A small real web, from what is installed: packages' READMEs, licences and docstrings, with their links.

The target is Python's own language reference.
"""

import gzip
import html
import json
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distributions
from itertools import islice
from pathlib import Path
from pydoc_data.topics import topics
from textwrap import dedent
from typing import NamedTuple

import polars as pl
from fastwarc.warc import WarcRecord, WarcRecordType

from curation_platform.hashing import unit_hash
from curation_platform.text.hosts import host_of

_URL = re.compile(r"https?://[\w.-]+\.[a-z]{2,}[^\s)\]>\"'`]*")
_DOCSTRING = re.compile(r'^[ \t]*r?"""(.*?)"""', re.DOTALL | re.MULTILINE)
_MODULES_A_PACKAGE = 120
_PAGES = 1000
_PAGE_CHARACTERS = 8000


class Page(NamedTuple):
    url: str
    text: str


def write_corpus(folder: Path) -> None:
    found = {page.url: page for package in distributions() for page in _pages_of(package)}
    pages = sorted(found.values(), key=lambda page: unit_hash(page.url, 0))[:_PAGES]
    first, second = len(pages) * 9 // 20, len(pages) * 9 // 10
    recrawled = pages[: len(pages) // 30]
    _write(folder / "crawl/snapshot-1/pages.jsonl.gz", (json.dumps(page._asdict()) for page in pages[:first]))
    frame = pl.DataFrame(pages[first:second] + recrawled, orient="row")
    frame.write_parquet(folder / "crawl/snapshot-2/pages.parquet", mkdir=True)
    _write_warc(folder / "crawl/snapshot-3/pages.warc", pages[second:])
    _write_graph(folder / "hosts", found.values())
    paragraphs = (" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    items = (json.dumps({"text": text}) for text in paragraphs if len(text) > 100)
    _write(folder / "target/language-reference.jsonl.gz", items)


def _pages_of(package: Distribution) -> Iterator[Page]:
    metadata = package.metadata
    links = sorted(metadata.get_all("Project-URL") or [], key=lambda link: not link.lower().startswith("doc"))
    if not (site := _URL.search(" ".join([*links, *(metadata.get_all("Home-page") or [])]))):
        return
    base = site[0].rstrip("/")
    yield Page(base, (package.read_text("METADATA") or "").partition("\n\n")[2][:_PAGE_CHARACTERS])
    files = sorted(package.files or [], key=lambda file: unit_hash(str(file), 0))
    licences = [file for file in files if file.name.upper().startswith("LICEN") and file.suffix in ("", ".txt", ".md")]
    modules = (file for file in files if file.suffix == ".py" and "test" not in str(file))
    for file in (*licences[:3], *islice(modules, _MODULES_A_PACKAGE)):
        if (path := Path(str(file.locate()))).is_file():
            text = path.read_text(encoding="utf-8", errors="replace")
            if file.suffix == ".py":
                text = "\n\n".join(dedent(body).strip() for body in _DOCSTRING.findall(text))
            if len(text) > 300:
                yield Page(f"{base}/{file}", text[:_PAGE_CHARACTERS])


def _write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode(), mtime=0))


def _write_warc(path: Path, pages: list[Page]) -> None:
    path.parent.mkdir(parents=True)
    with path.open("wb") as file:
        for page in pages:
            body = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in page.text.split("\n\n"))
            response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n<main>{body}</main>"
            record = WarcRecord()
            record.init_headers(record_type=WarcRecordType.response)
            record.headers["WARC-Target-URI"] = page.url
            record.headers["Content-Type"] = "application/http; msgtype=response"
            record.set_bytes_content(response.encode())
            record.write(file)


def _write_graph(folder: Path, pages: Iterable[Page]) -> None:
    ends = ((host_of(page.url), host_of(url)) for page in pages for url in _URL.findall(page.text))
    links = sorted({(tail, head) for tail, head in ends if tail and head})
    ids = {host: number for number, host in enumerate(sorted({host for link in links for host in link}))}
    _write(
        folder / "vertices/part-0.txt.gz",
        (f"{n}\t{'.'.join(host.split('.')[::-1])}" for host, n in ids.items()),
    )
    _write(folder / "edges/part-0.txt.gz", (f"{ids[tail]}\t{ids[head]}" for tail, head in links))
