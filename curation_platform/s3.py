"""S3 through dagster-aws, with AWS's standard chain of credentials. No key is ever stored in a home."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import IO, Any

from curation_platform.errors import CurationError, TransientError, first_line

ATTEMPTS = 8  # With botocore's waits, about a minute of throttling.
_BLOCK = 1 << 20


def is_remote(location: str) -> bool:
    return location.startswith("s3://")


def split_url(url: str) -> tuple[str, str]:
    """Bucket and key."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


@contextmanager
def client_for(url: str, verb: str = "read", endpoint: str | None = None) -> Iterator[Any]:
    """A boto3 client. What it raises becomes one line that names the URL."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield _client(endpoint, *(item for item in os.environ.items() if item[0].startswith("AWS_")))
    except (BotoCoreError, ClientError, Boto3Error) as error:
        cause = error.__context__ if isinstance(error, Boto3Error) else error
        kind = TransientError if _is_transient(cause) else CurationError
        raise kind(f"cannot {verb} {url}: {first_line(error)}") from error


@cache
def _client(endpoint: str | None, *environment: tuple[str, str]) -> Any:
    """Making one takes longer than most requests. A notebook that changes its AWS variables gets a new one."""
    from dagster_aws.s3 import S3Resource

    attempts = int(dict(environment).get("AWS_MAX_ATTEMPTS", ATTEMPTS))
    return S3Resource(endpoint_url=endpoint, max_attempts=attempts - 1).get_client()


def download(client: Any, url: str, file: IO[bytes], etag: str | None = None, first_bytes: int | None = None) -> None:
    """botocore tries a request again, but not a body that breaks off. This goes on from the byte that it reached."""
    (bucket, key), stalls = split_url(url), 0
    while True:
        start = file.tell()
        asked = {"Range": f"bytes={start}-{first_bytes - 1 if first_bytes else ''}"} if start or first_bytes else {}
        try:
            response = client.get_object(Bucket=bucket, Key=key, **asked, **({"IfMatch": etag} if etag else {}))
        except client.exceptions.ClientError as error:
            # A 404 whose own body broke off does not say whether the key or the bucket is missing.
            if error.response["Error"].get("Code") != "404" or (stalls := stalls + 1) >= ATTEMPTS:
                raise
            continue
        etag = response["ETag"]
        try:
            for block in response["Body"].iter_chunks(_BLOCK):
                file.write(block)
            return
        except Exception as error:
            stalls = 0 if file.tell() > start else stalls + 1
            if stalls >= ATTEMPTS or not _is_transient(error):
                raise
            time.sleep(0.05 * 2**stalls)


def objects_at(client: Any, url: str) -> list[dict[str, Any]]:
    """Every object whose URL starts so, but the marks that stand for folders."""
    bucket, prefix = split_url(url)
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
    return [item for page in pages for item in page.get("Contents", []) if not item["Key"].endswith("/")]


class KeysBelow:
    """Objects under relative keys below one URL."""

    def __init__(self, url: str, endpoint: str | None = None) -> None:
        self._url, self._endpoint = url.rstrip("/"), endpoint
        self._bucket, self._prefix = split_url(f"{self._url}/")

    def url(self, key: str) -> str:
        return f"{self._url}/{key}"

    def get(self, key: str) -> bytes | None:
        buffer = io.BytesIO()
        return buffer.getvalue() if self._download(key, buffer) else None

    def list(self, folder: str) -> list[str]:
        return sorted(self.sizes(folder))

    def sizes(self, folder: str) -> dict[str, int]:
        with self._client("list", folder) as client:
            found = objects_at(client, self.url(f"{folder}/"))
        return {item["Key"].removeprefix(self._prefix): item["Size"] for item in found}

    def delete(self, key: str) -> None:
        with self._client("delete", key) as client:
            client.delete_object(**self._at(key))

    def _client(self, verb: str, key: str) -> AbstractContextManager[Any]:
        return client_for(self.url(key), verb, self._endpoint)

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _download(self, key: str, file: IO[bytes]) -> bool:
        with self._client("read", key) as client:
            try:
                download(client, self.url(key), file)
            except client.exceptions.NoSuchKey:
                return False
        return True


def status_of(error: Exception) -> int:
    """Of a botocore `ClientError`."""
    return int(vars(error)["response"]["ResponseMetadata"]["HTTPStatusCode"])


def _is_transient(error: BaseException | None) -> bool:
    """A lost connection, throttling, or a server's own fault."""
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        return status_of(error) >= 500 or status_of(error) in (409, 429)
    return isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError | exceptions.IncompleteReadError)
