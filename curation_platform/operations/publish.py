"""Show the current results to those who read the home."""

from curation_platform.hashing import digest
from curation_platform.home import Home
from curation_platform.operations.ownership import claim, require_owner
from curation_platform.operations.purge import purge
from curation_platform.store.catalogue import open_catalogue, point_link
from curation_platform.store.mixes import gather_mix, lock_mix
from curation_platform.store.objects import FolderObjects
from curation_platform.store.store import Store


def purge_memo(store: Store, mix: str | None) -> str:
    """Says that a mix has been purged; with none, that the current documents have."""
    return digest("purged", mix or [head.fingerprint for head in store.heads("raw_documents")])


def _purge_what_is_new(home: Home, store: Store, mix: str | None) -> None:
    """Copies are found by their text, so they wait for a mix. What was erased before, and is read again, does not."""
    due = {one: memo for one in {None, mix} if not store.recall(memo := purge_memo(store, one))}
    if due:
        purge(store, home.spill, home.project().removals, only_known=not any(due))
    for memo in due.values():
        store.remember(memo, b"true")


def publish(home: Home, store: Store) -> None:
    """Point the home's catalogue at the current results, and its `mix` at the last whole mix."""
    project = home.project()
    with home.lock:
        require_owner(home, project, store)
        claim(home, project, store)
        if not all(map(store.is_whole, store.heads())):
            return
        lock = lock_mix(store, project.settings)
        if project.removals:
            _purge_what_is_new(home, store, lock.id if lock else None)
        if (folder := gather_mix(store)) and isinstance(store.objects, FolderObjects):
            point_link(home.mix, store.objects.root / folder)
    open_catalogue(store, home.catalogue).close()
