"""The store's layout.

format.json                         the format version
data/<table>/<hash>.parquet         shards and other files, named by their content
data/_scratch/…                     what a step hands to its workers, and then deletes
data/_shuffle/…                     the same for an export, which keeps them until it ends
measures/<measure>/<shard id>/…     costly per-document values, whatever the verdicts
memos/<key>.json                    what a finished task made, and choices that are made once
manifests/<asset>/<fingerprint>     whole results, written after all that they name
heads/<asset>/<snapshot>            which result is current: the only keys that change
mixes/<hash>/…                      a mix's shards, under names that one glob can read
locks/<mix id>.json                 what a mix was made from
exports/<folder's hash>.json        which mix went to which folder
export-defaults/<mix id>.json       the home's seed and tokenizer when that mix was exported
home.json, owner                    on S3, a copy of what the home remembers, and which home that is
rewritten/<hash>                    the key of the shard that a purge gave this content
losses.json                         the files that `curate verify` last found missing or damaged
damaged/<key>                       the bytes of those that were damaged
"""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from curation_platform.errors import CurationError
from curation_platform.hashing import digest, hash_bytes
from curation_platform.ingest.discovery import HOME_MARKER
from curation_platform.store.manifest import FORMAT_VERSION, Manifest, Shard
from curation_platform.store.objects import Objects
from curation_platform.store.spill import spill_folder
from curation_platform.store.tables import Table

SET_ASIDE = "damaged"
VERIFY = "`curate verify --repair` rebuilds it"
_NAMED_BY_CONTENT = re.compile(r"(?:data(?!/_shuffle/jobs)|measures)/.+/[0-9a-f]{32}\.[.\w]+")
_checked_views: set[str] = set()  # Their URLs. A process maps the same large files for task after task.


def require_format(version: object, where: str) -> None:
    if version != FORMAT_VERSION:
        raise CurationError(
            f"{where} has format version {version}, and this release reads {FORMAT_VERSION}; upgrade curation-platform"
        )


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # With one chunk and no statistics, equal rows give equal bytes and no text is copied to the footer.
    frame.rechunk().write_parquet(buffer, compression_level=1, statistics=False, row_group_size=1 << 20)
    return buffer.getvalue()


class Store:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._manifests: dict[str, Manifest] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.objects,)

    def __eq__(self, other: object) -> bool:
        """Each task gets a copy, and a model that was loaded from one copy serves the next."""
        return isinstance(other, Store) and self.objects.url("") == other.objects.url("")

    def __hash__(self) -> int:
        return hash(self.objects.url(""))

    def open(self) -> Store:
        """Start a new store, or check that this release can read an existing one."""
        if (marker := self.objects.get("format.json")) is None:
            self.objects.put(HOME_MARKER, b"")
            self.objects.put_if_absent("format.json", json.dumps({"format_version": FORMAT_VERSION}).encode())
        else:
            require_format(json.loads(marker)["format_version"], self.objects.url(""))
        return self

    def put_file(self, kind: str, suffix: str, data: bytes) -> str:
        key = f"data/{kind}/{hash_bytes(data)}.{suffix}"
        self.objects.put_if_absent(key, data)
        return key

    def put_array(self, kind: str, array: NDArray[Any], spill: Path) -> str:
        """Bare values, which `view` maps back into memory. They pass through a file in `spill`."""
        key = f"data/{kind}/{hash_bytes(array.data)}.{array.dtype}"
        with spill_folder(spill) as folder:
            (path := folder / "array").write_bytes(array.data)
            self.objects.put_path(key, path)
        return key

    def file(self, key: str) -> bytes:
        data = self._found(key, self.objects.get(key))
        self._require_intact(key, data)
        return data

    def _require_intact(self, key: str, data: bytes | memoryview) -> None:
        if _NAMED_BY_CONTENT.fullmatch(key) and not self._may_have(key, hash_bytes(data)):
            raise self._damaged(key)

    def _may_have(self, key: str, content: str | None) -> bool:
        return f"/{content}." in key or self.objects.get(f"rewritten/{content}") == key.encode()

    def rewrite(self, key: str, data: bytes) -> None:
        """For a purge alone. The file keeps its name, so its new hash is recorded first."""
        self.objects.put(f"rewritten/{hash_bytes(data)}", key.encode())
        self.objects.put(key, data)

    def is_sound(self, key: str) -> bool:
        """Whether a file has the content that its name says, or else is JSON."""
        if _NAMED_BY_CONTENT.fullmatch(key):
            return self._may_have(key, self.objects.hash(key))
        with suppress(ValueError):
            json.loads(self.objects.get(key) or b"")
            return True
        return False

    def record_losses(self, keys: set[str]) -> None:
        self.objects.put("losses.json", json.dumps(sorted(keys)).encode())
        self._losses = keys

    @cached_property
    def _losses(self) -> set[str]:
        return set(json.loads(self.objects.get("losses.json") or b"[]"))

    def is_whole(self, result: Manifest) -> bool:
        """False for a result that is known to have lost a file, until that is back."""
        return not self._losses or all(map(self.objects.has, self._losses & result.files()))

    def each[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """A `map` for functions that mostly wait for the store."""
        if self.objects.at_once == 1:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(self.objects.at_once) as threads:
                yield from threads.map(function, items)

    def view(self, key: str) -> memoryview:
        """For a large file of which little is read, or that workers share."""
        data = memoryview(self._found(key, self.objects.view(key)))
        if (url := self.objects.url(key)) not in _checked_views:
            self._require_intact(key, data)
            _checked_views.add(url)
        return data

    def _found[T](self, key: str, data: T | None) -> T:
        if data is None:
            raise CurationError(f"the store has lost {self.objects.url(key)}; {VERIFY}")
        return data

    def _damaged(self, key: str) -> CurationError:
        return CurationError(f"{self.objects.url(key)} is damaged; {VERIFY}")

    def write(self, table: Table, shard_id: str, frame: pl.DataFrame) -> Shard:
        return Shard(shard_id, self.put_file(table.name, "parquet", to_parquet(table.conform(frame))), len(frame))

    def read(self, shard: Shard, *columns: str) -> pl.DataFrame:
        return pl.read_parquet(self.file(shard.key), columns=list(columns) or None)

    def recall(self, key: str) -> bytes | None:
        return self.objects.get(_memo_key(key))

    def remember(self, key: str, value: bytes) -> bytes:
        """The first value stored under a key stands, and is returned."""
        made = self.objects.put_if_absent(_memo_key(key), value)
        return value if made else self.recall(key) or value

    def forget(self, key: str) -> None:
        self.objects.delete(_memo_key(key))

    def manifest(self, asset: str, fingerprint: str) -> Manifest | None:
        return self._manifest_at(manifest_key(asset, fingerprint))

    def manifests(self) -> list[Manifest]:
        """Every result ever made."""
        return self._manifests_at(self.objects.list("manifests"))

    def lineage(self, results: Iterable[Manifest]) -> list[Manifest]:
        """The results and all that they were built on, nearest first, with one for each asset and snapshot.

        What a pinned result or a search drew on may be older, and is left out.
        """
        found = list(results)
        seen = {(one.asset, one.snapshot) for one in found}
        for result in found:
            for asset, snapshot, fingerprint in () if result.pinned or result.asset == "proxy_runs" else result.inputs:
                if (asset, snapshot) not in seen:
                    seen.add((asset, snapshot))
                    found.append(self.required(asset, fingerprint))
        return found

    def required(self, asset: str, fingerprint: str) -> Manifest:
        return self._found(manifest_key(asset, fingerprint), self.manifest(asset, fingerprint))

    def commit(self, manifest: Manifest) -> None:
        """Make a result current. Until the last write, readers see the result before it."""
        key = manifest_key(manifest.asset, manifest.fingerprint)
        if self._manifest_at(key) != manifest:
            self.objects.put(key, manifest.model_dump_json(indent=1).encode())
            self._manifests[key] = manifest
        self.make_current(manifest)

    def make_current(self, manifest: Manifest) -> None:
        key = manifest_key(manifest.asset, manifest.fingerprint)
        self.objects.put(_head_key(manifest.asset, manifest.snapshot), key.encode())

    def head(self, asset: str, snapshot: str | None = None) -> Manifest | None:
        key = self.objects.get(_head_key(asset, snapshot))
        return self._manifest_at(key.decode()) if key else None

    def heads(self, asset: str | None = None) -> list[Manifest]:
        targets = self.each(self.objects.get, self.objects.list(f"heads/{asset}" if asset else "heads"))
        return self._manifests_at(target.decode() for target in targets if target)

    def retire(self, asset: str, snapshot: str | None = None) -> None:
        """The result stops being current. It stays stored, and returns if its fingerprint does."""
        self.objects.delete(_head_key(asset, snapshot))

    def _manifests_at(self, keys: Iterable[str]) -> list[Manifest]:
        return list(filter(None, self.each(self._manifest_at, keys)))

    def _manifest_at(self, key: str) -> Manifest | None:
        if key not in self._manifests and (data := self.objects.get(key)):
            try:
                fields = json.loads(data)
            except ValueError as error:
                raise self._damaged(key) from error
            require_format(fields.get("format_version"), self.objects.url(key))
            self._manifests[key] = Manifest.model_validate(fields)
        return self._manifests.get(key)


def manifest_key(asset: str, fingerprint: str) -> str:
    return f"manifests/{asset}/{fingerprint}.json"


def _memo_key(key: str) -> str:
    return f"memos/{key[:2]}/{key}.json"


def _head_key(asset: str, snapshot: str | None) -> str:
    # The hash tells snapshots apart, whatever their length or letter case; the name is for people.
    name = "all" if snapshot is None else f"{re.sub(r'[^A-Za-z0-9-]', '_', snapshot)[:60]}.{digest(snapshot)[:16]}"
    return f"heads/{asset}/{name}"
