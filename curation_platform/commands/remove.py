"""`curate remove`."""

import shutil
import sys
from argparse import Namespace

import polars as pl

from curation_platform.commands.output import agreed
from curation_platform.commands.turn import turn
from curation_platform.engine.calls import describe
from curation_platform.engine.runtime import Runtime
from curation_platform.errors import CurationError
from curation_platform.home import Home, Removal
from curation_platform.operations.publish import publish
from curation_platform.operations.purge import purge
from curation_platform.operations.status import status
from curation_platform.report.tables import format_table, printable
from curation_platform.resources.locate import open_runtime
from curation_platform.stages.removed import REMOVED, removal_entry, removed_documents
from curation_platform.store.mixes import exports, locks, whole_mix
from curation_platform.store.store import Store

_LINKING = ("raw_documents", "text_duplicates", "dedup_clusters")


def main(arguments: Namespace) -> None:
    home, entries = Home.locate(arguments.home), list(dict.fromkeys(map(removal_entry, arguments.addresses)))
    if not entries:
        rows = [(one.entry, one.found.rows, "purged" * one.purged) for one in home.started_project().removals]
        print(format_table(("removed", "documents then", ""), rows, thousands=True))
        return
    home.started_project()
    with turn(home):
        runtime = open_runtime(home)
        removals = {one.entry: one for one in runtime.project.removals}
        for entry in entries:
            if arguments.undo:
                _require_undoable(entry, removals.pop(entry, None))
            else:
                removals[entry] = _removal(runtime, entry, removals.get(entry), arguments.purge)
        if arguments.purge and not agreed("Erase their text for good?", by_default=True):
            raise CurationError("nothing is removed")
        runtime.project.removals = list(removals.values())
        home.save(runtime.project)
        _cut_again(runtime)
        samples = [Home(path.parent) for path in home.root.glob("samples/*/home.json")]
        if not arguments.undo:
            stores = [runtime.store, *(open_runtime(one).store for one in samples)]
            _list_exports(stores, pl.concat(runtime.store.read(removals[entry].found, "doc_id") for entry in entries))
        for sample in samples:  # Each has copies and a mix of its own, and can be made again.
            shutil.rmtree(sample.root)
        if arguments.purge:
            purge(runtime.store, home.spill, runtime.project.removals)
            publish(home, runtime.store)
            print("Their stored text is erased. Your input files still have it.")


def _require_undoable(entry: str, removal: Removal | None) -> None:
    if removal is None or removal.purged:
        raise CurationError(f"{entry} {'was purged, and its text is gone' if removal else 'is not removed'}")


def _removal(runtime: Runtime, entry: str, earlier: Removal | None, purged: bool) -> Removal:
    store = runtime.store
    removal = earlier or Removal(entry=entry, found=store.write(REMOVED, "", REMOVED.empty()))
    # Older mixes can hold documents that the current one lacks.
    versions = [store.heads(), *(lock.manifests(store) for lock in locks(store))]
    distinct = {frozenset(one.fingerprint for one in own if one.asset in _LINKING): own for own in versions}
    parts = [removed_documents(store, runtime.home.spill, own, [removal]) for own in distinct.values()]
    found = pl.concat([store.read(removal.found), *parts]).unique().sort(pl.all())
    covered = entry if "/" in entry else f"{entry} and its subdomains"
    print(printable(f"{covered}: {found['doc_id'].n_unique():,} documents, with their duplicates"))
    return Removal(entry=entry, found=store.write(REMOVED, "", found), purged=purged or removal.purged)


def _cut_again(runtime: Runtime) -> None:
    """If nothing else is due. Otherwise a mix that may hold them goes, until the next is made."""
    store = runtime.store
    if store.head("budget") and {cell.asset for cell in status(runtime) if cell.is_due} <= {"budget", "final_mix"}:
        from curation_platform.commands.building import catch_up

        catch_up(runtime)
    budget = store.head("budget")
    if budget and not (whole_mix(store) and budget.arguments.get("removals", []) == describe(runtime.project.removals)):
        for head in (head for head in store.heads() if head.asset in ("budget", "final_mix")):
            store.retire(head.asset, head.snapshot)
        runtime.home.mix.unlink(missing_ok=True)
        print(
            "warning: other steps are due or have failed, so there is no mix until `curate backfill`", file=sys.stderr
        )


def _list_exports(stores: list[Store], gone: pl.DataFrame) -> None:
    rows = []
    for store, export in [(one, export) for one in stores for export in exports(one).values()]:
        parts = (store.read(shard, "doc_id", "file") for shard in export.token_map)
        held = pl.concat(part.join(gone, on="doc_id", how="semi") for part in parts)
        if len(held):
            rows.append((export.folder, export.mix, held["doc_id"].n_unique(), held["file"].n_unique()))
    if rows:
        print(f"\n{format_table(('exports that hold them', 'mix', 'documents', 'files'), rows, thousands=True)}")
        print("`curate export` to the same folder writes it again without them.")
    else:
        print("No export holds them.")
