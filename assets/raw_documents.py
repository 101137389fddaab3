from curation_platform.assets.stage_asset import Check, stage_asset
from curation_platform.ingest.skipping import NOT_A_REGULAR_FILE, UNKNOWN_FORMAT, SkippedFiles
from curation_platform.stages import raw_documents as stage
from curation_platform.store.manifest import Manifest
from curation_platform.store.sql import count_rows
from curation_platform.store.store import Store


def every_record_is_accounted_for(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Records read = documents + rejects, as counted in the stored files."""
    document_count, reject_count = count_rows(store, manifest.shards("documents"), manifest.shards("rejects"))
    description = f"{manifest.rows_in:,} records gave {document_count:,} documents and {reject_count:,} rejects"
    return manifest.rows_in == document_count + reject_count, description


def records_are_readable(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """No record was malformed or in the wrong encoding."""
    count, cause = manifest.facts["unreadable"], manifest.facts["first_cause"]
    return not count, f"{count:,} unreadable records are in `rejects`" + (f"; the first is {cause}" if count else "")


def skipped_files_hold_no_data(store: Store, manifest: Manifest) -> tuple[bool, str]:
    """Every skipped file is tool metadata, documentation or media."""
    skipped = SkippedFiles(**manifest.facts.get("skipped_files", {}))
    description = f"{manifest.snapshot}: skipped {skipped if skipped.total else 'no files'}"
    return skipped.counts.keys().isdisjoint((UNKNOWN_FORMAT, NOT_A_REGULAR_FILE)), description


raw_documents = stage_asset(
    stage.raw_documents,
    "ingest",
    {"parquet"},
    checks=[
        Check(every_record_is_accounted_for, blocking=True),
        Check(records_are_readable),
        Check(skipped_files_hold_no_data),
    ],
    histograms=["text"],
)
