"""`curate fetch`."""

import re
import shlex
import sys
from argparse import Namespace
from pathlib import Path, PurePosixPath

from botocore.exceptions import BotoCoreError
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn, TransferSpeedColumn

from curation_platform.errors import CurationError, first_line
from curation_platform.ingest import common_crawl
from curation_platform.ingest.fields import CRAWL_ID
from curation_platform.report.tables import printable
from curation_platform.s3 import client_for, is_remote


def main(arguments: Namespace) -> None:
    listings = _listings(arguments)
    remote = _remote(arguments.base.rstrip("/"))
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TransferSpeedColumn()
    console = Console(file=sys.stderr)
    try:
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True) as bars:
            bar = bars.add_task("listing", total=None)

            def report(done: int, total: int) -> None:
                bars.update(bar, completed=done, total=total)

            for listing, folder, most in listings:
                keys = [listing]
                if not arguments.ranks:
                    saved = folder / f".{PurePosixPath(listing).name}"
                    common_crawl.fetch(remote, listing, saved, report)
                    keys = common_crawl.listed_keys(saved)[:most]
                for number, key in enumerate(keys, 1):
                    # Only the name is taken from the listing, so nothing is written outside the folder.
                    path, count = folder / PurePosixPath(key).name, f"{number}/{len(keys)}"
                    bars.reset(bar, description=count)
                    fetched = common_crawl.fetch(remote, key, path, report)
                    line = f"{count} {'fetched' if fetched else 'already have'} {path}"
                    console.out(printable(line), highlight=False)
    except BotoCoreError as error:
        raise CurationError(f"cannot fetch from {arguments.base}: {first_line(error)}") from error
    folder = listings[0][1]
    folder = folder.parent if arguments.graph and not arguments.ranks else folder
    print("--graph " * bool(arguments.graph) + shlex.quote(str(folder)))


def _listings(arguments: Namespace) -> list[tuple[str, Path, int | None]]:
    """Each listing's key, the folder for its files, and how many of them to take."""
    if bool(arguments.crawl) == bool(arguments.graph):
        raise CurationError("name one crawl, as in CC-MAIN-2024-10, or one --graph release")
    if arguments.ranks and not arguments.graph:
        raise CurationError("--ranks goes with --graph")
    if arguments.graph:
        if not re.fullmatch(r"cc-main-[a-z0-9-]+", arguments.graph):
            raise CurationError(f"{arguments.graph} is not a graph release, such as cc-main-2025-oct-nov-dec")
        folder = Path(arguments.output or "graphs", arguments.graph)
        if arguments.ranks:  # One file, with no listing.
            return [(common_crawl.graph_ranks(arguments.graph), folder / "ranks", None)]
        return [
            (common_crawl.graph_listing(arguments.graph, part), folder / part, None) for part in ("vertices", "edges")
        ]
    if not CRAWL_ID.fullmatch(arguments.crawl):
        raise CurationError(f"{arguments.crawl} is not a crawl, such as CC-MAIN-2024-10")
    if arguments.files < 1:
        raise CurationError("--files is 1 or more")
    listing = common_crawl.crawl_listing(arguments.crawl, arguments.kind)
    return [(listing, Path(arguments.output or "crawl", arguments.crawl), arguments.files)]


def _remote(base: str) -> common_crawl.Remote:
    if is_remote(base):
        with client_for(base) as client:
            return common_crawl.over_s3(base, client)
    if not re.match(r"https?://[^@]+$", base):
        raise CurationError("--from is an https:// or s3:// address, with no password in it")
    return common_crawl.over_http(base)
