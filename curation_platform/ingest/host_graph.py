"""What `--graph` can name: Common Crawl's vertices and edges, its rank files, edge lists, or pages with links."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow.parquet as pq

from curation_platform.errors import CurationError
from curation_platform.ingest.chunks import RecordCounts, iter_chunks, parse_chunk, require_mostly_readable
from curation_platform.ingest.discovery import list_files
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.formats import LINK_SUFFIXES, create_formats, get_format_suffix, open_input
from curation_platform.ingest.graph_tables import (
    DELIMITERS,
    Columns,
    Layout,
    find_layout,
    read_first_lines,
    read_rows,
    split_cells,
)
from curation_platform.ingest.skipping import is_documentation
from curation_platform.ingest.streams import open_random_access
from curation_platform.text.hosts import named_host

Kind = Literal["vertices", "edges", "ranks", "links"]

_RANK_COLUMNS = {"harmonic": "#harmonicc_val", "pagerank": "#pr_val", "host": "#host_rev"}
# A URL, an IPv4 address, or a dotted name whose last label starts with a letter.
_HOST = re.compile(r"([a-z]+://[^\s,;|]+|(\d+\.){3}\d+(:\d+)?|([\w-]+\.)+[^\W\d][\w-]*\.?(:\d+)?(/[^\s,;|]*)?)", re.I)
_NORMALIZED_HOST = r"^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$"
# What crawlers and spreadsheets put where a link leads to no other host.
_NO_HOST = r"(?i)^([/#?]|\.\.?/|(mailto|javascript|tel|data):|(na|n/a|nan|null|none|)$)"
_DESTINATION_HEADING = re.compile(r"(to|target|dst|dest|destination)([_ ]\w+)?", re.I)
_INDEX_HEADINGS = ("", "idx", "index", "unnamed: 0")
_NON_TEXT_SUFFIXES = (*LINK_SUFFIXES, ".parquet")
_EXPECTED_LAYOUTS = "expected vertices/ and edges/, a rank file, WARC or WAT files, or two hosts on each line"


def list_graph_files(pattern: str, prefer_ranks: bool = False) -> dict[Kind, list[Path]]:
    """Group the files of `pattern` by kind. If paths contain `vertices` and `edges`, other files are ignored."""
    files = [
        file for file in list_files(pattern) if not (".paths" in file.path.name or is_documentation(file.path.name))
    ]
    by_word = {word: [file.path for file in files if word in file.name.lower()] for word in ("vertices", "edges")}
    if by_word["vertices"] and not prefer_ranks:
        edges = [path for path in by_word["edges"] if path not in by_word["vertices"]]
        if not edges:
            raise CurationError(f"{pattern} is not a host graph: it has vertices and no edges")
        if binary := [
            path for path in (*by_word["vertices"], *edges) if get_format_suffix(path.name) in _NON_TEXT_SUFFIXES
        ]:
            raise CurationError(
                f"{binary[0]} is not text, as vertices and edges are; Parquet can be a list of host pairs"
            )
        return {"vertices": by_word["vertices"], "edges": edges}
    paths_by_kind: dict[Kind, list[Path]] = defaultdict(list)
    for file in files:
        ranks = _find_rank_layout(file.path)
        if not (ranks and "#n_hosts" in ranks.cells):  # The ranks of domains are published beside those of hosts.
            paths_by_kind["ranks" if ranks else "links"].append(file.path)
    if files and not paths_by_kind:
        raise CurationError(f"{pattern} has the ranks of domains; give the release's host-ranks file")
    if len(paths_by_kind) > 1 and not prefer_ranks:
        raise CurationError(f"{pattern} holds ranks and also {paths_by_kind['links'][0].name}; name the one to use")
    if prefer_ranks and "ranks" not in paths_by_kind:
        raise CurationError(f"harmonic centrality comes from Common Crawl's rank files, and {pattern} has none")
    if "ranks" in paths_by_kind:
        if (
            len({path.parent for path in paths_by_kind["ranks"]}) > 1
            or len({path.name[:24] for path in paths_by_kind["ranks"]}) > 1
        ):
            raise CurationError(f"{pattern} holds the ranks of several releases; name one")
        return {"ranks": paths_by_kind["ranks"]}
    for path in paths_by_kind["links"]:
        if get_format_suffix(path.name) not in _NON_TEXT_SUFFIXES:
            _find_edge_list_layout(path)
    return dict(paths_by_kind)


def read_graph_file(path: Path, kind: Kind) -> Iterator[pl.DataFrame]:
    """Yield `id` and `host` for vertices, and `tail` and `head` as ids for edges or as hosts for links."""
    match kind:
        case "vertices":
            rows = _read_numbered_rows(
                path, {"id": (0, pl.UInt32), "host": (1, pl.String)}, "an id and a reversed host"
            )
            return map(_unreverse_hosts, rows)
        case "edges":
            return _read_numbered_rows(path, {"tail": (0, pl.UInt32), "head": (1, pl.UInt32)}, "two ids")
        case "ranks":
            layout = _find_rank_layout(path)
            assert layout
            columns: Columns = {
                name: (layout.cells.index(title), pl.String if name == "host" else pl.Float64)
                for name, title in _RANK_COLUMNS.items()
            }
            return map(_unreverse_hosts, read_rows(path, layout, columns, "a host's ranks"))
    return (_normalize_links(path, rows) for rows in _read_links(path))


def _find_rank_layout(path: Path) -> Layout | None:
    header = (
        ""
        if get_format_suffix(path.name) in _NON_TEXT_SUFFIXES
        else read_first_lines(path, with_comments=True).get(0, "")
    )
    layouts = (Layout(delimiter, 1, split_cells(header, delimiter)) for delimiter in DELIMITERS)
    return next((layout for layout in layouts if set(_RANK_COLUMNS.values()) <= set(layout.cells)), None)


def _read_numbered_rows(path: Path, columns: Columns, expected: str) -> Iterator[pl.DataFrame]:
    def is_title(line: str) -> bool:
        cells = re.split(r"[\t,;|]" if re.search(r"[\t,;|]", line) else " +", line.replace('"', "").strip(" \n"))
        return not cells[0] or not any(cell.strip().isdigit() or "." in cell for cell in cells[:2])

    layout = find_layout(path, lambda cells: len(cells) > 1 and cells[0].isdigit(), is_title)
    if layout and layout.header and len(layout.cells) > 2:
        shift = split_cells(layout.header, layout.delimiter)[0].lower() in _INDEX_HEADINGS
        columns = {name: (index + shift, data_type) for name, (index, data_type) in columns.items()}
    lines = list(read_first_lines(path).values())
    if layout or len(lines) > 1 or not all(map(is_title, lines)):
        yield from read_rows(path, layout or Layout("\t", 0, []), columns, expected)


def _find_host_columns(cells: Sequence[object]) -> list[int]:
    return [index for index, cell in enumerate(cells) if isinstance(cell, str) and _HOST.fullmatch(cell)]


def _find_edge_list_layout(path: Path) -> Layout | None:
    """The ends of an edge are the first two columns that hold hosts. None for a file with no lines."""

    def is_title(line: str) -> bool:
        return not _find_host_columns(re.split(r'[\s,;|"]+', line))

    layout = find_layout(path, lambda cells: len(_find_host_columns(cells)) > 1, is_title)
    if layout is None and read_first_lines(path):
        raise CurationError(f"{path} is not a host graph: {_EXPECTED_LAYOUTS}")
    return layout


def _read_links(path: Path) -> Iterator[pl.DataFrame]:
    if get_format_suffix(path.name) in LINK_SUFFIXES:
        for chunk in iter_chunks([(path.name, path)], create_formats(InputSettings())):
            parsed = parse_chunk(chunk, "", "", "")
            require_mostly_readable(str(path), reduce(RecordCounts.merge, parsed.counts_by_file.values()))
            yield pl.DataFrame(sorted(parsed.links), dict.fromkeys(("tail", "head"), pl.String), orient="row")
    elif get_format_suffix(path.name) == ".parquet":
        with open_input(path) as stream, open_random_access(stream) as file:
            names, row_number = list[str](), 1
            for rows in map(pl.DataFrame, pq.ParquetFile(file).iter_batches(1 << 20)):
                ends = (indexes for row in rows.head(100).rows() if len(indexes := _find_host_columns(row)) > 1)
                if not (names := names or [rows.columns[index] for index in next(ends, [])]):
                    raise CurationError(f"{path} is not a host graph: no two of its columns hold hosts")
                pairs = rows.select(tail=pl.col(names[0]), head=pl.col(names[1])).cast(pl.String)
                yield pairs.with_row_index("line", row_number).drop_nulls()
                row_number += len(rows)
    elif layout := _find_edge_list_layout(path):
        tail, head, *_ = _find_host_columns(layout.cells)
        if _DESTINATION_HEADING.fullmatch(dict(enumerate(split_cells(layout.header, layout.delimiter))).get(tail, "")):
            tail, head = head, tail
        yield from read_rows(path, layout, {"tail": (tail, pl.String), "head": (head, pl.String)}, "two hosts")


def _normalize_links(path: Path, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop links whose end is not a host: as a node, it would be central because of all those links."""
    rows = rows.filter(~pl.any_horizontal(pl.col("tail", "head").str.contains(_NO_HOST)))
    ends = rows.with_columns(_normalize_hosts(rows["tail"]), _normalize_hosts(rows["head"]))
    if "line" in rows.columns:
        is_invalid = ends.select(~pl.all_horizontal(pl.col("tail", "head").str.contains("[.:]"))).to_series()
        for index in is_invalid.arg_true()[:1]:
            line, *pair = rows.select("line", "tail", "head").row(index)
            raise CurationError(f"{path}, line {line}: not two hosts: {' '.join(pair)[:80]!r}")
    return ends


def _unreverse_hosts(rows: pl.DataFrame) -> pl.DataFrame:
    labels = rows["host"].str.replace(r":\d+$", "").str.split(".")
    return rows.with_columns(_normalize_hosts(labels.list.reverse().list.join(".")))


def _normalize_hosts(hosts: pl.Series) -> pl.Series:
    """Normalize `hosts` like those of documents. Most only lose `www.`. An invalid name is unchanged."""
    is_plain = hosts.str.contains(_NORMALIZED_HOST)
    others = {name: named_host(name) or name for name in hosts.filter(~is_plain).unique()}
    return hosts.str.strip_prefix("www.").zip_with(is_plain, hosts.replace(others))
