"""`curate explain`."""

from argparse import Namespace
from collections.abc import Iterator
from textwrap import indent
from typing import Any

from curation_platform.home import Home
from curation_platform.operations.explain import Explanation, explain
from curation_platform.report.tables import format_table, printable, write_json
from curation_platform.resources.locate import open_runtime

_LABEL_WIDTH = 10


def main(arguments: Namespace) -> None:
    found = explain(open_runtime(Home.locate(arguments.home)), arguments.document)
    if arguments.format == "json":
        rows = [vars(one) | {"scores": [score._asdict() for score in one.scores]} for one in found]
        write_json(list(rows[0]), [list(row.values()) for row in rows])
    else:
        print("\n\n".join("\n".join(_lines(one)) for one in found))


def _lines(one: Explanation) -> Iterator[str]:
    def line(label: str, text: object) -> str:
        return printable(f"{label:{_LABEL_WIDTH}}{text}")

    verdict = {True: "IN", False: "OUT", None: "UNDECIDED"}[one.selected]
    yield line("Document", one.doc_id)
    yield line("Decision", f"{verdict}{f': {one.reason}, at {one.stage}' * bool(one.stage)}")
    yield line("Rule", one.rule)
    yield line("From", f"{one.source_file}, position {one.position:,}, of source {one.source} in {one.snapshot}")
    if one.url:
        yield line("URL", one.url)
    size = [f"{one.tokens:,} tokens"] if one.tokens is not None else []
    yield line("Text", " · ".join([*filter(None, [one.language]), *size, " ".join(one.opening.split())[:160]]))
    if one.survivor:
        role = "this is the survivor" if one.survivor["doc_id"] == one.doc_id else f"survivor {_member(one.survivor)}"
        yield line("Cluster", f"{one.cluster_size:,} documents; {role}")
        yield from (line("", f"copy {_member(copy)}") for copy in one.copies)
    if one.scores:
        rows = [(name, value, None if rank is None else round(rank, 1), by) for name, value, rank, by in one.scores]
        table = format_table(("signal", "value", "percentile", "model"), rows)
        yield line("Scores", "") + indent(table, " " * _LABEL_WIDTH)[_LABEL_WIDTH:]
    if one.policy:
        yield line("Policy", one.policy)
        yield from (
            line("", f"seed {run['seed']}: {run['dev_bpb']:.4f} on dev, {run['url']}") for run in one.policy_runs
        )
    if one.mix:
        yield line("Mix", one.mix)
    for place in one.exports:
        tokens = f", tokens {place['token_start']:,} to {place['token_end']:,}" if place["token_end"] else ""
        yield line("Export", f"{place['folder']}/{place['file']}, row {place['row']:,}{tokens} (mix {place['mix']})")


def _member(row: dict[str, Any]) -> str:
    return f"{row['doc_id']} in {row['snapshot']} ({row['reason']}) {row['url'] or ''}".rstrip()
