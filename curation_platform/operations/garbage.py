"""Find what nothing refers to. The current results, the mixes' locks, the exports' maps and removals refer."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from curation_platform.errors import CurationError
from curation_platform.home import Project
from curation_platform.store.manifest import Manifest, keys_in
from curation_platform.store.mixes import exports, find_lock, gather_mix, lock_key, locks, mix_id, whole_mix
from curation_platform.store.store import SET_ASIDE, Store, manifest_key
from curation_platform.store.tables import TRAINING_CORPUS


class Garbage(NamedTuple):
    """Keys with their bytes. Those that refer come before those that they refer to, and are deleted first."""

    files: dict[str, int]

    def by_kind(self) -> dict[str, tuple[int, int]]:
        """Files and bytes."""
        found: dict[str, tuple[int, int]] = {}
        for key, size in self.files.items():
            top, *rest = key.split("/")
            kind = "half-written" if "/." in f"/{key}" else rest[0].lstrip("_") if top == "data" else top
            files, total = found.get(kind, (0, 0))
            # In a folder, a mix's files are only other names of its shards.
            found[kind] = files + 1, total + size * (top != "mixes")
        return found

    def delete(self, store: Store) -> None:
        for key in self.files:
            store.objects.delete(key)


def find_garbage(store: Store, project: Project, dropped: Iterable[str] = ()) -> Garbage:
    """`dropped` names mixes that need no longer be exported again."""
    ids = {find_lock(store, name).id for name in dropped}
    whole = whole_mix(store)
    if (current := mix_id(whole)) in ids:
        raise CurationError(f"{current} is the current mix")
    made = store.manifests()
    # Evaluations say how often a test text has been used.
    live = [*store.heads(), *(one for one in made if one.asset == "evaluation")]
    live += (one for lock in locks(store) if lock.id not in ids for one in lock.manifests(store))
    live += store.lineage(whole)
    alive = {one.fingerprint for one in live}
    dead_results = [one for one in made if one.fingerprint not in alive]
    wanted = named_by(store, live) | {one.found.key for one in project.removals}
    wanted |= {shard.key for export in exports(store).values() for shard in export.token_map}
    # What only a task's memo names is an unfinished run's, or spares work such as measuring a graph.
    memos = memo_references(store)
    remembered = {key for keys in memos.values() for key in keys} - named_by(store, dead_results)
    data = {
        key: size
        for key, size in store.objects.sizes("data").items()
        if key not in wanted and (key not in remembered or key.startswith(("data/_scratch/", "data/_shuffle/")))
    }
    shards = {shard.id for one in live for shards in one.tables.values() for shard in shards}
    abandoned = {shard.id for one in dead_results for shard in one.shards("documents")} - shards
    folder = f"{gather_mix(store)}/" if whole else "mixes/"
    return Garbage(
        _sizes(store, "locks", {lock_key(one) for one in ids})
        | _sizes(store, "manifests", {manifest_key(one.asset, one.fingerprint) for one in dead_results})
        | _sizes(store, "memos", {memo for memo, keys in memos.items() if not keys.isdisjoint(data)})
        | {key: size for key, size in store.objects.sizes("mixes").items() if not key.startswith(folder)}
        | {key: size for key, size in store.objects.sizes("measures").items() if key.split("/")[2] in abandoned}
        | store.objects.sizes(SET_ASIDE)
        | store.objects.half_written()
        | data
    )


def memo_references(store: Store) -> dict[str, set[str]]:
    """For each task's memo, the files that it names. A memo must not outlive one."""
    memos = store.objects.list("memos")
    return dict(zip(memos, map(keys_in, store.each(store.file, memos)), strict=True))


def named_by(store: Store, results: list[Manifest]) -> set[str]:
    distinct = {one.fingerprint: one for one in results}.values()
    listings = [shard for one in distinct for shard in one.shards(TRAINING_CORPUS.name)]
    listed = {key for shard in listings for key in store.read(shard, "key")["key"]}
    return listed.union(*(one.files() for one in distinct))


def _sizes(store: Store, folder: str, keys: Collection[str]) -> dict[str, int]:
    return {key: size for key, size in store.objects.sizes(folder).items() if key in keys}
