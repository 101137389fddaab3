"""Lists of domains and URLs. A domain covers its subdomains, and a URL covers the pages below it."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from curation_platform.text.hosts import named_host

# The scheme is optional, in a list's entries and in documents' URLs.
_PATH = re.compile(r"\s*(?:(?:[A-Za-z][A-Za-z0-9+.-]*:)?//)?[^/?#]*([^#]*)")
_MAX_PATH_LENGTH = 2000


def parse_list(lines: Iterable[str]) -> pl.Series:
    """Return the distinct entries of `lines`, each as a host and an optional path. `#` starts a comment."""
    entries = set()
    for line_number, line in enumerate(lines, 1):
        if entry := line.partition("#")[0].strip().removeprefix("*."):
            if (host := named_host(entry)) is None:
                raise OSError(f"line {line_number} is neither a domain nor a URL")
            entries.add(host + _get_path(entry).rstrip("/"))
    return pl.Series("entry", sorted(entries), pl.String)


def match_list(documents: pl.DataFrame, entries: pl.Series) -> pl.Series:
    """Return whether one of `entries` covers the `url` and `host` of each row of `documents`."""
    candidates = [
        list(_iterate_covering_entries(url, host)) if host else []
        for url, host in documents.select("url", "host").rows()
    ]
    rows = pl.DataFrame({"entry": pl.Series(candidates, dtype=pl.List(pl.String))}).with_row_index()
    matches = rows.explode("entry").join(entries.to_frame(), on="entry", how="semi")["index"]
    return rows["index"].is_in(matches.implode())


def _get_path(url: str) -> str:
    """Return the path and query of `url`."""
    match = _PATH.match(url)
    path = match[1].rstrip() if match else ""
    return f"/{path}" if path.startswith("?") else path


def _iterate_covering_entries(url: str, host: str) -> Iterator[str]:
    labels, path = host.split("."), _get_path(url)[:_MAX_PATH_LENGTH]
    yield from (".".join(labels[index:]) for index in range(len(labels)))
    yield from (host + path[:index] for index, character in enumerate(path) if character in "/?&")
    yield host + path
