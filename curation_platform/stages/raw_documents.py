"""Read a snapshot's files into the `documents` and `rejects` tables."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial, reduce
from itertools import count
from typing import Any, NamedTuple

import polars as pl

from curation_platform.engine.calls import Unnamed, describe
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.errors import CurationError
from curation_platform.hashing import digest, unit_hash
from curation_platform.ingest.chunks import SINGLE_DOCUMENT_FILES, RecordCounts, require_mostly_readable
from curation_platform.ingest.fields import InputSettings
from curation_platform.ingest.heads import require_matching_fields
from curation_platform.ingest.records import UNREADABLE_REASONS
from curation_platform.ingest.skipping import SkippedFiles
from curation_platform.ingest.sources import Source
from curation_platform.stages.bundles import (
    TABLES,
    Bundle,
    ChunkResult,
    SourceFiles,
    create_bundles,
    get_input_file,
    is_small_record_file,
    read_bundles,
)
from curation_platform.stages.files import HashedFile, hash_inputs
from curation_platform.stages.removed_records import store_removed_rows
from curation_platform.store.manifest import Manifest, Output
from curation_platform.store.tables import DOCUMENTS, REJECTS

# A shard costs every stage some milliseconds, so above this count, small files share shards.
_MAX_UNGROUPED_SMALL_FILES = 32
# A chunk has no shard if it has only skipped members, links to no other host, or records outside a sample.
_MAX_CONSECUTIVE_EMPTY_CHUNKS = 256


class _State(NamedTuple):
    """What building needs beyond the fingerprint."""

    previous: Manifest | None
    deleted_sources: Collection[str]
    skipped: SkippedFiles


def _validate_field_settings(plan: Plan) -> None:
    """The settings apply to every source, so a match in any snapshot is enough, including one that was read before."""
    settings, runtime = plan.settings.input, plan.runtime
    if settings.id_field or settings.url_field:
        used = (source[2] for head in plan.store.heads("raw_documents") for source in head.arguments["sources"])
        if describe(settings) not in used:
            groups = [
                runtime.find(source).get(snapshot, [])
                for snapshot, sources in runtime.project.snapshots.items()
                for source in sources.values()
            ]
            require_matching_fields(settings, groups)


@stage(version=2, preflight=_validate_field_settings)
def raw_documents(plan: Plan) -> Planned:
    """Every record of the snapshot's files, as a document or as a reject with its cause."""
    snapshot, previous = str(plan.snapshot), plan.previous
    if not (configured := plan.runtime.project.snapshots.get(snapshot)):
        raise CurationError(f"{snapshot} is not a snapshot of this home; add it with `curate run PATH`")
    deleted = [name for name in sorted(configured) if snapshot not in plan.runtime.find(configured[name])]
    sources = [_get_source_files(plan, configured[name], name in deleted) for name in sorted(configured)]
    # With nothing left to read, the stored result stays current, also under a later version of this stage.
    if previous and len(deleted) == len(sources) == len(previous.arguments["sources"]):
        if not plan.store.is_whole(previous):
            raise _create_lost_documents_error(snapshot)
        return previous
    skipped = SkippedFiles()
    for source in configured.values():
        skipped.add_all(count_source_skipped_files(plan.runtime, source, snapshot))
    optional_arguments = {
        "crowded": [source.name for source in sources if _should_group_small_files(previous, source)],
        "source_versions": _get_outdated_versions(previous, deleted),
        "kept_removals": _get_kept_removals(plan),
    }
    arguments: dict[str, Any] = {name: value for name, value in optional_arguments.items() if value}
    return partial(_build, sources=sources, state=Unnamed(_State(previous, deleted, skipped)), **arguments)


def count_source_skipped_files(runtime: Runtime, source: Source, snapshot: str) -> SkippedFiles:
    """Count the files that `source` skips in `snapshot`. Those that a hub download omitted count for its first."""
    listing, skipped = runtime.find(source), SkippedFiles()
    skipped.add_all(listing.skipped[snapshot])
    for download in runtime.project.downloads.values():
        if download.skipped and download.pattern in source.paths and snapshot == next(iter(listing), None):
            skipped.add_all(download.skipped)
    return skipped


def _create_lost_documents_error(snapshot: str) -> CurationError:
    return CurationError(f"{snapshot} has lost documents, and its files are gone; put them back, or `curate forget` it")


def _get_source_files(plan: Plan, source: Source, is_deleted: bool) -> SourceFiles:
    if not is_deleted:
        files = plan.runtime.find(source)[str(plan.snapshot)]
        if sampling := plan.runtime.project.sampling:
            files = sorted(files, key=lambda file: unit_hash(file.name, 2))[: round(sampling.files * len(files)) or 1]
        return SourceFiles(source.name, source.kind, plan.settings.input, hash_inputs(plan, files))
    if stored := _get_stored_sources(plan.previous).get(source.name):
        return stored
    raise CurationError(f"the files of {plan.snapshot} are gone from {', '.join(source.paths)}")


def _get_stored_sources(manifest: Manifest | None) -> dict[str, SourceFiles]:
    return {
        name: SourceFiles(name, kind, InputSettings(**settings), [HashedFile.from_manifest(**file) for file in files])
        for name, kind, settings, files in (manifest.arguments["sources"] if manifest else ())
    }


def _should_group_small_files(previous: Manifest | None, source: SourceFiles) -> bool:
    """Unchanged files stay in their shards, under which their measurements are stored."""
    if previous and describe(source) in previous.arguments["sources"]:
        return source.name in previous.arguments.get("crowded", ())
    return sum(map(is_small_record_file, source.files)) > _MAX_UNGROUPED_SMALL_FILES


def _get_outdated_versions(previous: Manifest | None, deleted_sources: list[str]) -> dict[str, int]:
    """Return the older version that read each deleted source. If its files return, they are then read again."""
    if previous is None:
        return {}
    stored = previous.arguments.get("source_versions", {})
    versions = {name: stored.get(name, previous.code_version) for name in deleted_sources}
    return {name: version for name, version in versions.items() if version != raw_documents.version}


def _get_kept_removals(plan: Plan) -> list[str]:
    """Return the entries of the removals that were made when an older version had read the snapshot."""
    if (previous := plan.previous) is None:
        return []
    entries = sorted(removal.entry for removal in plan.runtime.project.removals)
    is_upgrade = previous.code_version != raw_documents.version
    return [entry for entry in entries if is_upgrade or entry in previous.arguments.get("kept_removals", ())]


def _build(
    step: Step,
    *,
    sources: list[SourceFiles],
    state: Unnamed[_State],
    crowded: Collection[str] = (),
    source_versions: Mapping[str, int] | None = None,
    kept_removals: Collection[str] = (),
) -> Output:
    """`crowded` names the sources whose small files share shards. `source_versions` only changes the fingerprint."""
    previous, deleted_sources, skipped = state.value
    bundles = []
    for source in sources:
        source_bundles = create_bundles(str(step.snapshot), source, source.name in crowded)
        if previous and kept_removals and source.name not in deleted_sources:
            source_bundles = _attach_removed_rows(step, previous, source, source_bundles, kept_removals)
        bundles += source_bundles
    readable = [bundle for bundle in bundles if bundle.source not in deleted_sources]
    results = dict(zip(readable, read_bundles(step, readable), strict=True))
    _require_readable_files(results)
    if previous:
        results |= _load_stored_chunks(step, previous, [bundle for bundle in bundles if bundle not in results])
    return _create_output(step, [chunk for bundle in bundles for chunk in results[bundle]], skipped)


def _attach_removed_rows(
    step: Step, previous: Manifest, source: SourceFiles, bundles: list[Bundle], entries: Collection[str]
) -> list[Bundle]:
    if (stored := _get_stored_sources(previous).get(source.name)) is None:
        return bundles
    contents = {file.content for file in source.files}
    unchanged_files = [file.name for file in stored.files if file.content in contents]
    removals = [removal for removal in step.runtime.project.removals if removal.entry in entries]
    # A lost shard must not prevent its own repair.
    documents = [shard for shard in previous.shards(DOCUMENTS.name) if step.store.objects.has(shard.key)]
    rows = store_removed_rows(step, documents, removals, source.name, unchanged_files) if documents else None
    return [replace(bundle, removed_rows=rows) for bundle in bundles]


def _load_stored_chunks(step: Step, previous: Manifest, bundles: list[Bundle]) -> dict[Bundle, list[ChunkResult]]:
    """Take the shards of `bundles`, whose files are gone, from the `previous` result, whichever version wrote it."""
    shards_by_id = {table.name: previous.by_id(table.name) for table in TABLES}

    def iter_chunks(bundle: Bundle) -> Iterator[ChunkResult]:
        last_index = -1
        for index in count():
            shard_id = bundle.get_shard_id(index)
            if shards := {name: by_id[shard_id] for name, by_id in shards_by_id.items() if shard_id in by_id}:
                if not all(step.store.objects.has(shard.key) for shard in shards.values()):
                    raise _create_lost_documents_error(bundle.snapshot)
                documents, rejects, last_index = shards.get(DOCUMENTS.name), shards.get(REJECTS.name), index
                counts = RecordCounts(documents.rows if documents else 0)
                counts = counts.merge(_count_unreadable(step.store.read(rejects))) if rejects else counts
                yield ChunkResult(index, shards, 0, {bundle.name: counts}, SkippedFiles())
            elif index - last_index > _MAX_CONSECUTIVE_EMPTY_CHUNKS:
                return

    return {bundle: list(iter_chunks(bundle)) for bundle in bundles}


def _count_unreadable(rejects: pl.DataFrame) -> RecordCounts:
    unreadable = rejects.filter(pl.col("reason").is_in(UNREADABLE_REASONS))
    causes = unreadable.select(pl.format("{}, record {}: {}", "source_file", "position", "detail")).to_series()
    return RecordCounts(len(rejects), len(unreadable), causes[0] if len(causes) else None)


def _require_readable_files(results: dict[Bundle, list[ChunkResult]]) -> None:
    """Check each file of records separately, and each source's files of one document together."""
    counts: dict[tuple[str, str], RecordCounts] = defaultdict(RecordCounts)
    for bundle, chunks in results.items():
        files = {file.name: file for file in bundle.files}
        for name, chunk_counts in (item for chunk in chunks for item in chunk.counts_by_file.items()):
            location = name
            if name != SINGLE_DOCUMENT_FILES:
                file = get_input_file(files, name)
                location = (file.remote.url if file.remote else str(file.path)) + name.removeprefix(file.name)
            counts[bundle.source, location] = counts[bundle.source, location].merge(chunk_counts)
    readable_sources = {source for (source, _), (total, unreadable, _) in counts.items() if total > unreadable}
    for (source, location), file_counts in counts.items():
        if location == SINGLE_DOCUMENT_FILES:
            require_mostly_readable(f"the one-document files of {source}", file_counts, source in readable_sources)
        else:
            require_mostly_readable(location, file_counts)


def _create_output(step: Step, chunks: list[ChunkResult], skipped: SkippedFiles) -> Output:
    tables = {
        table.name: [chunk.shards[table.name] for chunk in chunks if table.name in chunk.shards] for table in TABLES
    }
    # An empty snapshot has one empty shard, so that no later stage needs a special case.
    for table in (DOCUMENTS, REJECTS):
        tables[table.name] = tables[table.name] or [step.store.write(table, digest(step.snapshot), table.empty())]
    document_count, reject_count = (sum(shard.rows for shard in tables[table.name]) for table in (DOCUMENTS, REJECTS))
    link_record_count = sum(chunk.link_record_count for chunk in chunks)
    file_counts = (counts for chunk in chunks for counts in chunk.counts_by_file.values())
    totals = reduce(RecordCounts.merge, file_counts, RecordCounts())
    for chunk in chunks:
        skipped.add_all(chunk.skipped)
    return Output(
        tables=tables,
        rows_in=totals.total - link_record_count,
        rows_out=document_count,
        summary=f"{document_count:,} documents, {reject_count:,} rejects"
        + f", {link_record_count:,} link records" * bool(link_record_count)
        + f", {skipped.total:,} skipped files" * bool(skipped.total),
        facts={"unreadable": totals.unreadable, "first_cause": totals.first_cause, "skipped_files": asdict(skipped)},
    )
