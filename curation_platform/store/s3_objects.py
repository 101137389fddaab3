"""The store's objects on S3."""

import mmap
import time
from collections import OrderedDict
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from duckdb import DuckDBPyConnection

from curation_platform.hashing import hash_stream
from curation_platform.s3 import ATTEMPTS, KeysBelow, status_of

_MAPPED_BYTES = 8 << 30
# Each task of a search reads the same indexes. Their files have no name, so they go with the process.
_mapped: OrderedDict[str, mmap.mmap] = OrderedDict()


class S3Objects(KeysBelow):
    at_once = 10  # A client's connections.

    def put(self, key: str, data: bytes) -> None:
        with self._client("write", key) as client:
            client.put_object(**self._at(key), Body=data)

    def put_if_absent(self, key: str, data: bytes) -> bool:
        with self._client("write", key) as client:
            for attempt in count(1):
                try:
                    client.put_object(**self._at(key), Body=data, IfNoneMatch="*")
                    break
                except client.exceptions.ClientError as error:
                    if status_of(error) == 412:
                        return False
                    if status_of(error) != 409 or attempt == ATTEMPTS:  # 409: another write of it is under way.
                        raise
                time.sleep(attempt / 10)
        return True

    def put_path(self, key: str, path: Path) -> None:
        with self._client("write", key) as client:
            client.upload_file(str(path), **self._at(key))

    def view(self, key: str) -> mmap.mmap | bytes | None:
        if (url := self.url(key)) not in _mapped:
            with TemporaryFile() as file:
                if not self._download(key, file):
                    return None
                file.flush()
                _mapped[url] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        _mapped.move_to_end(url)
        while len(_mapped) > 1 and sum(map(len, _mapped.values())) > _MAPPED_BYTES:
            _mapped.popitem(last=False)
        return _mapped[url]

    def hash(self, key: str) -> str | None:
        with TemporaryFile() as file:
            if not self._download(key, file):
                return None
            file.seek(0)
            return hash_stream(file)

    def has(self, key: str) -> bool:
        with self._client("list", key) as client:
            found = client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix + key, MaxKeys=1)
        return any(item["Key"] == self._prefix + key for item in found.get("Contents", []))

    def half_written(self) -> dict[str, int]:
        """A put is whole or absent. Unfinished uploads in parts are for the bucket's lifecycle rule."""
        return {}

    def copy(self, key: str, new_key: str) -> None:
        with self._client("copy", key) as client:
            client.copy(self._at(key), **self._at(new_key))

    def attach(self, db: DuckDBPyConnection) -> None:
        from fsspec.implementations.arrow import ArrowFSWrapper
        from pyarrow.fs import AwsDefaultS3RetryStrategy, S3FileSystem

        class S3(ArrowFSWrapper):  # type: ignore[misc]
            protocol = "s3"

            def info(self, path: str, **options: Any) -> Any:
                """DuckDB asks about ten times for each file that it reads."""
                return known.get(path) or known.setdefault(path, super().info(path, **options))

            def modified(self, path: str) -> Any:
                return self.info(path)["mtime"]

        known: dict[str, Any] = {}
        if not db.filesystem_is_registered("s3"):
            with self._client("read", "") as client:
                # Unlike boto3, Arrow does not follow a redirect to the bucket's region.
                where = {"region": client.head_bucket(Bucket=self._bucket).get("BucketRegion", client.meta.region_name)}
                if not client.meta.endpoint_url.endswith(".amazonaws.com"):
                    where["endpoint_override"] = client.meta.endpoint_url
            db.register_filesystem(S3(S3FileSystem(**where, retry_strategy=AwsDefaultS3RetryStrategy(ATTEMPTS))))
