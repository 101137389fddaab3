"""Erase the stored text of removed documents.

This is the one change to a shard after it is written. The shard keeps its name, so nothing is scored again.
"""

from contextlib import suppress
from pathlib import Path

import polars as pl

from curation_platform.hashing import digest
from curation_platform.home import Removal
from curation_platform.operations.garbage import memo_references
from curation_platform.stages.removed import at_address, removed_documents
from curation_platform.store.manifest import Manifest, Shard
from curation_platform.store.mixes import exports
from curation_platform.store.sql import scratch
from curation_platform.store.store import SET_ASIDE, Store, manifest_key, to_parquet
from curation_platform.store.tables import ERASED, LAB_RUNS

_PURGED = ("documents", "final_mix")
# Text or token ids that a stage can make again.
_COPIES = ("training_corpus", "_pool", "_drawn", "_tokenised", "_off_target", "_scratch", "_shuffle")


def purge(store: Store, spill: Path, removals: list[Removal], only_known: bool = False) -> None:
    """Old and unfinished results are searched too. With `only_known`, no further copies are looked for."""
    if not (removals := [one for one in removals if one.purged]):
        return
    for key in (*store.objects.list(SET_ASIDE), *store.objects.half_written()):  # What they hold cannot be known.
        store.objects.delete(key)
    documents, mixes = ([Shard("", key, 0) for key in store.objects.list(f"data/{t}")] for t in _PURGED)
    if not documents:
        return
    covered = [store.read(one.found) for one in removals]
    covered += [] if only_known else [removed_documents(store, spill, store.heads(), removals)]
    ids = set(pl.concat(covered)["doc_id"])
    with scratch(store, spill, 2, {"documents": documents, "mixes": mixes or documents}) as db:
        if not only_known:
            ids |= set(at_address(db, {one.entry for one in removals}))
            # A copy that failed cleaning is in no cluster.
            db.register("covered", pl.concat(covered))
            ids |= set(db.sql("select doc_id from documents semi join covered on md5(text) = md5").pl()["doc_id"])
        db.register("gone", gone := pl.DataFrame({"doc_id": list(ids)}, {"doc_id": pl.String}))
        holding = [
            shards[at]
            for name, shards in (("mixes", mixes), ("documents", documents))
            for (at,) in db.sql(f"select distinct shard from {name} semi join gone using (doc_id)").fetchall()
            if shards
        ]
    is_gone = pl.col("doc_id").is_in(gone["doc_id"].implode())
    unerased = [
        shard for shard in holding if len(store.read(shard, "doc_id", "text").filter(is_gone, pl.col("text") != ERASED))
    ]
    # The copies go first: a purge that is stopped then still finds text, and starts again.
    if unerased:
        _delete_copies(store)
    for shard in unerased:
        rows = store.read(shard)
        blanks = {name: value for name, value in (("text", ERASED), ("metadata", "{}")) if name in rows.columns}
        erased = (pl.when(is_gone).then(pl.lit(value)).otherwise(name).alias(name) for name, value in blanks.items())
        store.rewrite(shard.key, to_parquet(rows.with_columns(erased)))


def record_unrecorded_purges(store: Store) -> None:
    """A migration: release 0.2 purged shards without recording their new hashes, so they would pass for damaged."""
    if store.recall(done := digest("purges are recorded")):
        return
    for key in (key for table in _PURGED for key in store.objects.list(f"data/{table}") if not store.is_sound(key)):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            if ERASED in pl.read_parquet(data := store.objects.get(key) or b"")["text"]:
                store.rewrite(key, data)
    store.remember(done, b"true")


def _is_spoilt(result: Manifest, deleted: set[str]) -> bool:
    return LAB_RUNS.name in result.tables and not deleted.isdisjoint(result.files())


def _delete_copies(store: Store) -> None:
    maps = {shard.key for export in exports(store).values() for shard in export.token_map}
    copies = {key for name in _COPIES for key in store.objects.list(f"data/{name}")} - maps
    # An experiment can hold text that a model wrote from a purged document.
    holders = [one for one in store.manifests() if one.asset == "training_corpus" or _is_spoilt(one, copies)]
    for head in (head for head in store.heads() if head in holders):
        store.retire(head.asset)
    keys = [manifest_key(one.asset, one.fingerprint) for one in holders]
    keys += (memo for memo, named in memo_references(store).items() if named & copies)
    keys += (key for key in store.objects.list("measures") if key.startswith("measures/token_ids-"))
    for key in (*keys, *store.objects.list("mixes"), *copies):
        store.objects.delete(key)
