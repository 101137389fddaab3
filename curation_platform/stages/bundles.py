"""Group a source's files into bundles, and read each bundle into shards."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import polars as pl

from curation_platform.engine.calls import Unnamed
from curation_platform.engine.stage import Step
from curation_platform.engine.worker import Worker
from curation_platform.hashing import digest, unit_hash
from curation_platform.ingest.chunks import (
    DOCUMENT_COLUMNS,
    REJECT_COLUMNS,
    Chunk,
    RecordCounts,
    iter_chunks,
    parse_chunk,
)
from curation_platform.ingest.discovery import strip_snapshot_prefix
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.formats import HTML_SUFFIXES, TEXT_SUFFIXES, create_formats, get_format_suffix, open_input
from curation_platform.ingest.parquet import get_mean_row_bytes
from curation_platform.ingest.records import SkippedMember
from curation_platform.ingest.skipping import SkippedFiles
from curation_platform.stages.files import HashedFile, fetch_files
from curation_platform.stages.removed_records import restore_removed_rows
from curation_platform.store.manifest import Shard
from curation_platform.store.tables import DOCUMENTS, REJECTS, Table

LINKS = Table("_links", {"tail": pl.String, "head": pl.String})
TABLES = (DOCUMENTS, REJECTS, LINKS)
_BYTES_PER_STRIPE = 16 << 20
_MAX_STRIPED_ROW_BYTES = 4 << 20
_SHARED_BUNDLE_COUNT = 8
_SMALL_FILE_BYTES = 256 << 10


class SourceFiles(NamedTuple):
    name: str
    kind: str
    settings: InputSettings
    files: list[HashedFile]


@dataclass(frozen=True)
class Bundle:
    """Files that are read as one stream: any one file, or many that are small or one document each."""

    snapshot: str
    source: str
    kind: str
    name: str
    files: tuple[HashedFile, ...]
    settings: InputSettings
    removed_rows: Shard | None = None  # See `restore_removed_rows`.

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def get_shard_id(self, chunk_index: int) -> str:
        """Measurements are stored under this id, so it does not change when a file grows or a record changes."""
        return digest(self.snapshot, self.source, self.name, chunk_index)


class ChunkResult(NamedTuple):
    chunk_index: int
    shards: dict[str, Shard]
    link_record_count: int
    counts_by_file: dict[str, RecordCounts]
    skipped: SkippedFiles


def is_small_record_file(file: HashedFile) -> bool:
    return file.size < _SMALL_FILE_BYTES and get_format_suffix(file.name) not in (*TEXT_SUFFIXES, *HTML_SUFFIXES)


def create_bundles(snapshot: str, source: SourceFiles, groups_small_files: bool) -> list[Bundle]:
    groups: dict[str, list[HashedFile]] = defaultdict(list)
    for file in source.files:
        name, suffix = strip_snapshot_prefix(file.name, snapshot), get_format_suffix(file.name)
        # By a hash of the name, so that a new file moves no other file to another bundle.
        shared_name = f"/{int(unit_hash(name, 0) * _SHARED_BUNDLE_COUNT)}"
        if suffix in TEXT_SUFFIXES:
            name = shared_name
        elif suffix in HTML_SUFFIXES or (groups_small_files and is_small_record_file(file)):
            name = f"{shared_name}{suffix}"
        groups[name].append(file)
    return [
        Bundle(snapshot, source.name, source.kind, name, tuple(groups[name]), source.settings)
        for name in sorted(groups)
    ]


def read_bundles(step: Step, bundles: list[Bundle]) -> list[list[ChunkResult]]:
    """Workers share one large file by stripes: each splits all of it, and parses every nth chunk."""
    merges = {bundle: partial(_merge_stripes, bundle=bundle, chunks=Unnamed([])) for bundle in bundles}
    pending = [bundle for bundle in bundles if step.worker.recall(merges[bundle]) is None]
    bytes_per_worker = sum(bundle.size for bundle in pending) / step.runtime.pool.workers or 1
    stripe_counts = [_choose_stripe_count(bundle, bytes_per_worker) for bundle in pending]
    # A home's sampling never changes, so it need not be in the key of the merged result.
    sampling = step.runtime.project.sampling
    read_stripe = partial(_read_stripe, record_share=sampling.records if sampling else 1)
    tasks = [
        partial(read_stripe, bundle=bundle, stripe_index=stripe_index, stripe_count=stripe_count)
        for bundle, stripe_count in zip(pending, stripe_counts, strict=True)
        for stripe_index in range(stripe_count)
    ]
    results = iter(step.map("reading", tasks))
    for bundle, stripe_count in zip(pending, stripe_counts, strict=True):
        chunks = [chunk for stripe in islice(results, stripe_count) for chunk in stripe]
        merges[bundle] = partial(merges[bundle], chunks=Unnamed(chunks))
    return [step.worker.run(merges[bundle]) for bundle in bundles]


def _choose_stripe_count(bundle: Bundle, bytes_per_worker: float) -> int:
    stripe_count, file = min(round(bundle.size / bytes_per_worker), bundle.size // _BYTES_PER_STRIPE), bundle.files[0]
    if stripe_count <= 1 or file.remote:
        return 1
    if file.path.suffix.lower() == ".parquet":  # Every stripe would hold large rows in memory, and decode them all.
        with open_input(file.path) as stream:
            return 1 if get_mean_row_bytes(stream) > _MAX_STRIPED_ROW_BYTES else stripe_count
    return stripe_count


def _merge_stripes(worker: Worker, *, bundle: Bundle, chunks: Unnamed[list[ChunkResult]]) -> list[ChunkResult]:
    """Cache the result of `bundle` under a key that does not include the stripe count."""
    return sorted(chunks.value, key=lambda chunk: chunk.chunk_index)


def _read_stripe(
    worker: Worker, *, bundle: Bundle, stripe_index: int, stripe_count: int, record_share: float
) -> list[ChunkResult]:
    results = []
    with fetch_files(bundle.files) as local_files:
        files = {file.name: file for file in local_files}
        chunks = iter_chunks(((name, file.path) for name, file in files.items()), create_formats(bundle.settings))
        for chunk_index, chunk in islice(enumerate(chunks), stripe_index, None, stripe_count):
            for file in {get_input_file(files, name) for name in {record[0] for record in chunk}}:
                file.require_unchanged()
            if record_share < 1:
                chunk = [
                    record
                    for record in chunk
                    if isinstance(record[3], SkippedMember) or unit_hash(f"{record[0]}/{record[1]}", 2) < record_share
                ]
            task = partial(_write_chunk, bundle=bundle, chunk_index=chunk_index, chunk=Unnamed(chunk))
            results.append(worker.run(task))
        for file in local_files:  # A file that was truncated between two chunks only appeared to end.
            file.require_unchanged()
    return results


def get_input_file(files: dict[str, HashedFile], source_file: str) -> HashedFile:
    """Return the file in `files` that is named `source_file`, or the archive that has it as a member."""
    while source_file and source_file not in files:
        source_file = source_file.rpartition("/")[0]
    return files[source_file]


def _write_chunk(worker: Worker, *, bundle: Bundle, chunk_index: int, chunk: Unnamed[Chunk]) -> ChunkResult:
    """Store the tables of `chunk`. Each copy of the text is freed before the next is made, as a record can be large."""
    parsed = parse_chunk(chunk.value, bundle.snapshot, bundle.source, bundle.kind)
    chunk.value.clear()
    origin = {"snapshot": pl.lit(bundle.snapshot), "source": pl.lit(bundle.source), "kind": pl.lit(bundle.kind)}
    column_names = DOCUMENT_COLUMNS, REJECT_COLUMNS, tuple(LINKS.columns)
    row_lists = parsed.documents, parsed.rejects, sorted(parsed.links)
    shards = {}
    for table, names, rows in zip(TABLES, column_names, row_lists, strict=True):
        if rows:
            schema = {name: table.columns[name] for name in names}
            frame = pl.DataFrame(dict(zip(names, zip(*rows, strict=True), strict=True)), schema).with_columns(**origin)
            rows.clear()
            if table is DOCUMENTS and bundle.removed_rows:
                frame = restore_removed_rows(frame, worker.store.read(bundle.removed_rows), bundle.snapshot)
            shards[table.name] = worker.store.write(table, bundle.get_shard_id(chunk_index), frame)
    return ChunkResult(chunk_index, shards, parsed.link_record_count, parsed.counts_by_file, parsed.skipped)
