"""Download from Common Crawl over HTTPS or S3: resumed where it stopped, checked, and polite when refused."""

import gzip
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPException
from pathlib import Path
from socket import gaierror
from typing import IO, Any, NamedTuple
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from curation_platform.errors import CurationError, first_line
from curation_platform.ingest.formats import open_input
from curation_platform.s3 import split_url, status_of

_ATTEMPTS = 12  # In a row with no progress: about six minutes of waiting.
_LONGEST_WAIT = 60
_BLOCK = 1 << 20


class Body(NamedTuple):
    stream: IO[bytes]
    start: int
    total: int


class Refused(Exception):
    def __init__(self, status: int, wait: float = 0) -> None:
        super().__init__(f"HTTP status {status}")
        self.status, self.wait = status, wait


Remote = Callable[[str, int], Body]  # From a key and an offset.


def crawl_listing(crawl: str, kind: str) -> str:
    return f"crawl-data/{crawl}/{kind}.paths.gz"


def graph_listing(release: str, part: str) -> str:
    return f"projects/hyperlinkgraph/{release}/host/{release}-host-{part}.paths.gz"


def graph_ranks(release: str) -> str:
    return f"projects/hyperlinkgraph/{release}/host/{release}-host-ranks.txt.gz"


def over_http(base: str) -> Remote:
    def get(key: str, offset: int) -> Body:
        headers = {"User-Agent": "curation-platform"} | ({"Range": f"bytes={offset}-"} if offset else {})
        try:
            response = urlopen(Request(f"{base}/{key}", headers=headers), timeout=60)
        except HTTPError as error:
            wait = error.headers.get("Retry-After", "")
            raise Refused(error.code, int(wait) if wait.isdecimal() else 0) from error
        start = offset if response.status == 206 else 0  # A server may ignore the range.
        return Body(response, start, start + int(response.headers.get("Content-Length", 0)))

    return get


def over_s3(base: str, client: Any) -> Remote:
    from botocore.exceptions import ClientError

    bucket, prefix = split_url(f"{base}/")

    def get(key: str, offset: int) -> Body:
        try:
            response = client.get_object(Bucket=bucket, Key=prefix + key, Range=f"bytes={offset}-")
        except ClientError as error:
            raise Refused(status_of(error)) from error
        return Body(response["Body"], offset, offset + response["ContentLength"])

    return get


def listed_keys(listing: Path) -> list[str]:
    return gzip.decompress(listing.read_bytes()).decode().split()


def fetch(remote: Remote, key: str, path: Path, report: Callable[[int, int], None]) -> bool:
    """Whether anything was downloaded. The file has its name only once its gzip checksums are right."""
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".part-{path.name}")  # Hidden, so that a run does not read it.
    for last_try in (False, True):
        _download(remote, key, part, report)
        try:
            with open_input(part) as stream:
                while stream.read(_BLOCK):
                    pass
        except CurationError as error:
            part.unlink()
            if last_try:
                raise CurationError(f"{key} arrived damaged twice: {first_line(error.__cause__ or error)}") from error
        else:
            break
    part.rename(path)
    return True


def _download(remote: Remote, key: str, part: Path, report: Callable[[int, int], None]) -> None:
    from botocore.exceptions import ConnectionError as S3ConnectionError
    from botocore.exceptions import HTTPClientError, IncompleteReadError

    failures = 0
    with part.open("ab") as file:
        while True:
            before, wait = file.tell(), 0.0
            try:
                body = remote(key, before)
                file.truncate(body.start)
                file.seek(body.start)
                with closing(body.stream):
                    while block := body.stream.read(_BLOCK):
                        _write(file, block)
                        report(file.tell(), body.total)
                if file.tell() >= body.total:
                    return
                cause = "the connection closed early"
            except Refused as error:
                if error.status == 416:  # Nothing is left past what is here.
                    return
                if error.status < 500 and error.status != 429:
                    if not before:
                        part.unlink()
                    raise CurationError(f"cannot fetch {key}: {error}") from error
                cause, wait = str(error), error.wait
            except (OSError, HTTPException, S3ConnectionError, HTTPClientError, IncompleteReadError) as error:
                if isinstance(getattr(error, "reason", None), gaierror):
                    raise CurationError(f"cannot fetch {key}: the server's name is not found") from error
                cause = first_line(error)
            failures = 1 if file.tell() > before else failures + 1
            if failures == _ATTEMPTS:
                raise CurationError(f"gave up on {key} after {_ATTEMPTS} tries ({cause}); fetch again to resume")
            # Common Crawl asks for at most one retry a second.
            time.sleep(min(max(wait, 2 ** (failures - 1)), _LONGEST_WAIT))


def _write(file: IO[bytes], block: bytes) -> None:
    try:
        file.write(block)
    except OSError as error:  # A full disk is no fault of the network, and is not retried.
        raise CurationError(f"cannot write {file.name}: {error.strerror}") from error
